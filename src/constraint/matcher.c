#include "constraint/matcher.h"

#include "base/size.h"

enum { MOST_ROW_ENTRIES = 1 << 20, ROW_HEADER = 2 };

void matcher_open(matcher *self, const grammar *rules, const token_trie *tokens) {
    *self = (matcher){.tokens = tokens};
    expr_table_copy(&self->table, &rules->table, MOST_STATES_WALKED, MOST_WORK);
    self->masks = malloc(KEPT_MASKS * tokens->words * sizeof *self->masks);
    if (!self->masks) expr_fail(&self->table, FAILURE_MEMORY);
}

void matcher_close(matcher *self) {
    expr_table_free(&self->table);
    array_free(&self->notes);
    array_free(&self->rows);
    free(self->masks);
    *self = (matcher){0};
}

expr matcher_after(matcher *self, expr state, span bytes) {
    self->table.work_left = MOST_WORK;
    return expr_after(&self->table, state, bytes);
}

state_notes *matcher_notes(matcher *self, expr state) {
    size_t known = self->notes.count, count = self->table.nodes.capacity;
    if (state < known) return &self->notes.items[state];
    if (self->table.failure || !array_reserve(&self->notes, count)) {
        expr_fail(&self->table, FAILURE_MEMORY);
        return NULL;
    }
    memset(self->notes.items + known, 0, (count - known) * sizeof(state_notes));
    self->notes.count = count;
    return &self->notes.items[state];
}

/* Row 0 has no edges, and serves after a failure. */
static uint32_t make_row(matcher *self, expr state) {
    const edge *edges = expr_edges(&self->table, state);
    size_t low = edges->low, count = 0, row = self->rows.count;
    for (const edge *each = edges; each->target; each++) count = each->high + 1 - low;
    state_notes *notes = matcher_notes(self, state);
    if (!notes || !expr_spend(&self->table, count / 4)) return 0;
    if (!array_reserve(&self->rows, row + ROW_HEADER + count))
        return expr_fail(&self->table, FAILURE_MEMORY);
    uint32_t *entries = self->rows.items + row;
    *entries++ = (uint32_t)low;
    *entries++ = (uint32_t)count;
    memset(entries, 0, count * sizeof *entries);
    for (const edge *each = edges; each->target; each++)
        for (size_t byte = each->low; byte <= each->high; byte++)
            entries[byte - low] = each->target;
    self->rows.count += ROW_HEADER + count;
    return notes->row = (uint32_t)row;
}

static inline uint32_t row_of(matcher *self, expr state) {
    uint32_t row = state < self->notes.count ? self->notes.items[state].row : 0;
    return row ? row : make_row(self, state);
}

/* Allows the tokens below `parent`, but for plain ones of fewer than `reach` characters. */
static void walk(matcher *self, const trie_node *parent, expr state, uint8_t reach,
                 uint32_t *mask) {
    const trie_node *nodes = self->tokens->nodes.items;
    for (;;) {
        uint32_t row = row_of(self, state);
        uint32_t low = self->rows.items[row], count = self->rows.items[row + 1];
        const trie_node *child = nodes + parent->children, *last = child + parent->child_count - 1;
        while (child < last && child->byte < low) child++;
        for (;; child++) {
            uint32_t offset = child->byte - low;
            if (offset >= count) return;
            state = self->rows.items[row + ROW_HEADER + offset];
            if (state && child->reach >= reach) {
                mask[child->token / 32] |= 1U << child->token % 32;
                if (child->child_count && child == last) break; // a chain is a loop
                if (child->child_count) walk(self, child, state, reach, mask);
            }
            if (child == last) return;
        }
        parent = child;
    }
}

/* Rows can be made again, so a long answer need not keep them all. */
static bool reset_rows(matcher *self) {
    if (self->rows.count && self->rows.count < MOST_ROW_ENTRIES) return true;
    if (!array_reserve(&self->rows, 4096)) return expr_fail(&self->table, FAILURE_MEMORY);
    for (size_t i = 0; i < self->notes.count; i++) self->notes.items[i].row = 0;
    self->rows.items[0] = self->rows.items[1] = 0;
    self->rows.count = ROW_HEADER;
    return true;
}

static void fill_mask(matcher *self, expr state, uint32_t *mask) {
    const token_trie *tokens = self->tokens;
    const trie_node *plain = &tokens->nodes.items[PLAIN_ROOT],
                    *other = &tokens->nodes.items[OTHER_ROOT];
    plain_run run = plain_run_from(self, state);
    if (run.length)
        memcpy(mask, tokens->slices + run.length * tokens->words, tokens->words * sizeof *mask);
    else
        memset(mask, 0, tokens->words * sizeof *mask);
    if (!run.exact && plain->child_count) walk(self, plain, state, run.length + 1, mask);
    if (other->child_count) walk(self, other, state, 0, mask);
    for (size_t i = 0; i < tokens->twins.count; i++)
        mask_put(mask, tokens->twins.items[i].id, mask_has(mask, tokens->twins.items[i].first));
    mask_put(mask, tokens->vocabulary, false);
}

const uint32_t *matcher_mask(matcher *self, expr state) {
    if (self->table.failure || !reset_rows(self)) return NULL;
    size_t words = self->tokens->words;
    for (size_t i = 0; state && i < KEPT_MASKS; i++)
        if (self->masked[i] == state) return self->masks + i * words;
    size_t place = self->next_mask++ % KEPT_MASKS;
    self->table.work_left = MOST_WORK;
    self->masked[place] = state;
    fill_mask(self, state, self->masks + place * words);
    return self->table.failure ? NULL : self->masks + place * words;
}

static const trie_node *child_of(const token_trie *tokens, const trie_node *parent, uint8_t byte) {
    const trie_node *children = parent ? tokens->nodes.items + parent->children : NULL;
    for (size_t i = 0; parent && i < parent->child_count && children[i].byte <= byte; i++)
        if (children[i].byte == byte) return &children[i];
    return NULL;
}

int32_t matcher_forced_token(matcher *self, expr state, bool *only) {
    const token_trie *tokens = self->tokens;
    const trie_node *places[] = {&tokens->nodes.items[PLAIN_ROOT],
                                 &tokens->nodes.items[OTHER_ROOT]};
    int32_t longest = -1;
    size_t found = 0;
    self->table.work_left = MOST_WORK;
    while (places[0] || places[1]) {
        const edge *next = expr_edges(&self->table, state);
        bool may_end = expr_has_empty(&self->table, state);
        if (!next->target || next[1].target || next->low != next->high || may_end) break;
        state = next->target;
        for (size_t i = 0; i < COUNT_OF(places); i++) {
            places[i] = child_of(tokens, places[i], next->low);
            if (places[i] && places[i]->token < tokens->vocabulary) {
                longest = (int32_t)places[i]->token;
                found++;
            }
            if (places[i] && !places[i]->child_count) places[i] = NULL;
        }
    }
    *only = found == 1 && !places[0] && !places[1];
    for (size_t i = 0; *only && i < tokens->twins.count; i++)
        *only = tokens->twins.items[i].first != (uint32_t)longest;
    return longest;
}
