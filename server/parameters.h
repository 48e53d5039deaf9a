/* Reads the parameters in a request's body, and remembers which were read, so that none is passed
 * over in silence. A null parameter counts as absent, and an absent one leaves `*value` alone. */
#pragma once

#include "base/json.h"
#include "server/problem.h"

typedef struct parameters {
    const json *object;
    bool *taken;    /* for each member */
    arena *scratch; /* holds the body's tree */
    problem *why;
} parameters;

lq_status parameters_open(parameters *self, span body, arena *scratch, problem *why);
/* Refuses the first parameter that nobody took. */
lq_status parameters_finish(parameters *self);

/* Refuses this one now, if it is there and nobody took it. */
lq_status parameters_forbid(parameters *self, const char *name);

/* Follows a failure in the library: blames the parameter that its message marks first, if any. */
void parameters_blame(parameters *self);

/* The parameter, or NULL. */
const json *parameters_take(parameters *self, const char *name);
lq_status parameters_take_typed(parameters *self, const char *name, json_type type,
                                const json **value);
/* Refuses a member that is not among `known`, which ends with NULL, unless it is null or false. */
lq_status parameters_take_object(parameters *self, const char *name, const char *const *known,
                                 const json **value);
lq_status parameters_take_bool(parameters *self, const char *name, bool *value);
lq_status parameters_take_string(parameters *self, const char *name, span *value);
lq_status parameters_take_integer(parameters *self, const char *name, int64_t least, int64_t most,
                                  int64_t *value);
