/* What a Split or a Replace looks for: a string or a regular expression. */
#pragma once

#include "base/arena.h"
#include "tokenizer/scan/scan.h"

typedef enum pattern_kind {
    PATTERN_STRING,
    PATTERN_BLANKS, /* " {2,}" */
    PATTERN_SPACES, /* "\s+" */
    PATTERN_REGEX
} pattern_kind;

typedef struct pattern {
    pattern_kind kind;
    span text;       /* borrowed */
    byte_pair start; /* how a match can begin, unless it is PATTERN_REGEX */
    struct re_pattern_buffer *regex;
} pattern;

void pattern_from_string(pattern *sought, span text);
lq_status pattern_from_regex(pattern *sought, span text, lq_error *error);
void pattern_free(pattern *sought);

/* A search for each match in turn. Set the first three members, and zero the rest. */
typedef struct search {
    const pattern *sought;
    const scanner *scan; /* NULL if the text has no slack after it */
    span text;
    size_t begin; /* of the current match */
    size_t end;
    bool started;
    int failure; /* Oniguruma's code, if it gave up */
    struct re_registers *region;
} search;

/* False once there are no more matches. */
bool search_next(search *matches);
/* Frees the search, and tells whether it had to give up. */
lq_status search_end(search *matches, lq_error *error);
