#include "backends/common/matrices.h"

static void set_role(const graph *network, value_id x, matrix_role role, matrix_role *roles) {
    const graph_node *subject = &network->nodes.items[x];
    if (op_traits_of(subject->kind)->multiplies) roles[subject->weights[0]] = role;
}

static value_id before_activation(const graph_node *nodes, value_id x) {
    while (nodes[x].kind == OP_ACTIVATE || nodes[x].kind == OP_CLAMP) x = nodes[x].inputs[0];
    return x;
}

static void keep_if_quantized(const graph *network, matrix_role *roles) {
    bool quantized = false;
    for (weight_id id = 1; id < network->weights.count; id++)
        quantized |= roles[id] != MATRIX_NONE && weight_is_quantized(&network->weights.items[id]);
    for (weight_id id = 1; quantized && id < network->weights.count; id++)
        if (roles[id] != MATRIX_NONE && roles[id] != MATRIX_EXACT) roles[id] = MATRIX_PUBLISHED;
}

/* What a key or value was before it was normalized, turned and stored. */
static value_id projection_of(const graph_node *nodes, value_id x) {
    while (nodes[x].kind == OP_CACHE || nodes[x].kind == OP_ROTATE || nodes[x].kind == OP_NORM)
        x = nodes[x].inputs[0];
    return x;
}

/* The last matrix of a feed-forward block, in the first or last sixteenth of the layers. */
static bool ends_outer_layer(const graph *network, value_id x, size_t layers) {
    const graph_node *subject = &network->nodes.items[x];
    size_t outer = layers / 16;
    return network->nodes.items[subject->inputs[0]].width > 2 * subject->width && subject->layer &&
           (subject->layer <= outer || subject->layer > layers - outer);
}

static void mark_high_precision(const graph *network, matrix_role *roles) {
    const graph_node *nodes = network->nodes.items;
    size_t layers = 0;
    bool has_experts = false;
    for (value_id i = 1; i < network->nodes.count; i++) {
        layers = max_size(layers, nodes[i].layer);
        has_experts |= nodes[i].kind == OP_ROUTE;
    }
    set_role(network, graph_logits_layer(network), MATRIX_HIGH_PRECISION, roles);
    set_role(network, network->heads[HEAD_WORDS].value, MATRIX_HIGH_PRECISION, roles);
    for (value_id i = 1; i < network->nodes.count; i++) {
        const value_id *inputs = nodes[i].inputs;
        if (nodes[i].kind == OP_LINEAR && (has_experts || ends_outer_layer(network, i, layers)))
            set_role(network, i, MATRIX_HIGH_PRECISION, roles);
        if (nodes[i].kind != OP_ATTEND || nodes[inputs[2]].width >= nodes[i].width) continue;
        set_role(network, projection_of(nodes, inputs[1]), MATRIX_HIGH_PRECISION, roles);
        set_role(network, projection_of(nodes, inputs[2]), MATRIX_HIGH_PRECISION, roles);
    }
}

void matrix_roles(const graph *network, matrix_role *roles) {
    const graph_node *nodes = network->nodes.items;
    for (weight_id id = 0; id < network->weights.count; id++) roles[id] = MATRIX_NONE;
    for (value_id i = 1; i < network->nodes.count; i++)
        set_role(network, i, MATRIX_ORDINARY, roles);
    mark_high_precision(network, roles);
    set_role(network, network->heads[HEAD_TARGET_CLASSES].value, MATRIX_EXACT, roles);
    for (value_id i = 1; i < network->nodes.count; i++) {
        const value_id *inputs = nodes[i].inputs;
        if (nodes[i].kind == OP_ROUTE) set_role(network, inputs[0], MATRIX_EXACT, roles);
        for (size_t k = 3; nodes[i].kind == OP_ATTEND_LINEAR && k < NODE_INPUTS; k++)
            set_role(network, before_activation(nodes, inputs[k]), MATRIX_EXACT, roles);
    }
    keep_if_quantized(network, roles);
}

static head_kind main_head(const graph *network) {
    static const head_kind heads[] = {HEAD_LOGITS,        HEAD_CLASSES, HEAD_TARGET_CLASSES,
                                      HEAD_TOKEN_CLASSES, HEAD_SPANS,   HEAD_HIDDEN,
                                      HEAD_TARGET_HIDDEN};
    for (size_t i = 0; i < COUNT_OF(heads); i++)
        if (graph_has(network, heads[i])) return heads[i];
    return HEAD_WORDS;
}

lq_status matrix_costs(const graph *network, const size_t *bytes, lq_model_info *info,
                       lq_error *error) {
    bool *needed = calloc(network->nodes.count, sizeof *needed);
    if (!needed) return fail_memory(error);
    graph_mark_needed(network, main_head(network), needed);
    value_id narrow_after = graph_narrowing_point(network, needed);
    info->weight_bytes = info->step_bytes = info->body_flops = info->head_flops = 0;
    for (value_id i = 1; i < network->nodes.count; i++) {
        const graph_node *subject = &network->nodes.items[i];
        if (!needed[i] || !op_traits_of(subject->kind)->multiplies) continue;
        const weight *view = &network->weights.items[subject->weights[0]];
        size_t products = view->stack ? subject->width / view->rows : 1;
        size_t flops = 2 * products * view->rows * view->columns;
        info->step_bytes += bytes[subject->weights[0]] / weight_matrices(view) * products;
        if (i > narrow_after)
            info->head_flops += flops;
        else
            info->body_flops += flops;
    }
    for (weight_id id = 1; id < network->weights.count; id++)
        info->weight_bytes = checked_add(info->weight_bytes, bytes[id]);
    free(needed);
    return LQ_OK;
}
