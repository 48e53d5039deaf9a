/* Finds how many plain characters a state takes, whichever they are. Inside a JSON string that is
 * any number, or what maxLength leaves, and a ready-made mask then stands for most of a walk. */
#include "constraint/matcher.h"

#include "base/size.h"

enum { KNOWS_SUCCESSOR = 1, TAKES_SOME = 2, KNOWS_OPEN = 4, IS_OPEN = 8 };
enum { DEEPEST = 16, MOST_SPREAD = 48 };

typedef struct byte_range {
    uint8_t low, high;
} byte_range;

#define TAIL \
    { 0x80, 0xBF }

/* The plain characters in UTF-8. */
static const byte_range sequences[][4] = {
    {{' ', '!'}},
    {{'#', '['}},
    {{']', 0x7F}},
    {{0xC2, 0xDF}, TAIL},
    {{0xE0, 0xE0}, {0xA0, 0xBF}, TAIL},
    {{0xE1, 0xEC}, TAIL, TAIL},
    {{0xED, 0xED}, {0x80, 0x9F}, TAIL},
    {{0xEE, 0xEF}, TAIL, TAIL},
    {{0xF0, 0xF0}, {0x90, 0xBF}, TAIL, TAIL},
    {{0xF1, 0xF3}, TAIL, TAIL, TAIL},
    {{0xF4, 0xF4}, {0x80, 0x8F}, TAIL, TAIL},
};

/* The first edge that has any of these bytes, or one that leads nowhere. */
static edge edge_within(expr_table *table, expr state, byte_range bytes) {
    const edge *each = expr_edges(table, state);
    while (each->target && each->high < bytes.low) each++;
    return each->low <= bytes.high ? *each : (edge){0};
}

static expr after_sequence(expr_table *table, expr state, const byte_range sequence[4]) {
    for (size_t i = 0; state && i < 4 && sequence[i].high; i++) {
        edge found = edge_within(table, state, sequence[i]);
        bool covers = found.low <= sequence[i].low && found.high >= sequence[i].high;
        state = covers ? found.target : EXPR_NOTHING;
    }
    return state;
}

/* Its `successor` is the one state that every plain character leads to, if there is one. */
static state_notes with_successor(matcher *self, expr state) {
    state_notes *notes = matcher_notes(self, state);
    if (!notes) return (state_notes){0};
    if (notes->known & KNOWS_SUCCESSOR) return *notes;
    expr common = after_sequence(&self->table, state, sequences[0]);
    bool takes_some = false;
    for (size_t i = 0; i < COUNT_OF(sequences); i++) {
        takes_some = takes_some || edge_within(&self->table, state, *sequences[i]).target;
        if (common && after_sequence(&self->table, state, sequences[i]) != common)
            common = EXPR_NOTHING;
    }
    notes->successor = common;
    notes->known |= KNOWS_SUCCESSOR | (takes_some ? TAKES_SOME : 0);
    return *notes;
}

static bool is_open(matcher *self, expr x, size_t depth);

/* Taking finitely many strings away from an open expression leaves it open. */
static bool is_cofinite(const expr_table *table, expr x) {
    const expression *node = &table->nodes.items[x];
    return node->kind == KIND_NOT && table->nodes.items[node->a].flags & FLAG_FINITE;
}

static bool has_open_form(matcher *self, expr x, size_t depth) {
    const expr_table *table = &self->table;
    for (size_t steps = 0; steps < DEEPEST && !expr_is_void(table, x); steps++) {
        expression node = table->nodes.items[x];
        if (node.kind == KIND_REPEAT)
            return x == EXPR_ANYTHING ||
                   (node.c == UNBOUNDED && with_successor(self, node.a).successor == EXPR_EMPTY);
        if (node.kind == KIND_BOTH)
            return (is_cofinite(table, node.a) && is_open(self, node.b, depth)) ||
                   (is_cofinite(table, node.b) && is_open(self, node.a, depth));
        if (node.kind == KIND_PRUNED || node.kind == KIND_RULE) return is_open(self, node.a, depth);
        if (node.kind != KIND_CONCAT && node.kind != KIND_EITHER) break;
        if (is_open(self, node.a, depth))
            return node.kind == KIND_EITHER || expr_prune(&self->table, node.b);
        if (node.kind == KIND_CONCAT && !expr_has_empty(table, node.a)) break;
        x = node.b;
        steps -= node.kind == KIND_EITHER;
    }
    return false;
}

/* Whether its form shows that any plain text can begin it. */
static bool is_open(matcher *self, expr x, size_t depth) {
    if (depth == DEEPEST || self->table.nodes.items[x].flags & FLAG_FINITE) return false;
    state_notes *notes = matcher_notes(self, x);
    if (!notes || notes->known & KNOWS_OPEN) return notes && notes->known & IS_OPEN;
    bool open = has_open_form(self, x, depth + 1);
    self->notes.items[x].known |= KNOWS_OPEN | (open ? IS_OPEN : 0);
    return open;
}

/* ---- Where plain characters lead to several states, as they do in a pattern ---- */

typedef struct spread {
    matcher *reader;
    expr states[MOST_SPREAD]; /* by their distance from the first */
    size_t count;
} spread;

static bool note_state(spread *self, expr state) {
    for (size_t i = 0; i < self->count; i++)
        if (self->states[i] == state) return true;
    if (is_open(self->reader, state, 0)) return true;
    if (self->count == MOST_SPREAD) return false;
    self->states[self->count++] = state;
    return true;
}

/* Notes where each character of the sequence leads. False if one is not allowed. */
static bool follow(spread *self, expr state, const byte_range sequence[4], size_t place) {
    if (place == 4 || !sequence[place].high) return note_state(self, state);
    for (byte_range left = sequence[place];;) {
        edge found = edge_within(&self->reader->table, state, left);
        if (!found.target || found.low > left.low ||
            !follow(self, found.target, sequence, place + 1))
            return false;
        if (found.high >= left.high) return true;
        left.low = found.high + 1;
    }
}

/* How many plain characters are sure to be taken, or SIZE_MAX for any number. */
static size_t spread_from(matcher *reader, expr state) {
    spread self = {.reader = reader, .states = {state}, .count = 1};
    for (size_t length = 0, next = 0; next < self.count; length++)
        for (size_t end = self.count; next < end; next++)
            for (size_t i = 0; i < COUNT_OF(sequences); i++)
                if (!follow(&self, self.states[next], sequences[i], 0)) return length;
    return SIZE_MAX;
}

plain_run plain_run_from(matcher *self, expr state) {
    const plain_run endless = {.length = LONGEST_SLICE + 1, .exact = true};
    for (size_t length = 0; length < LONGEST_SLICE; length++) {
        if (is_open(self, state, 0)) return endless;
        state_notes notes = with_successor(self, state);
        if (!(notes.known & TAKES_SOME)) return (plain_run){.length = length, .exact = true};
        if (notes.successor == state) return endless;
        if (!notes.successor) {
            size_t more = spread_from(self, state);
            if (more == SIZE_MAX) return endless;
            return (plain_run){.length = min_size(length + more, LONGEST_SLICE)};
        }
        state = notes.successor;
    }
    return (plain_run){.length = LONGEST_SLICE};
}
