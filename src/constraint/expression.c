#include "constraint/expression.h"

#include "base/size.h"

enum { FIRST_SLOTS = 1 << 10, INTERNING_WORK = 8 };

expr expr_fail(expr_table *table, expr_failure failure) {
    if (!table->failure) table->failure = failure;
    return EXPR_NOTHING;
}

lq_status expr_status(const expr_table *table, lq_error *error) {
    switch (table->failure) {
    case FAILURE_NONE: break;
    case FAILURE_MEMORY: return fail_memory(error);
    case FAILURE_SIZE:
        return fail(error, LQ_ERROR_INPUT, "too complex: it is past the limit of %zu states",
                    table->most_nodes);
    case FAILURE_WORK:
        return fail(error, LQ_ERROR_INPUT, "too complex: it is past the limit on work");
    case FAILURE_DEPTH: return fail(error, LQ_ERROR_INPUT, "too complex: it nests too deeply");
    case FAILURE_LEFT_RECURSION:
        return fail(error, LQ_ERROR_INPUT, "left recursion is not supported");
    }
    return LQ_OK;
}

static uint16_t capped(uint64_t length) {
    return (uint16_t)min_size(length, NO_STRING - 1);
}

static bool is_whole_multiple(const expression *node) {
    uint64_t remainder = node->b;
    for (uint32_t i = 0; i < node->c % PAST_THE_POINT; i++) remainder = remainder * 10 % node->a;
    return remainder == 0;
}

static uint16_t shortest_of(const expression *nodes, const expression *node) {
    switch ((expr_kind)node->kind) {
    case KIND_NOTHING: return NO_STRING;
    case KIND_EMPTY: return 0;
    case KIND_RANGE: return 1;
    case KIND_LITERAL: return capped(node->b);
    case KIND_CONCAT:
        if (nodes[node->a].shortest == NO_STRING || nodes[node->b].shortest == NO_STRING) break;
        return capped((uint64_t)nodes[node->a].shortest + nodes[node->b].shortest);
    case KIND_EITHER: return (uint16_t)min_size(nodes[node->a].shortest, nodes[node->b].shortest);
    case KIND_REPEAT:
        if (node->b && nodes[node->a].shortest == NO_STRING) break;
        return capped((uint64_t)node->b * nodes[node->a].shortest);
    case KIND_RULE:
    case KIND_PRUNED: return nodes[node->a].shortest;
    case KIND_BOTH: return (uint16_t)max_size(nodes[node->a].shortest, nodes[node->b].shortest);
    case KIND_NOT: return nodes[node->a].shortest == 0;
    case KIND_MULTIPLE: return !is_whole_multiple(node);
    }
    return NO_STRING;
}

static uint8_t flags_of(const expression *nodes, const expression *node) {
    switch ((expr_kind)node->kind) {
    case KIND_NOTHING:
    case KIND_EMPTY:
    case KIND_RANGE:
    case KIND_LITERAL: return FLAG_FINITE;
    case KIND_CONCAT:
    case KIND_EITHER: {
        unsigned a = nodes[node->a].flags, b = nodes[node->b].flags;
        return ((a | b) & FLAG_DOUBTFUL) | (a & b & FLAG_FINITE);
    }
    case KIND_REPEAT: return nodes[node->a].flags & FLAG_DOUBTFUL;
    case KIND_BOTH:
    case KIND_NOT:
    case KIND_MULTIPLE: return FLAG_DOUBTFUL;
    case KIND_RULE:
    case KIND_PRUNED: break;
    }
    return 0;
}

static size_t first_slot(const expr_table *table, const expression *node) {
    uint64_t hash = ((uint64_t)node->a << 32 | node->b) * 0x9E3779B97F4A7C15U;
    hash = (hash ^ hash >> 29 ^ ((uint64_t)node->c << 8 | node->kind)) * 0xBF58476D1CE4E5B9U;
    return hash >> 32 & (table->slot_count - 1);
}

static bool resize_slots(expr_table *table, size_t count) {
    expr *slots = calloc(count, sizeof *slots);
    if (!slots) return false;
    free(table->slots);
    table->slots = slots;
    table->slot_count = count;
    for (expr x = EXPR_EMPTY; x < table->nodes.count; x++) {
        if (table->nodes.items[x].kind == KIND_RULE) continue;
        size_t slot = first_slot(table, &table->nodes.items[x]);
        while (slots[slot]) slot = (slot + 1) & (count - 1);
        slots[slot] = x;
    }
    return true;
}

static expr append(expr_table *table, expression node) {
    if (table->nodes.count >= table->most_nodes) return expr_fail(table, FAILURE_SIZE);
    node.shortest = shortest_of(table->nodes.items, &node);
    node.flags = flags_of(table->nodes.items, &node);
    if (!array_push(&table->nodes, node)) return expr_fail(table, FAILURE_MEMORY);
    return (expr)table->nodes.count - 1;
}

expr expr_intern(expr_table *table, expr_kind kind, uint32_t a, uint32_t b, uint32_t c) {
    if (!expr_spend(table, INTERNING_WORK)) return EXPR_NOTHING;
    if (2 * table->nodes.count >= table->slot_count &&
        !resize_slots(table, max_size(4 * table->slot_count, FIRST_SLOTS)))
        return expr_fail(table, FAILURE_MEMORY);
    expression wanted = {.a = a, .b = b, .c = c, .kind = kind};
    size_t slot = first_slot(table, &wanted);
    for (; table->slots[slot]; slot = (slot + 1) & (table->slot_count - 1)) {
        const expression *node = &table->nodes.items[table->slots[slot]];
        if (node->a == a && node->b == b && node->c == c && node->kind == kind)
            return table->slots[slot];
    }
    return table->slots[slot] = append(table, wanted);
}

/* What a table that could not even begin reads its EXPR_NOTHING from. */
static const expression constants[] = {
    [EXPR_NOTHING] = {.kind = KIND_NOTHING, .flags = FLAG_FINITE, .shortest = NO_STRING},
    [EXPR_EMPTY] = {.kind = KIND_EMPTY, .flags = FLAG_FINITE},
    [EXPR_ANY_BYTE] = {.kind = KIND_RANGE, .b = UINT8_MAX, .flags = FLAG_FINITE, .shortest = 1},
    [EXPR_ANYTHING] = {.kind = KIND_REPEAT, .a = EXPR_ANY_BYTE, .c = UNBOUNDED},
};

static void fill(expr_table *table, const expression *nodes, size_t count, const edge *edges,
                 size_t edge_count) {
    if (!array_reserve(&table->nodes, count + FIRST_SLOTS / 4) ||
        !array_reserve(&table->edges, edge_count)) {
        array_free(&table->nodes);
        table->nodes.items = (expression *)constants;
        expr_fail(table, FAILURE_MEMORY);
        return;
    }
    memcpy(table->nodes.items, nodes, count * sizeof *nodes);
    memcpy(table->edges.items, edges, edge_count * sizeof *edges);
    table->nodes.count = count;
    table->edges.count = edge_count;
}

void expr_table_init(expr_table *table, size_t most_nodes, size_t work) {
    *table = (expr_table){.most_nodes = most_nodes, .work_left = work};
    fill(table, constants, COUNT_OF(constants), &(edge){0}, 1);
}

void expr_table_copy(expr_table *copy, const expr_table *table, size_t most_nodes, size_t work) {
    *copy = (expr_table){.most_nodes = most_nodes, .work_left = work, .visits = table->visits};
    fill(copy, table->nodes.items, table->nodes.count, table->edges.items, table->edges.count);
    buffer_append(&copy->literals, buffer_span(&table->literals));
    if (copy->literals.failed) expr_fail(copy, FAILURE_MEMORY);
    if (!table->slots) return;
    copy->slots = malloc(table->slot_count * sizeof *table->slots);
    if (!copy->slots) {
        expr_fail(copy, FAILURE_MEMORY);
        return;
    }
    memcpy(copy->slots, table->slots, table->slot_count * sizeof *table->slots);
    copy->slot_count = table->slot_count;
}

void expr_table_free(expr_table *table) {
    if (table->nodes.capacity) array_free(&table->nodes);
    free(table->slots);
    buffer_free(&table->literals);
    array_free(&table->edges);
    array_free(&table->stack);
    array_free(&table->pending);
    *table = (expr_table){0};
}

size_t expr_table_bytes(const expr_table *table) {
    return table->nodes.capacity * sizeof(expression) + table->slot_count * sizeof(expr) +
           table->literals.capacity + table->edges.capacity * sizeof(edge);
}

expr expr_range(expr_table *table, uint8_t low, uint8_t high) {
    return low <= high ? expr_intern(table, KIND_RANGE, low, high, 0) : EXPR_NOTHING;
}

expr expr_literal(expr_table *table, span bytes) {
    if (bytes.size == 0) return EXPR_EMPTY;
    if (bytes.size == 1) return expr_range(table, (uint8_t)*bytes.data, (uint8_t)*bytes.data);
    if (!expr_spend(table, bytes.size)) return EXPR_NOTHING;
    size_t place = table->literals.size;
    buffer_append(&table->literals, bytes);
    if (table->literals.failed) return expr_fail(table, FAILURE_MEMORY);
    return expr_intern(table, KIND_LITERAL, (uint32_t)place, (uint32_t)bytes.size, 0);
}

/* The first part is never a concatenation, so what is read next lies on top, as in a stack. */
expr expr_concat(expr_table *table, expr first, expr second) {
    if (first == EXPR_NOTHING || second == EXPR_NOTHING || table->failure) return EXPR_NOTHING;
    if (first == EXPR_EMPTY) return second;
    if (second == EXPR_EMPTY) return first;
    while (table->nodes.items[first].kind == KIND_CONCAT) {
        expression inner = table->nodes.items[first];
        second = expr_intern(table, KIND_CONCAT, inner.b, second, 0);
        first = inner.a;
    }
    return expr_intern(table, KIND_CONCAT, first, second, 0);
}

expr expr_sequence(expr_table *table, const expr *parts, size_t count) {
    expr whole = EXPR_EMPTY;
    while (count--) whole = expr_concat(table, parts[count], whole);
    return whole;
}

expr expr_either(expr_table *table, expr a, expr b) {
    if (a == EXPR_NOTHING || a == b || b == EXPR_ANYTHING) return b;
    if (b == EXPR_NOTHING || a == EXPR_ANYTHING) return a;
    return expr_intern(table, KIND_EITHER, a, b, 0);
}

expr expr_repeat(expr_table *table, expr x, uint32_t least, uint32_t most) {
    if (least > most) return EXPR_NOTHING;
    if (most == 0 || x == EXPR_EMPTY) return EXPR_EMPTY;
    if (x == EXPR_NOTHING) return least ? EXPR_NOTHING : EXPR_EMPTY;
    if (least == 1 && most == 1) return x;
    return expr_intern(table, KIND_REPEAT, x, least, most);
}

expr expr_both(expr_table *table, expr a, expr b) {
    expr low = a < b ? a : b, high = a < b ? b : a;
    if (low == EXPR_NOTHING || low == high || high == EXPR_ANYTHING) return low;
    if (low == EXPR_ANYTHING) return high;
    if (low == EXPR_EMPTY) return expr_has_empty(table, high) ? EXPR_EMPTY : EXPR_NOTHING;
    return expr_intern(table, KIND_BOTH, low, high, 0);
}

expr expr_not(expr_table *table, expr x) {
    if (table->failure || x == EXPR_ANYTHING) return EXPR_NOTHING;
    if (x == EXPR_NOTHING) return EXPR_ANYTHING;
    if (table->nodes.items[x].kind == KIND_NOT) return table->nodes.items[x].a;
    return expr_intern(table, KIND_NOT, x, 0, 0);
}

expr expr_without(expr_table *table, expr x) {
    return expr_not(table, EXPR_SEQUENCE(table, EXPR_ANYTHING, x, EXPR_ANYTHING));
}

expr expr_multiple(expr_table *table, uint32_t factor, uint8_t places) {
    return expr_intern(table, KIND_MULTIPLE, factor, 0, places);
}

expr expr_rule(expr_table *table) {
    if (!expr_spend(table, INTERNING_WORK)) return EXPR_NOTHING;
    return append(table, (expression){.kind = KIND_RULE});
}

void expr_define(expr_table *table, expr rule, expr body) {
    if (!table->failure) table->nodes.items[rule].a = body;
}

/* Only a rule refers to a later node, so a pass in order settles all else. */
void expr_settle(expr_table *table) {
    expression *nodes = table->nodes.items;
    for (bool changed = true; changed && expr_spend(table, table->nodes.count);) {
        changed = false;
        for (expression *node = nodes + table->nodes.count; node-- > nodes;) {
            if (node->kind != KIND_RULE) continue;
            uint16_t before = node->shortest, now = nodes[node->a].shortest;
            changed |= (before == NO_STRING) != (now == NO_STRING) || !before != !now;
            node->shortest = now;
        }
        for (expression *node = nodes; changed && node < nodes + table->nodes.count; node++)
            if (node->kind != KIND_RULE) node->shortest = shortest_of(nodes, node);
    }
}
