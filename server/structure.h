/* The parameters that constrain an answer. */
#pragma once

#include "server/parameters.h"
#include "server/request.h"

/* Takes `response_format`, `structured_outputs` and their older spellings, and compiles what they
 * ask for. */
lq_status structure_take(api_request *self, parameters *body);
