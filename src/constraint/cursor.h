/* What the readers of regular expressions and of GBNF share: a place in valid UTF-8, and the first
 * fault that was found in it. After a fault the text seems to have ended. */
#pragma once

#include "constraint/code_set.h"

enum { MOST_NESTED_GROUPS = 100, MOST_REPEATS = 1 << 30 };

typedef struct cursor {
    expr_table *table;
    span text;
    size_t at;
    size_t depth; /* of groups */
    lq_status status;
    lq_error *error;
} cursor;

/* Keeps it as LQ_ERROR_INPUT, with the place. */
PRINTF_LIKE(2) void cursor_fail(cursor *self, const char *format, ...);
/* Its own fault, or else its table's. */
lq_status cursor_status(const cursor *self);

static inline bool cursor_ended(const cursor *self) {
    return self->at == self->text.size || self->status != LQ_OK || self->table->failure;
}

/* The next byte, or -1. */
static inline int cursor_peek(const cursor *self) {
    return cursor_ended(self) ? -1 : (uint8_t)self->text.data[self->at];
}

/* Moves past these bytes if they come next. */
bool cursor_take(cursor *self, const char *bytes);
uint32_t cursor_take_character(cursor *self);
/* Reads from `least` to `most` hexadecimal digits, as a character. */
uint32_t cursor_take_hex(cursor *self, size_t least, size_t most);
/* Reads `*`, `+`, `?`, `{n}`, `{n,}`, `{,m}` or `{n,m}`, if one comes next. */
bool cursor_take_quantifier(cursor *self, uint32_t *least, uint32_t *most);
/* Goes into a group, unless that is one too many. */
bool cursor_descend(cursor *self);
