/* Holds a generation to a grammar. Each prediction of a step has a slot: one for each beam, or one
 * for the last real token and each draft after it. A slot has a state, and the mask of the tokens
 * that may follow. A zeroed guide has no grammar, and allows everything. */
#pragma once

#include "constraint/matcher.h"
#include "tasks/generation/settings.h"

/* Set the members down to `slot_count`. */
typedef struct guide {
    const grammar *rules; /* a reference of its own */
    const token_trie *tokens;
    id_set end_ids;
    id_set markers; /* special tokens that count as their text */
    /* The answer begins a text, where a decoder would drop a space. If the grammar does not begin
     * with one, the first token may then bring one. */
    bool drops_space;
    size_t slot_count;

    matcher automaton; /* opened with the first mask, so that a job that waits has none */
    expr *states;      /* by slot; EXPR_NOTHING leaves it free */
    uint32_t *masks;
    size_t mask_count; /* that there is room for */
} guide;

/* Gives the first state. It needs guide_close even after a failure. */
lq_status guide_open(guide *self, arena *memory, expr *start, lq_error *error);
void guide_close(guide *self);

/* Makes the masks of the first `count` slots. */
void guide_prepare(guide *self, size_t count);
/* NULL allows every token. */
const uint32_t *guide_mask(const guide *self, size_t slot);
/* The first failure of any call. Ask before trusting a choice or a state. */
lq_status guide_status(const guide *self, lq_error *error);

/* The state after a token that is no end token. EXPR_NOTHING if it is not allowed. */
expr guide_after(guide *self, expr state, int32_t id);
/* Whether the grammar is satisfied, and allows nothing more. */
bool guide_is_complete(guide *self, expr state);
/* See matcher_forced_token. */
int32_t guide_forced_token(guide *self, expr state, bool *only);
