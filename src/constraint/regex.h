/* Regular expressions in the syntax that ECMAScript and Python share. */
#pragma once

#include "constraint/code_set.h"

typedef struct regex_options {
    spelling how;
    bool searches; /* it may match anywhere in the string, as JSON Schema's patterns do */
    bool dot_all;  /* a dot matches a line break too */
    /* Gives a set that holds every match, and all the text that a backtracking engine would read to
     * decide on one. It then takes any assertion, and Python's wider classes. */
    bool approximates;
} regex_options;

/* The result is not pruned. A fault in the pattern, which is valid UTF-8, is LQ_ERROR_INPUT. */
lq_status regex_compile(expr_table *table, span pattern, regex_options options, expr *compiled,
                        lq_error *error);

/* Appends a pattern that matches just this text. */
void regex_append_escaped(buffer *out, span text);
