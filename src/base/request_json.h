/* Requests and results in JSON, as the front ends share them.
 *
 * The first two set the fields of an lq_request. Texts and lists are copied into the arena. A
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

/* A list takes one item or an array, and biases an object from id to bias. An empty one leaves it
 * as it is. */
lq_status request_field_set(field_rule rule, const json *value, lq_request *request, arena *memory,
                            lq_error *error);
/* The same, but a list keeps its earlier items, which these calls must have put there. It may grow
 * in place, so add to only one copy of a request. */
lq_status request_field_add(field_rule rule, const json *value, lq_request *request, arena *memory,
                            lq_error *error);

/* The source that a value stands for in lq_constraint_open. A schema may also come as JSON text. */
lq_status constraint_source(lq_constraint_kind kind, const json *value, const char *name,
                            arena *memory, span *source, lq_error *error);
/* Whether the word is "none", "auto" or "required". */
bool tool_choice_from(span word, lq_tool_choice *choice);
/* Writes a call in OpenAI's shape, as members of an open object. */
void tool_call_write(buffer *out, const lq_tool_call *call);
