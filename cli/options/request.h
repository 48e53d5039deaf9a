/* Turns the command line, and a row's own keys, into an lq_request. */
#pragma once

#include "command.h"

extern const option_group text_options;        /* --no-special-tokens and --plain-text */
extern const option_group recipe_options;      /* --prompt-name and --prompt */
extern const option_group window_options;      /* --stride */
extern const option_group generation_options;  /* lengths, sampling, beams and the text's form */
extern const option_group alternative_options; /* --top-logprobs */

/* What the command line asks for, --seq-length and --overflow included. Without --seed, a seed is
 * drawn. */
lq_status request_from_options(const invocation *call, lq_task task, lq_request *request,
                               lq_error *error);
bool request_seed_given(const invocation *call);

/* Applies the keys of a JSON Lines row that name generation options, and says whether there were
 * any. A bad value is LQ_ERROR_INPUT. */
lq_status request_apply_row(const json *object, request_target target, bool *applied,
                            lq_error *error);
