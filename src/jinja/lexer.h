/* Cuts a template into tokens, with white space control already applied to its text. */
#pragma once

#include "jinja/value.h"

typedef enum token_kind {
    TOKEN_END,
    TOKEN_TEXT,
    TOKEN_PRINT,     /* {{ */
    TOKEN_STATEMENT, /* {% */
    TOKEN_CLOSE,     /* }} or %} */
    TOKEN_NAME,
    TOKEN_SYMBOL,
    TOKEN_LITERAL
} token_kind;

typedef struct token {
    token_kind kind;
    size_t line;
    span text;
    value literal;
} token;

/* The last token is TOKEN_END. They do not refer to `source`. */
const token *jinja_tokens(jinja *run, span source);
