/* The state of one compilation or rendering. It owns everything that the run allocates, so a
 * failure anywhere unwinds straight to the start, as the exception would in Python. */
#pragma once

#include "base/size.h"
#include "jinja/jinja.h"

#include <setjmp.h>

/* Integers at equal steps, of which a range is a slice. */
typedef struct progression {
    const struct value *items;
    size_t count;
    int64_t step;
} progression;

typedef struct jinja {
    arena *memory;
    buffer *text;    /* the output, and on top of it any strings that are being built */
    lq_status fault; /* what jinja_fail reports */
    size_t max_depth;
    bool strict;
    lq_error *error;

    size_t line;
    size_t depth;
    size_t steps;
    size_t allocated;
    progression progressions[8]; /* the latest */
    size_t progression_count;
    lq_status status;
    jmp_buf escape;
} jinja;

/* Calls `work`, and returns the status that it failed with, if it did. */
lq_status jinja_attempt(jinja *run, void (*work)(jinja *, void *), void *context);

PRINTF_LIKE(3) _Noreturn void jinja_stop(jinja *run, lq_status status, const char *format, ...);
#define jinja_fail(run, ...) jinja_stop(run, (run)->fault, __VA_ARGS__)
/* For valid Jinja that this interpreter does not have. */
#define jinja_refuse(run, ...) jinja_stop(run, LQ_ERROR_UNSUPPORTED, __VA_ARGS__)

/* Zeroed, and never NULL. */
void *jinja_allocate(jinja *run, size_t count, size_t size);
#define jinja_new(run, type, count) ((type *)jinja_allocate(run, count, sizeof(type)))
/* Makes room for one more after `count` items, which may move them. The array must have grown only
 * through this call. */
void *jinja_grow(jinja *run, void *items, size_t count, size_t size);

void jinja_spend(jinja *run, size_t steps);
/* Charges for a pass over this many bytes. */
void jinja_spend_bytes(jinja *run, size_t bytes);
/* Brackets each recursion. */
void jinja_descend(jinja *run);
void jinja_ascend(jinja *run);

/* Appends to the text. */
void jinja_put(jinja *run, span text);
void jinja_put_string(jinja *run, const char *text);
void jinja_put_repeated(jinja *run, span text, int64_t times);
/* A string is built by marking the text's end, appending, and taking off what was appended. */
size_t jinja_mark(const jinja *run);
span jinja_take(jinja *run, size_t mark);
