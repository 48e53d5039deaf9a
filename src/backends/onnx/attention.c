#include "backends/onnx/lowering.h"

/* Finite, so that a row of nothing but padding gives numbers, which the next layer ignores. */
static const float HIDDEN = -1e9F;

/* Scores that are not scaled down are large, and the softmax magnifies their rounding. */
static bool is_sharp(const graph_node *subject) {
    return subject->kind == OP_ATTEND && subject->attend.scale >= 1;
}

bool feeds_sharp_attention(const graph *model, value_id x) {
    const graph_node *nodes = model->nodes.items;
    for (const graph_node *later = nodes + x + 1; later < nodes + model->nodes.count; later++) {
        if (!is_sharp(later)) continue;
        if (x == later->inputs[0] || x == graph_uncached(model, later->inputs[1])) return true;
    }
    return false;
}

wire split_heads(lowering *l, value_id x, size_t head_size, element type) {
    circuit *c = l->out;
    const graph_node *subject = &l->model->nodes.items[x];
    const token_grid *tokens = &l->sides[subject->tokens];
    extent heads = SIZED(subject->width / head_size);
    wire rows = cast(c, l->values[x], type);
    if (tokens->length.size == 1)
        return reshape(c, rows, SHAPE(tokens->batch, heads, SIZED(1), SIZED(head_size)));
    rows = reshape(c, rows, SHAPE(tokens->batch, tokens->length, heads, SIZED(head_size)));
    return TRANSPOSE(c, rows, 0, 2, 1, 3);
}

/* Puts each row's one new key, or value, in its slot. */
static wire overwrite_slots(lowering *l, wire past, wire fresh, size_t heads) {
    circuit *c = l->out;
    const token_grid *tokens = &l->sides[SIDE_TARGET];
    shape each = SHAPE(tokens->batch, SIZED(heads), SIZED(1), SIZED(1));
    shape by_row = SHAPE(REST, SIZED(1), SIZED(1), SIZED(1));
    operation indices = {.name = "Concat", .attributes = {{.name = "axis", .integer = -1}}};
    indices.inputs[0] = expand(c, reshape(c, count_to(c, tokens->batch), by_row), each);
    indices.inputs[1] =
        expand(c, reshape(c, count_to(c, SIZED(heads)), SHAPE(REST, SIZED(1), SIZED(1))), each);
    indices.inputs[2] = expand(c, reshape(c, tokens->own_slots, by_row), each);
    return APPLY(c, "ScatterND", past, circuit_apply(c, indices), fresh);
}

value_id cache_holder(const graph *model, value_id x) {
    const graph_node *nodes = model->nodes.items;
    value_id keys = nodes[x].inputs[1];
    if (nodes[keys].kind != OP_CACHE) return x;
    value_id first = keys + 1;
    while (nodes[first].inputs[1] != keys) first++;
    return first;
}

/* Brings the node's keys and values up to date. Those of the source never change. */
static void update_state(lowering *l, value_id x, size_t key_heads, element scoring) {
    const graph_node *subject = &l->model->nodes.items[x];
    wire *kept = l->states[x].parts;
    if (kept[0] && l->model->nodes.items[subject->inputs[1]].tokens == SIDE_SOURCE) return;
    for (size_t i = 0; i < 2; i++) {
        element type = i == 0 && subject->tokens == SIDE_SOURCE ? scoring : l->math;
        wire fresh = split_heads(l, subject->inputs[1 + i], cached_size(&subject->attend, i), type);
        kept[i] = !kept[i]              ? fresh
                  : l->overwrites_slots ? overwrite_slots(l, kept[i], fresh, key_heads)
                                        : concatenate(l->out, kept[i], fresh, 2);
    }
}

/* Each key's slot less each query's: [batch or 1, length, slots]. */
static wire distances(circuit *c, const token_grid *tokens) {
    wire queries = unsqueeze(c, tokens->own_slots, 2);
    return APPLY(c, "Sub", count_to(c, tokens->slots), queries);
}

/* 0 or HIDDEN, to add to scores of [batch, length, slots]. */
static wire mask(circuit *c, const token_grid *keys, attention_mask seen) {
    wire visible = unsqueeze(c, keys->occupied, 1);
    int64_t before = (int64_t)seen.before, after = seen.causal ? 1 : (int64_t)seen.after;
    wire distance = before || after ? distances(c, keys) : 0;
    if (after) visible = APPLY(c, "And", visible, compare(c, "Less", distance, integer(c, after)));
    if (before)
        visible = APPLY(c, "And", visible, compare(c, "Greater", distance, integer(c, -before)));
    wire shown = real(c, 0, 0);
    return choose(c, visible, shown, real(c, 0, HIDDEN));
}

/* Where in its list of buckets each score's is: [batch or 1, length, slots]. */
static wire bucket_places(lowering *l, const graph_node *subject) {
    circuit *c = l->out;
    int64_t reach = (int64_t)subject->attend.reach;
    wire place = APPLY(c, "Add", distances(c, &l->sides[subject->tokens]), integer(c, reach));
    place = APPLY(c, "Max", place, integer(c, 0));
    return APPLY(c, "Min", place, integer(c, 2 * reach));
}

static wire bucket_list(circuit *c, const attention *options) {
    return circuit_constant(c, ELEMENT_INT32, SHAPE(SIZED(2 * options->reach + 1)),
                            options->buckets);
}

/* [batch or 1, heads, length, slots] */
static wire relative_bias(lowering *l, const graph_node *subject) {
    circuit *c = l->out;
    wire place = bucket_places(l, subject);
    wire buckets = bucket_list(c, &subject->attend);
    wire table = use_weight(l, subject->weights[0], FORM_MATRIX, ELEMENT_FLOAT);
    return TRANSPOSE(c, gather(c, gather(c, table, buckets, 0), place, 0), 0, 3, 1, 2);
}

/* What disentangled attention adds to scaled scores: [batch, heads, length, length]. */
static wire position_products(lowering *l, const graph_node *subject, size_t heads) {
    circuit *c = l->out;
    const token_grid *tokens = &l->sides[SIDE_SOURCE];
    size_t count = l->model->nodes.items[subject->inputs[3]].width / heads;
    wire place = bucket_places(l, subject);
    wire buckets = gather(c, bucket_list(c, &subject->attend), place, 0);
    buckets =
        expand(c, buckets, SHAPE(tokens->batch, SIZED(heads), tokens->length, tokens->length));
    operation pick = {.name = "GatherElements",
                      .inputs = {split_heads(l, subject->inputs[3], count, ELEMENT_FLOAT), buckets},
                      .attributes = {{.name = "axis", .integer = 3}}};
    wire by_query = circuit_apply(c, pick);
    pick.inputs[0] =
        TRANSPOSE(c, split_heads(l, subject->inputs[4], count, ELEMENT_FLOAT), 0, 1, 3, 2);
    pick.attributes[0].integer = 2;
    wire sum = APPLY(c, "Add", by_query, circuit_apply(c, pick));
    return APPLY(c, "Mul", sum, real(c, sum, subject->attend.scale));
}

static wire shares_of(lowering *l, wire scores, wire bias) {
    circuit *c = l->out;
    scores = APPLY(c, "Add", cast(c, scores, ELEMENT_FLOAT), bias);
    return cast(c, APPLY(c, "Softmax", scores), l->math);
}

/* shares_of for scores of [batch, heads, length, slots], with a sink for each head. */
static wire shares_beside_sinks(lowering *l, wire scores, wire bias, weight_id id) {
    circuit *c = l->out;
    wire sinks =
        reshape(c, use_weight(l, id, FORM_VECTOR, ELEMENT_FLOAT), SHAPE(REST, SIZED(1), SIZED(1)));
    scores = APPLY(c, "Add", cast(c, scores, ELEMENT_FLOAT), bias);
    wire peaks = APPLY(c, "Max", reduce(c, "ReduceMax", scores), sinks);
    wire weights = APPLY(c, "Exp", APPLY(c, "Sub", scores, peaks));
    wire totals = reduce(c, "ReduceSum", weights);
    totals = APPLY(c, "Add", totals, APPLY(c, "Exp", APPLY(c, "Sub", sinks, peaks)));
    return cast(c, APPLY(c, "Div", weights, totals), l->math);
}

static wire capped(circuit *c, wire scores, float cap) {
    scores = cast(c, scores, ELEMENT_FLOAT);
    scores = APPLY(c, "Tanh", APPLY(c, "Div", scores, real(c, scores, cap)));
    return APPLY(c, "Mul", scores, real(c, scores, cap));
}

/* The heads that share a key head are stacked as further rows of queries, so that keys and values
 * are never repeated. */
wire lower_attention(lowering *l, value_id x) {
    circuit *c = l->out;
    const graph_node *subject = &l->model->nodes.items[x];
    const graph_node *key_node = &l->model->nodes.items[subject->inputs[1]];
    const attention *options = &subject->attend;
    const token_grid *tokens = &l->sides[subject->tokens], *keys = &l->sides[key_node->tokens];
    size_t heads = subject->width / options->value_size;
    size_t key_heads = key_node->width / options->head_size;
    bool grouped = heads != key_heads;
    extent batch = tokens->batch, head_size = SIZED(options->head_size);
    element scoring = is_sharp(subject) ? ELEMENT_FLOAT : l->math;
    value_id holder = cache_holder(l->model, x);
    if (holder == x) update_state(l, x, key_heads, scoring);
    const wire *kept = l->states[holder].parts;

    wire queries = split_heads(l, subject->inputs[0], options->head_size, scoring);
    if (options->scale != 1) queries = APPLY(c, "Mul", queries, real(c, queries, options->scale));
    if (grouped) queries = reshape(c, queries, SHAPE(batch, SIZED(key_heads), REST, head_size));
    wire scores = APPLY(c, "MatMul", queries, TRANSPOSE(c, cast(c, kept[0], scoring), 0, 1, 3, 2));
    if (grouped) scores = reshape(c, scores, SHAPE(batch, SIZED(heads), REST, keys->slots));
    if (options->softcap > 0) scores = capped(c, scores, options->softcap);

    wire bias = unsqueeze(c, mask(c, keys, options->mask), 1);
    if (subject->weights[0]) bias = APPLY(c, "Add", bias, relative_bias(l, subject));
    if (subject->inputs[3]) bias = APPLY(c, "Add", bias, position_products(l, subject, heads));
    wire shares = subject->weights[1] ? shares_beside_sinks(l, scores, bias, subject->weights[1])
                                      : shares_of(l, scores, bias);

    if (grouped) shares = reshape(c, shares, SHAPE(batch, SIZED(key_heads), REST, keys->slots));
    wire result = APPLY(c, "MatMul", shares, kept[1]);
    if (grouped)
        result = reshape(c, result, SHAPE(batch, SIZED(heads), REST, SIZED(options->value_size)));
    if (tokens->length.size != 1) result = TRANSPOSE(c, result, 0, 2, 1, 3);
    return reshape(c, result, SHAPE(REST, SIZED(subject->width)));
}

wire lower_additive_attention(lowering *l, const graph_node *subject) {
    circuit *c = l->out;
    const token_grid *tokens = &l->sides[subject->tokens], *source = &l->sides[SIDE_SOURCE];
    wire inputs[3];
    for (size_t i = 0; i < 3; i++) inputs[i] = cast(c, l->values[subject->inputs[i]], l->math);
    wire queries = reshape(c, inputs[0], SHAPE(tokens->batch, tokens->length, SIZED(1), REST));
    wire keys = reshape(c, inputs[1], SHAPE(source->batch, SIZED(1), source->length, REST));
    wire values = reshape(c, inputs[2], SHAPE(source->batch, source->length, REST));
    wire direction = unsqueeze(c, use_weight(l, subject->weights[0], FORM_VECTOR, l->math), 1);
    wire scores = APPLY(c, "MatMul", APPLY(c, "Tanh", APPLY(c, "Add", queries, keys)), direction);
    scores = reshape(c, scores, SHAPE(tokens->batch, tokens->length, REST));
    wire result =
        APPLY(c, "MatMul", shares_of(l, scores, mask(c, source, (attention_mask){0})), values);
    return reshape(c, result, SHAPE(REST, SIZED(subject->width)));
}
