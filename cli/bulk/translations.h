/* What the commands that run an encoder-decoder share. */
#pragma once

#include "bulk/jobs.h"

extern const option_group language_options; /* --from and --to */

/* A model_run's `print`: the answer on one line, or under --json its "text" and "ids". */
lq_status print_translation(model_run *run, row_item *item, const lq_result *result,
                            size_t streamed, buffer *out, lq_error *error);
