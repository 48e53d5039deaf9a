/* Changes to a whole graph, which serve every architecture alike. */
#include "graph/graph.h"

/* New ids by old. Until they are given, an entry is 1 for what stays. */
typedef struct renumbering {
    uint32_t *nodes, *weights, *states;
} renumbering;

static void mark_kept(const graph *model, renumbering to) {
    const graph_node *nodes = model->nodes.items;
    for (head_kind head = 0; head < HEAD_KINDS; head++) to.nodes[model->heads[head].value] = 1;
    for (size_t i = model->nodes.count - 1; i > 0; i--) {
        if (!to.nodes[i]) continue;
        for (size_t k = 0; k < NODE_INPUTS; k++) to.nodes[nodes[i].inputs[k]] = 1;
        for (size_t k = 0; k < NODE_WEIGHTS; k++) to.weights[nodes[i].weights[k]] = 1;
        to.states[nodes[i].state] = 1;
    }
}

/* Closes up the items that stay, after the blank one, and returns their count. */
static size_t close_up(void *items, size_t count, size_t size, uint32_t *ids) {
    uint32_t next = 1;
    ids[0] = 0;
    for (size_t i = 1; i < count; i++) {
        if (!ids[i]) continue;
        ids[i] = next++;
        memmove((char *)items + ids[i] * size, (char *)items + i * size, size);
    }
    return next;
}

#define CLOSE_UP(array, ids) \
    ((array).count = close_up((array).items, (array).count, sizeof *(array).items, ids))

lq_status graph_keep_heads(graph *model, unsigned heads, lq_error *error) {
    uint32_t *ids =
        calloc(model->nodes.count + model->weights.count + model->states.count, sizeof *ids);
    if (!ids) return fail_memory(error);
    renumbering to = {.nodes = ids, .weights = ids + model->nodes.count};
    to.states = to.weights + model->weights.count;
    for (head_kind head = 0; head < HEAD_KINDS; head++)
        if (!(heads >> head & 1)) model->heads[head] = (graph_head){0};
    mark_kept(model, to);
    CLOSE_UP(model->nodes, to.nodes);
    CLOSE_UP(model->weights, to.weights);
    CLOSE_UP(model->states, to.states);
    for (size_t i = 1; i < model->nodes.count; i++) {
        graph_node *moved = &model->nodes.items[i];
        for (size_t k = 0; k < NODE_INPUTS; k++) moved->inputs[k] = to.nodes[moved->inputs[k]];
        for (size_t k = 0; k < NODE_WEIGHTS; k++) moved->weights[k] = to.weights[moved->weights[k]];
        moved->state = to.states[moved->state];
    }
    for (head_kind head = 0; head < HEAD_KINDS; head++)
        model->heads[head].value = to.nodes[model->heads[head].value];
    free(ids);
    return LQ_OK;
}

lq_status graph_drop_caches(graph *model, lq_error *error) {
    bool has_encoder = graph_has(model, HEAD_CROSS_CACHE);
    for (size_t i = 1; i < model->nodes.count; i++) {
        graph_node *subject = &model->nodes.items[i];
        if (subject->tokens == SIDE_SOURCE) continue;
        subject->tokens = SIDE_SOURCE;
        for (size_t k = 0; k < NODE_INPUTS; k++)
            subject->inputs[k] = graph_uncached(model, subject->inputs[k]);
        if (has_encoder && subject->kind == OP_EMBED && subject->index == INPUT_IDS)
            subject->index = INPUT_SHIFTED_IDS;
    }
    graph_head *heads = model->heads;
    if (heads[HEAD_TARGET_HIDDEN].value) heads[HEAD_HIDDEN] = heads[HEAD_TARGET_HIDDEN];
    if (heads[HEAD_TARGET_CLASSES].value) heads[HEAD_CLASSES] = heads[HEAD_TARGET_CLASSES];
    return graph_keep_heads(model, ~(unsigned)TARGET_HEADS, error);
}

/* Every layer begins with an op on its input. */
lq_status graph_layer_input(const graph *model, head_kind head, size_t layer, value_id *found,
                            lq_error *error) {
    bool *needed = calloc(model->nodes.count, sizeof *needed);
    if (!needed) return fail_memory(error);
    graph_mark_needed(model, head, needed);
    *found = 0;
    for (size_t i = 1; i < model->nodes.count && !*found; i++)
        if (needed[i] && model->nodes.items[i].layer == layer + 1)
            *found = model->nodes.items[i].inputs[0];
    free(needed);
    return LQ_OK;
}
