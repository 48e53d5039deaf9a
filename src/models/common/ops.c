#include "models/common/builder.h"

static const graph_node *node_of(const builder *b, value_id x) {
    return &b->spec->network.nodes.items[x];
}

size_t width_of(const builder *b, value_id x) {
    return max_size(node_of(b, x)->width, 1);
}

bool builder_enter_layer(builder *b, size_t index, size_t count) {
    bool inside = index < count && b->status == LQ_OK;
    b->layer = inside ? (uint32_t)index + 1 : 0;
    return inside;
}

/* The scope, without its last dot. */
static const char *module_name(builder *b) {
    size_t length = strlen(b->scope);
    char *name = builder_alloc(b, length + 1, 1);
    if (name && length) memcpy(name, b->scope, length - 1);
    return name;
}

static value_id add_node(builder *b, graph_node added, weight first, weight second) {
    graph *network = &b->spec->network;
    if (network->nodes.count >= MAX_GRAPH_NODES)
        config_refuse(b, "the model has too many layers: the limit is %d ops", MAX_GRAPH_NODES);
    added.layer = b->layer;
    if (!first.name) added.name = module_name(b);
    value_id id = 0;
    if (b->status == LQ_OK)
        b->status = graph_add_node(network, added, (weight[]){first, second}, &id, b->error);
    return id;
}

static state_id add_state(builder *b, graph_state added) {
    state_id id = 0;
    if (b->status == LQ_OK) b->status = graph_add_state(&b->spec->network, added, &id, b->error);
    return id;
}

static state_id add_recurrent_state(builder *b, size_t width) {
    if (width > MAX_RECURRENT_WIDTH)
        config_refuse(b, "a layer's running state would be too large: the limit is %d numbers",
                      MAX_RECURRENT_WIDTH);
    return add_state(
        b, (graph_state){
               .kind = STATE_RECURRENT, .side = SIDE_TARGET, .width = width, .head_size = width});
}

static value_id add_plain_node(builder *b, graph_node added) {
    return add_node(b, added, NO_WEIGHT, NO_WEIGHT);
}

value_id op_embed(builder *b, token_side tokens, token_input index, weight table) {
    return add_node(
        b, (graph_node){.kind = OP_EMBED, .tokens = tokens, .width = table.columns, .index = index},
        table, NO_WEIGHT);
}

value_id op_linear(builder *b, value_id x, weight matrix, weight bias) {
    return add_node(b, (graph_node){.kind = OP_LINEAR, .width = matrix.rows, .inputs = {x}}, matrix,
                    bias);
}

value_id op_norm(builder *b, value_id x, weight gain, weight bias, bool centered, double epsilon) {
    return add_node(b,
                    (graph_node){.kind = OP_NORM,
                                 .inputs = {x},
                                 .norm = {.epsilon = (float)epsilon, .centered = centered}},
                    gain, bias);
}

value_id op_group_norm(builder *b, value_id x, weight gain, size_t groups, double epsilon) {
    graph_node added = {
        .kind = OP_NORM,
        .inputs = {x},
        .norm = {.epsilon = (float)epsilon, .group = groups > 1 ? width_of(b, x) / groups : 0}};
    return add_node(b, added, gain, NO_WEIGHT);
}

value_id op_activate(builder *b, value_id x, activation kind) {
    if (kind == ACTIVATION_NONE) return x;
    return add_plain_node(b, (graph_node){.kind = OP_ACTIVATE, .inputs = {x}, .activate = kind});
}

value_id op_add(builder *b, value_id x, value_id y) {
    return add_plain_node(b, (graph_node){.kind = OP_ADD, .inputs = {x, y}});
}

value_id op_multiply(builder *b, value_id x, value_id y) {
    return add_plain_node(b, (graph_node){.kind = OP_MULTIPLY, .inputs = {x, y}});
}

value_id op_affine(builder *b, value_id x, float scale, float offset) {
    return add_plain_node(b, (graph_node){.kind = OP_AFFINE,
                                          .inputs = {x},
                                          .affine = {.scale = scale, .offset = offset}});
}

value_id op_scale(builder *b, value_id x, double factor) {
    return factor == 1 ? x : op_affine(b, x, (float)factor, 0);
}

value_id op_clamp(builder *b, value_id x, float lowest, float highest) {
    return add_plain_node(b, (graph_node){.kind = OP_CLAMP,
                                          .inputs = {x},
                                          .clamp = {.lowest = lowest, .highest = highest}});
}

value_id op_slice(builder *b, value_id x, size_t first, size_t count) {
    return add_plain_node(
        b, (graph_node){.kind = OP_SLICE, .width = count, .inputs = {x}, .first_channel = first});
}

value_id op_concat_heads(builder *b, value_id x, value_id y, size_t heads) {
    return add_plain_node(b, (graph_node){.kind = OP_CONCAT,
                                          .width = width_of(b, x) + width_of(b, y),
                                          .inputs = {x, y},
                                          .heads = heads});
}

value_id op_concat(builder *b, value_id x, value_id y) {
    return op_concat_heads(b, x, y, 0);
}

value_id op_rotate(builder *b, value_id x, rotary_id rope, size_t head_size, size_t first_channel) {
    if (!b->spec->network.rotaries.items[rope].width) return x;
    graph_node added = {
        .kind = OP_ROTATE,
        .inputs = {x},
        .rotate = {.rotary = rope, .head_size = head_size, .first_channel = first_channel}};
    return add_plain_node(b, added);
}

value_id op_cache(builder *b, value_id x, state_content content, size_t head_size, size_t window) {
    state_id state = add_state(b, (graph_state){.kind = STATE_PAGED,
                                                .content = content,
                                                .side = node_of(b, x)->tokens,
                                                .width = width_of(b, x),
                                                .head_size = head_size,
                                                .window = window});
    return add_plain_node(b, (graph_node){.kind = OP_CACHE, .inputs = {x}, .state = state});
}

value_id op_attend(builder *b, value_id queries, value_id keys, value_id values, attention options,
                   weight bias, weight sinks) {
    if (width_of(b, queries) % width_of(b, keys))
        config_refuse(
            b, "the number of attention heads is not a multiple of the number of key/value heads");
    if (b->status != LQ_OK) return 0;
    graph_node added = {.kind = OP_ATTEND,
                        .width = width_of(b, queries) / options.head_size * options.value_size,
                        .inputs = {queries, keys, values},
                        .attend = options};
    return add_node(b, added, bias, sinks);
}

value_id op_attend_additive(builder *b, value_id queries, value_id keys, value_id values,
                            weight direction) {
    graph_node added = {.kind = OP_ATTEND_ADDITIVE,
                        .width = width_of(b, values),
                        .inputs = {queries, keys, values}};
    return add_node(b, added, direction, NO_WEIGHT);
}

value_id op_lstm(builder *b, value_id gates, weight recurrent, weight bias, bool reverse) {
    graph_node added = {
        .kind = OP_LSTM, .width = recurrent.columns, .inputs = {gates}, .reverse = reverse};
    if (node_of(b, gates)->tokens == SIDE_TARGET)
        added.state = add_recurrent_state(b, 2 * added.width);
    return add_node(b, added, recurrent, bias);
}

value_id op_route(builder *b, value_id logits, routing options, weight bias, weight factors) {
    graph_node added = {
        .kind = OP_ROUTE, .width = 2 * options.chosen, .inputs = {logits}, .route = options};
    return add_node(b, added, bias, factors);
}

value_id op_grouped_linear(builder *b, value_id x, value_id route, weight matrices, weight biases) {
    size_t products = route ? node_of(b, route)->route.chosen : matrices.stack;
    graph_node added = {
        .kind = OP_GROUPED_LINEAR, .width = products * matrices.rows, .inputs = {x, route}};
    return add_node(b, added, matrices, biases);
}

value_id op_weighted_sum(builder *b, value_id parts, value_id route) {
    if (b->status != LQ_OK) return 0;
    size_t width = width_of(b, parts) / node_of(b, route)->route.chosen;
    return add_plain_node(
        b, (graph_node){.kind = OP_WEIGHTED_SUM, .width = width, .inputs = {parts, route}});
}

value_id op_convolve(builder *b, value_id x, weight taps, weight bias, activation kind) {
    state_id state = add_recurrent_state(b, (taps.rows - 1) * taps.columns);
    return add_node(
        b, (graph_node){.kind = OP_CONVOLVE, .inputs = {x}, .state = state, .activate = kind}, taps,
        bias);
}

value_id op_attend_linearly(builder *b, projections in, value_id steps, value_id rates,
                            linear_attention options, weight log_decays, weight skips) {
    graph_node added = {.kind = OP_ATTEND_LINEAR,
                        .width = width_of(b, in.values),
                        .inputs = {in.queries, in.keys, in.values, steps, rates},
                        .attend_linear = options};
    added.state = add_recurrent_state(b, checked_multiply(options.key_size, added.width));
    return add_node(b, added, log_decays, skips);
}

value_id op_attend_disentangled(builder *b, projections in, attention options, value_id by_query,
                                value_id by_key) {
    return add_plain_node(b,
                          (graph_node){.kind = OP_ATTEND,
                                       .inputs = {in.queries, in.keys, in.values, by_query, by_key},
                                       .attend = options});
}
