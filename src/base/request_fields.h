/* The settings of an lq_request, for the front ends to find by name. A new setting is one row of
 * this table. Each front end adds only its own ranges and help. */
#pragma once

#include "loquo.h"

typedef enum field_type {
    FIELD_BOOL,
    FIELD_SWITCH,  /* an int: 0, 1 or LQ_UNSET */
    FIELD_INTEGER, /* int64_t or uint64_t */
    FIELD_SIZE,
    FIELD_FLOAT,
    FIELD_CHOICE, /* an enum */
    FIELD_STRING,
    FIELD_TEXTS,  /* a pointer to lq_text, with a count */
    FIELD_IDS,    /* a pointer to int32_t, with a count */
    FIELD_BIASES, /* a pointer to lq_logit_bias, with a count */
    FIELD_TEXT
} field_type;

enum { FIELD_MAX_NAMES = 3 };

typedef struct request_field {
    /* Its name in lq_request, then transformers' and OpenAI's, then NULL. */
    const char *names[FIELD_MAX_NAMES + 1];
    field_type type;
    size_t offset;
    size_t count_offset;        /* of a list's count */
    const char *const *choices; /* the names of an enum's values from 1; they end with NULL */
    bool decoding;              /* it says how to generate or translate, whatever the input */
    bool unlimited;             /* a user's -1 means LQ_UNLIMITED, as it does to other servers */
} request_field;

/* The field at this place in the table, or NULL past its end. */
const request_field *request_field_at(size_t index);
/* The field with this name or alias, or NULL. */
const request_field *request_field_find(lq_text name);

/* A key that a request's `generation_config` may have, or NULL past the last. */
const char *generation_key_at(size_t index);
