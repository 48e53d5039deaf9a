/* The prompt that asks a code model for what lies between a text and its suffix. */
#pragma once

#include "base/arena.h"

/* If the request has a suffix and no `input`, gives it the ids, which live in `memory`. */
lq_status request_resolve_suffix(const lq_model *model, lq_request *request, arena *memory,
                                 lq_error *error);
