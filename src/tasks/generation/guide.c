#include "tasks/generation/guide.h"

/* Stands for the root with a space before it that may be left out, until there is a table. */
#define SPACED_ROOT UINT32_MAX

static bool root_has_edge(const grammar *rules, unsigned low, unsigned high) {
    const edge *each = &rules->table.edges.items[rules->table.nodes.items[rules->root].edges];
    while (each->target && each->high < low) each++;
    return each->target && each->low <= high;
}

lq_status guide_open(guide *self, arena *memory, expr *start, lq_error *error) {
    cached_retain(&self->rules->shared);
    self->drops_space &= !root_has_edge(self->rules, ' ', ' ');
    *start = self->drops_space ? SPACED_ROOT : self->rules->root;
    if (!root_has_edge(self->rules, 0, UINT8_MAX)) *start = EXPR_EMPTY;
    self->states = arena_new(memory, expr, self->slot_count);
    return self->states ? LQ_OK : fail_memory(error);
}

void guide_close(guide *self) {
    matcher_close(&self->automaton);
    free(self->masks);
    grammar_release(self->rules);
}

static expr resolve(guide *self, expr state) {
    expr_table *table = &self->automaton.table;
    if (!self->automaton.tokens) matcher_open(&self->automaton, self->rules, self->tokens);
    if (state != SPACED_ROOT) return table->failure ? EXPR_NOTHING : state;
    return expr_concat(table, expr_optional(table, expr_string(table, " ")), self->rules->root);
}

static void fill_mask(guide *self, expr state, uint32_t *mask) {
    const token_trie *tokens = self->tokens;
    const uint32_t *plain = matcher_mask(&self->automaton, state);
    if (!plain) return;
    memcpy(mask, plain, tokens->words * sizeof *mask);
    for (size_t i = 0; i < self->markers.count; i++)
        if ((size_t)self->markers.ids[i] < tokens->vocabulary)
            mask_put(mask, self->markers.ids[i], guide_after(self, state, self->markers.ids[i]));
    for (size_t i = 0; i < self->end_ids.count; i++)
        if ((size_t)self->end_ids.ids[i] < tokens->vocabulary)
            mask_put(mask, self->end_ids.ids[i], expr_has_empty(&self->automaton.table, state));
}

void guide_prepare(guide *self, size_t count) {
    size_t words = self->tokens->words;
    resolve(self, EXPR_NOTHING);
    if (count > self->mask_count) {
        free(self->masks);
        self->masks = malloc(count * words * sizeof *self->masks);
        self->mask_count = self->masks ? count : 0;
        if (!self->masks) expr_fail(&self->automaton.table, FAILURE_MEMORY);
    }
    for (size_t slot = 0; self->masks && slot < count; slot++)
        if (self->states[slot])
            fill_mask(self, resolve(self, self->states[slot]), self->masks + slot * words);
}

const uint32_t *guide_mask(const guide *self, size_t slot) {
    if (!self->rules || self->automaton.table.failure || !self->states[slot]) return NULL;
    return self->masks + slot * self->tokens->words;
}

lq_status guide_status(const guide *self, lq_error *error) {
    return in_context(error, expr_status(&self->automaton.table, error), "the constraint");
}

expr guide_after(guide *self, expr state, int32_t id) {
    return matcher_after(&self->automaton, resolve(self, state),
                         token_trie_bytes(self->tokens, id));
}

bool guide_is_complete(guide *self, expr state) {
    if (state == EXPR_EMPTY) return true;
    state = resolve(self, state);
    expr_table *table = &self->automaton.table;
    return expr_has_empty(table, state) && !expr_edges(table, state)->target;
}

int32_t guide_forced_token(guide *self, expr state, bool *only) {
    int32_t id = matcher_forced_token(&self->automaton, resolve(self, state), only);
    for (size_t i = 0; id >= 0 && i < self->markers.count; i++) {
        int32_t marker = self->markers.ids[i];
        if ((size_t)marker >= self->tokens->vocabulary || !guide_after(self, state, marker))
            continue;
        *only = false;
        return marker;
    }
    return id;
}
