/* Says which tokens a grammar allows. A state is an expression: what remains to be written. So a
 * caller forks or rewinds by keeping a number.
 *
 * Each has its own copy of the grammar, which grows as it is walked. So it needs no lock, and what
 * it does or refuses depends on no other. It is for one thread at a time. */
#pragma once

#include "constraint/grammar.h"
#include "constraint/token_trie.h"

enum { KEPT_MASKS = 8 };

/* What has been worked out about a state. */
typedef struct state_notes {
    uint32_t row;   /* where it begins in `rows`, or 0 */
    expr successor; /* after any plain character: see plain_run.c */
    uint8_t known;
} state_notes;

typedef struct matcher {
    const token_trie *tokens;
    expr_table table;
    ARRAY(state_notes) notes;
    /* A state's edges as an array: its lowest byte and how many follow, then the target of each. */
    ARRAY(uint32_t) rows;
    uint32_t *masks;
    expr masked[KEPT_MASKS]; /* the state of each */
    size_t next_mask;
} matcher;

/* Borrows the trie. A failure, now or later, is kept in the table. */
void matcher_open(matcher *self, const grammar *rules, const token_trie *tokens);
void matcher_close(matcher *self);

/* The state after these bytes; EXPR_NOTHING if they are not allowed. */
expr matcher_after(matcher *self, expr state, span bytes);
/* The tokens that are allowed next, none of them special. Valid until the next call; NULL after a
 * failure. */
const uint32_t *matcher_mask(matcher *self, expr state);
/* The longest token within the bytes that must come next, or -1. `*only` says whether no other
 * token is allowed. */
int32_t matcher_forced_token(matcher *self, expr state, bool *only);

/* ---- For plain_run.c ---- */

/* Valid until the next call. NULL if memory ran out. */
state_notes *matcher_notes(matcher *self, expr state);

/* Every plain text of up to `length` characters may come next. */
typedef struct plain_run {
    size_t length; /* LONGEST_SLICE + 1 for any length */
    bool exact;    /* and no longer one */
} plain_run;

plain_run plain_run_from(matcher *self, expr state);
