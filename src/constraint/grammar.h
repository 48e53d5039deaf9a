/* A compiled constraint: the texts that an answer may be. */
#pragma once

#include "constraint/cache.h"
#include "constraint/expression.h"

enum {
    LONGEST_CONSTRAINT = 4 << 20, /* bytes */
    MOST_STATES_COMPILED = 1 << 20,
    MOST_STATES_WALKED = 1 << 22,
    MOST_WORK = 50 << 20 /* for compiling, or for one token */
};

/* Immutable once it is finished, and shared by counting references. */
typedef struct grammar {
    cached shared;
    expr_table table;
    expr root;
} grammar;

/* An empty one, or a copy of `base` to build on. Release it in any case. */
lq_status grammar_begin(const grammar *base, grammar **begun, lq_error *error);
/* Settles it. One that allows no text at all is LQ_ERROR_INPUT. */
lq_status grammar_finish(grammar *self, expr root, lq_error *error);

/* A fault in the source is LQ_ERROR_INPUT, with a message that begins with its kind. */
lq_status grammar_compile(lq_constraint_kind kind, span source, grammar **compiled,
                          lq_error *error);

static inline void grammar_release(const grammar *self) {
    cached_release(self ? &self->shared : NULL);
}
