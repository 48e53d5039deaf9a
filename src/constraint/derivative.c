/* The derivatives of an expression, for all bytes at once. */
#include "constraint/expression.h"

#include "base/size.h"

enum { DEEPEST = 400, WORTH_QSORT = 24, BYTE_VALUES = 256 };

static uint32_t edges_at(expr_table *table, expr x);

/* ---- The stack holds edges in a form that sorts by their first byte ---- */

static void push(expr_table *table, uint64_t item) {
    if (!array_push(&table->stack, item)) expr_fail(table, FAILURE_MEMORY);
}

static void push_edge(expr_table *table, unsigned low, unsigned high, expr target) {
    if (!expr_is_void(table, target))
        push(table, (uint64_t)low << 40 | (uint64_t)high << 32 | target);
}

static edge edge_on_stack(const expr_table *table, size_t place) {
    uint64_t item = table->stack.items[place];
    return (edge){
        .target = (expr)item, .low = (uint8_t)(item >> 40), .high = (uint8_t)(item >> 32)};
}

static int ascending(const void *a, const void *b) {
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

static void sort_stack(expr_table *table, size_t first) {
    size_t count = table->stack.count - first;
    if (count < 2 || !expr_spend(table, 8 * count)) return;
    uint64_t *items = table->stack.items + first;
    if (count > WORTH_QSORT) {
        qsort(items, count, sizeof *items, ascending);
        return;
    }
    for (size_t i = 1; i < count; i++) {
        uint64_t moving = items[i];
        size_t at = i;
        for (; at && items[at - 1] > moving; at--) items[at] = items[at - 1];
        items[at] = moving;
    }
}

static void postpone(expr_table *table, expr x) {
    if (!array_push(&table->pending, x)) expr_fail(table, FAILURE_MEMORY);
}

/* Takes the next pending expression above `first` that this traversal has not met, and that is no
 * choice: those it takes apart. */
static bool next_alternative(expr_table *table, size_t first, uint32_t visit, expr *found) {
    while (table->pending.count > first && expr_spend(table, 1)) {
        *found = table->pending.items[--table->pending.count];
        expression *node = &table->nodes.items[*found];
        if (node->visit == visit || node->shortest == NO_STRING) continue;
        node->visit = visit;
        if (node->kind != KIND_EITHER) return true;
        postpone(table, node->b);
        postpone(table, node->a);
    }
    table->pending.count = first;
    return false;
}

/* ---- Unions in one form, without which a regular expression has endless derivatives ---- */

/* The union of what is pending above `first`. With `factors`, alternatives that begin alike share
 * that beginning, so that it is derived once however many are open. */
static expr unite(expr_table *table, size_t first, bool factors) {
    if (table->pending.count == first + 1) return table->pending.items[--table->pending.count];
    size_t base = table->stack.count;
    uint32_t visit = ++table->visits;
    for (expr x; next_alternative(table, first, visit, &x);) {
        const expression *node = &table->nodes.items[x];
        expr head = factors && node->kind == KIND_CONCAT ? node->a : EXPR_NOTHING;
        push(table, (uint64_t)head << 32 | x);
    }
    sort_stack(table, base);
    expr whole = EXPR_NOTHING;
    for (size_t at = base, end; at < table->stack.count; at = end) {
        expr head = (expr)(table->stack.items[at] >> 32), x = (expr)table->stack.items[at];
        for (end = at + 1; head && end < table->stack.count; end++)
            if (table->stack.items[end] >> 32 != head) break;
        if (end - at > 1) {
            for (size_t i = at; i < end; i++)
                postpone(table, table->nodes.items[(expr)table->stack.items[i]].b);
            x = expr_concat(table, head, unite(table, first, false));
        }
        whole = expr_either(table, x, whole);
    }
    table->stack.count = base;
    return whole;
}

/* Cuts the edges above `base` so that any two have the same bytes or none in common. */
static void cut_edges(expr_table *table, size_t base) {
    uint64_t cuts[BYTE_VALUES / 64 + 1] = {0};
    size_t end = table->stack.count;
    for (size_t i = base; i < end; i++) {
        edge each = edge_on_stack(table, i);
        cuts[each.low / 64] |= UINT64_C(1) << each.low % 64;
        cuts[(each.high + 1) / 64] |= UINT64_C(1) << (each.high + 1) % 64;
    }
    for (size_t i = base; i < end; i++) {
        edge each = edge_on_stack(table, i);
        for (unsigned low = each.low, next; low <= each.high; low = next) {
            for (next = low + 1; !(cuts[next / 64] >> next % 64);) next = (next / 64 + 1) * 64;
            next += (unsigned)__builtin_ctzll(cuts[next / 64] >> next % 64);
            uint64_t part = (uint64_t)low << 40 | (uint64_t)(next - 1) << 32 | each.target;
            if (low == each.low)
                table->stack.items[i] = part;
            else if (expr_spend(table, 1))
                push(table, part);
        }
    }
}

/* Makes the edges above `base`, which may overlap, a list in the table. */
static uint32_t store_edges(expr_table *table, size_t base) {
    if (table->stack.count > base + 1) cut_edges(table, base);
    sort_stack(table, base);
    size_t first = table->edges.count;
    if (!array_reserve(&table->edges, first + min_size(table->stack.count - base, BYTE_VALUES) + 1))
        expr_fail(table, FAILURE_MEMORY);
    for (size_t at = base; at < table->stack.count && !table->failure;) {
        edge made = edge_on_stack(table, at);
        size_t pending = table->pending.count;
        for (; at < table->stack.count && edge_on_stack(table, at).low == made.low; at++)
            postpone(table, edge_on_stack(table, at).target);
        made.target = unite(table, pending, true);
        edge *last = &table->edges.items[table->edges.count - 1];
        if (last->target == made.target && last->high + 1 == made.low)
            last->high = made.high;
        else
            table->edges.items[table->edges.count++] = made;
    }
    table->stack.count = base;
    if (table->edges.count > 8 * table->most_nodes) expr_fail(table, FAILURE_SIZE);
    if (table->failure) return 0;
    table->edges.items[table->edges.count++] = (edge){0};
    return (uint32_t)first;
}

/* ---- Each kind's edges, pushed on the stack ---- */

static expr literal_rest(expr_table *table, expression literal) {
    if (literal.b == 1) return EXPR_EMPTY;
    return expr_intern(table, KIND_LITERAL, literal.a + 1, literal.b - 1, 0);
}

/* Those of `x`, with `rest` after each target. */
static void push_followed(expr_table *table, expr x, expr rest) {
    expression node = table->nodes.items[x];
    if (node.kind == KIND_RANGE) {
        push_edge(table, node.a, node.b, rest);
    } else if (node.kind == KIND_LITERAL) {
        uint8_t byte = (uint8_t)table->literals.data[node.a];
        push_edge(table, byte, byte, expr_concat(table, literal_rest(table, node), rest));
    } else {
        for (uint32_t at = edges_at(table, x); at && table->edges.items[at].target; at++) {
            edge each = table->edges.items[at];
            push_edge(table, each.low, each.high, expr_concat(table, each.target, rest));
        }
    }
}

/* A long choice or sequence is a loop here, and no recursion. */
static void push_alternatives(expr_table *table, expr whole) {
    size_t first = table->pending.count;
    uint32_t visit = ++table->visits;
    postpone(table, whole);
    for (expr x; next_alternative(table, first, visit, &x);) {
        expression node = table->nodes.items[x];
        bool is_concat = node.kind == KIND_CONCAT;
        push_followed(table, is_concat ? node.a : x, is_concat ? node.b : EXPR_EMPTY);
        if (is_concat && expr_has_empty(table, node.a)) postpone(table, node.b);
    }
}

static void push_repeated(expr_table *table, expression node) {
    uint32_t least = node.b && !expr_has_empty(table, node.a) ? node.b - 1 : 0;
    push_followed(table, node.a, expr_repeat(table, node.a, least, node.c - (node.c != UNBOUNDED)));
}

static void push_common(expr_table *table, expression node) {
    uint32_t left = edges_at(table, node.a), right = edges_at(table, node.b);
    while (!table->failure) {
        edge a = table->edges.items[left], b = table->edges.items[right];
        if (!a.target || !b.target) return;
        size_t low = max_size(a.low, b.low), high = min_size(a.high, b.high);
        if (low <= high) push_edge(table, low, high, expr_both(table, a.target, b.target));
        left += a.high == high;
        right += b.high == high;
    }
}

static void push_complement(expr_table *table, expr x) {
    unsigned next = 0;
    for (uint32_t at = edges_at(table, x); at && table->edges.items[at].target; at++) {
        edge each = table->edges.items[at];
        if (next < each.low) push_edge(table, next, each.low - 1, EXPR_ANYTHING);
        push_edge(table, each.low, each.high, expr_not(table, each.target));
        next = each.high + 1;
    }
    if (next < BYTE_VALUES) push_edge(table, next, UINT8_MAX, EXPR_ANYTHING);
}

static void push_digits(expr_table *table, expr x, expression node) {
    bool in_fraction = node.c >= PAST_THE_POINT;
    if (node.c == PAST_THE_POINT) {
        push_edge(table, '0', '0', x);
        return;
    }
    for (unsigned digit = 0; digit < 10; digit++) {
        uint32_t remainder = (uint32_t)((node.b * UINT64_C(10) + digit) % node.a);
        push_edge(table, '0' + digit, '0' + digit,
                  expr_intern(table, KIND_MULTIPLE, node.a, remainder, node.c - in_fraction));
    }
    if (in_fraction) return;
    push_edge(table, '-', '-', x);
    push_edge(table, '.', '.',
              expr_intern(table, KIND_MULTIPLE, node.a, node.b, node.c + PAST_THE_POINT));
}

static void push_live(expr_table *table, expr x) {
    for (uint32_t at = edges_at(table, x); at && table->edges.items[at].target; at++) {
        edge each = table->edges.items[at];
        push_edge(table, each.low, each.high, expr_prune(table, each.target));
    }
}

static uint32_t derive(expr_table *table, expr x) {
    expression node = table->nodes.items[x];
    size_t base = table->stack.count;
    switch ((expr_kind)node.kind) {
    case KIND_NOTHING:
    case KIND_EMPTY: break;
    case KIND_RANGE:
    case KIND_LITERAL: push_followed(table, x, EXPR_EMPTY); break;
    case KIND_CONCAT:
    case KIND_EITHER: push_alternatives(table, x); break;
    case KIND_REPEAT: push_repeated(table, node); break;
    case KIND_RULE: return edges_at(table, node.a);
    case KIND_BOTH: push_common(table, node); break;
    case KIND_NOT: push_complement(table, node.a); break;
    case KIND_MULTIPLE: push_digits(table, x, node); break;
    case KIND_PRUNED: push_live(table, node.a); break;
    }
    return store_edges(table, base);
}

/* 0 after a failure. */
static uint32_t edges_at(expr_table *table, expr x) {
    if (table->failure) return 0;
    expression *node = &table->nodes.items[x];
    if (node->edges) return node->edges;
    if (node->flags & FLAG_DERIVING) return expr_fail(table, FAILURE_LEFT_RECURSION);
    if (table->depth == DEEPEST) return expr_fail(table, FAILURE_DEPTH);
    node->flags |= FLAG_DERIVING;
    table->depth++;
    uint32_t place = derive(table, x);
    table->depth--;
    node = &table->nodes.items[x];
    node->flags &= ~FLAG_DERIVING;
    return node->edges = place;
}

const edge *expr_edges(expr_table *table, expr x) {
    static const edge none;
    uint32_t place = edges_at(table, x);
    return place ? &table->edges.items[place] : &none;
}

expr expr_after(expr_table *table, expr x, span bytes) {
    for (size_t i = 0; x && i < bytes.size && expr_spend(table, 1); i++) {
        uint8_t byte = (uint8_t)bytes.data[i];
        const edge *each = expr_edges(table, x);
        while (each->target && each->high < byte) each++;
        x = each->low <= byte ? each->target : EXPR_NOTHING;
    }
    return table->failure ? EXPR_NOTHING : x;
}

/* ---- Whether an intersection or a complement holds any string ---- */

static bool is_known_live(const expression *node) {
    return node->shortest == 0 || node->flags & FLAG_LIVE ||
           (!(node->flags & FLAG_DOUBTFUL) && node->shortest != NO_STRING);
}

/* The target that seems nearest to an end, among those that the search has yet to try. */
static expr most_promising(expr_table *table, expr x) {
    expr best = EXPR_NOTHING;
    for (const edge *each = expr_edges(table, x); each->target && expr_spend(table, 1); each++) {
        const expression *node = &table->nodes.items[each->target];
        if (is_known_live(node)) return each->target;
        if (!(node->flags & FLAG_DEAD) && node->shortest < table->nodes.items[best].shortest)
            best = each->target;
    }
    return table->failure ? EXPR_NOTHING : best;
}

/* Depth first. What it meets counts as dead, which is true of them all if it finds no end. */
static bool search(expr_table *table, expr start) {
    ARRAY(expr) met = {0}, path = {0};
    expr next = start;
    while (!is_known_live(&table->nodes.items[next])) {
        if (next && !(array_push(&met, next) && array_push(&path, next)))
            expr_fail(table, FAILURE_MEMORY);
        if (table->failure) path.count = 0;
        if (next) table->nodes.items[next].flags |= FLAG_DEAD;
        if (!next && path.count) path.count--;
        if (!path.count) break;
        next = most_promising(table, path.items[path.count - 1]);
    }
    bool found = path.count > 0;
    for (size_t i = 0; found && i < met.count; i++)
        table->nodes.items[met.items[i]].flags &= ~FLAG_DEAD;
    for (size_t i = 0; i < path.count; i++) table->nodes.items[path.items[i]].flags |= FLAG_LIVE;
    array_free(&met);
    array_free(&path);
    return found;
}

expr expr_prune(expr_table *table, expr x) {
    if (table->failure) return EXPR_NOTHING;
    const expression *node = &table->nodes.items[x];
    if (!(node->flags & FLAG_DOUBTFUL)) return x;
    if (node->flags & FLAG_DEAD || !(is_known_live(node) || search(table, x))) return EXPR_NOTHING;
    return expr_intern(table, KIND_PRUNED, x, 0, 0);
}
