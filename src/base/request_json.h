/* Sets the fields of an lq_request from JSON values. Texts and lists are copied into the arena. A
 * bad value is LQ_ERROR_INPUT, with a message that begins with `name`. */
#pragma once

#include "base/json.h"
#include "base/request_fields.h"

/* A field as one front end takes it. */
typedef struct field_rule {
    const request_field *field;
    const char *name; /* as the user spelt it */
    double min, max;  /* of a number */
} field_rule;

/* A list takes one item or an array, and biases an object from id to bias. An empty one leaves it as it is. */
lq_status request_field_set(field_rule rule, const json *value, lq_request *request, arena *memory,
                            lq_error *error);
/* The same, but a list keeps its earlier items, which these calls must have put there. It may grow
 * in place, so add to only one copy of a request. */
lq_status request_field_add(field_rule rule, const json *value, lq_request *request, arena *memory,
                            lq_error *error);
