/* What a recipe puts around a request's text: a prompt, and perhaps a chat template. */
#pragma once

#include "tasks/scheduler/job.h"

/* The rules for reading a request by a recipe. Their prefix is the prompt, which may be borrowed
 * from the request. */
lq_status prompted_rules(const lq_model *model, const recipe *steps, const lq_request *request,
                         input_rules *rules, lq_error *error);
/* How many leading tokens of that input the recipe's pooling leaves out. */
lq_status count_unpooled(const lq_model *model, const recipe *steps, const lq_request *request,
                         span prompt, size_t *count, lq_error *error);
