/* The members of a result's JSON object, as the command and the server both write them. */
#pragma once

#include "base/json.h"

void result_write_classes(buffer *out, const lq_result *result, const lq_text *names);
void result_write_entities(buffer *out, const lq_result *result);
/* The best answer, which is empty if the context is. With `all`, also the list of them. */
void result_write_answers(buffer *out, const lq_result *result, bool all);
void result_write_candidates(buffer *out, const lq_result *result);
