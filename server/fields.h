/* Takes the parameters that set fields of an lq_request. */
#pragma once

#include "server/parameters.h"
#include "server/request.h"

/* One field, by this one of its names. */
lq_status take_named_field(api_request *self, parameters *body, const char *name);
/* Several. The list ends with NULL. */
lq_status take_named_fields(api_request *self, parameters *body, const char *const *names);
/* Each decoding field by any of its names, of which a later wins, and any constraint. */
lq_status take_decoding(api_request *self, parameters *body);
