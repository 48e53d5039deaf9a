#include "graph/graph.h"

#include "graph/changes.h"

lq_status graph_start(graph *model, lq_error *error) {
    bool fits = array_push(&model->nodes, (graph_node){.name = ""}) &&
                array_push(&model->weights, (weight){0}) &&
                array_push(&model->states, (graph_state){0}) &&
                array_push(&model->rotaries, (rotary){0});
    return fits ? LQ_OK : fail_memory(error);
}

static lq_status add_weight(graph *model, const weight *view, weight_id *id, lq_error *error) {
    *id = 0;
    if (!view->data) return LQ_OK;
    for (*id = 1; *id < model->weights.count; ++*id)
        if (weight_same(&model->weights.items[*id], view)) return LQ_OK;
    return array_push(&model->weights, *view) ? LQ_OK : fail_memory(error);
}

lq_status graph_add_node(graph *model, graph_node added, const weight weights[NODE_WEIGHTS],
                         value_id *id, lq_error *error) {
    const graph_node *first = &model->nodes.items[added.inputs[0]];
    if (added.inputs[0]) added.tokens = first->tokens;
    if (!added.width) added.width = first->width;
    if (weights[0].name) added.name = weights[0].name;
    if (!added.name) added.name = "";
    for (size_t i = 0; i < NODE_WEIGHTS; i++)
        TRY(add_weight(model, &weights[i], &added.weights[i], error));
    if (!array_push(&model->nodes, added)) return fail_memory(error);
    *id = (value_id)model->nodes.count - 1;
    return LQ_OK;
}

lq_status graph_apply_changes(graph *model, const change_list *changes, lq_error *error) {
    for (size_t i = 0; i < changes->count; i++) {
        const node_change *change = &changes->items[i];
        weight_id *ids = model->nodes.items[change->node].weights;
        for (size_t k = 0; k < NODE_WEIGHTS; k++)
            if (change->weights[k].data)
                TRY(add_weight(model, &change->weights[k], &ids[k], error));
    }
    return graph_keep_heads(model, ~0U, error);
}

lq_status graph_add_state(graph *model, graph_state added, state_id *id, lq_error *error) {
    if (!array_push(&model->states, added)) return fail_memory(error);
    *id = (state_id)model->states.count - 1;
    return LQ_OK;
}

lq_status graph_add_rotary(graph *model, const rotary *added, rotary_id *id, lq_error *error) {
    if (!array_push(&model->rotaries, *added)) return fail_memory(error);
    *id = (rotary_id)model->rotaries.count - 1;
    return LQ_OK;
}

void graph_free(graph *model) {
    arena_free(&model->memory);
    array_free(&model->nodes);
    array_free(&model->weights);
    array_free(&model->states);
    array_free(&model->rotaries);
}

value_id graph_find(const graph *model, op_kind kind, token_side tokens) {
    for (value_id i = 1; i < model->nodes.count; i++)
        if (model->nodes.items[i].kind == kind && model->nodes.items[i].tokens == tokens) return i;
    return 0;
}

static size_t rank_of_row(head_rows rows, int32_t id, size_t place) {
    switch (rows.rule) {
    case ROWS_FIRST_MARKED: return id == rows.mark;
    case ROWS_LAST_MARKED: return id == rows.mark ? place : 0;
    case ROWS_LAST_UNMARKED: return id == rows.mark ? 0 : place;
    case ROWS_HIGHEST_ID: return (size_t)id;
    default: return 0;
    }
}

size_t the_one_row(head_rows rows, const int32_t *ids, size_t count) {
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        if (rank_of_row(rows, ids[i], i) > rank_of_row(rows, ids[best], best)) best = i;
    return best;
}

bool graph_has(const graph *model, head_kind head) {
    if (head == HEAD_CROSS_CACHE) return graph_find(model, OP_CACHE, SIDE_SOURCE) != 0;
    return model->heads[head].value != 0;
}

unsigned graph_heads(const graph *model) {
    unsigned heads = 0;
    for (head_kind head = 0; head < HEAD_KINDS; head++)
        if (graph_has(model, head)) heads |= 1U << head;
    return heads;
}

bool graph_is_recurrent(const graph *model) {
    for (state_id id = 1; id < model->states.count; id++)
        if (model->states.items[id].kind == STATE_RECURRENT) return true;
    return false;
}

value_id graph_logits_layer(const graph *model) {
    const graph_node *nodes = model->nodes.items;
    value_id x = model->heads[HEAD_LOGITS].value;
    while (nodes[x].kind == OP_AFFINE || nodes[x].kind == OP_ACTIVATE) x = nodes[x].inputs[0];
    return nodes[x].kind == OP_LINEAR ? x : 0;
}

size_t graph_norm_size(const graph *model, const graph_node *norm) {
    const weight *gain = &model->weights.items[norm->weights[0]];
    return norm->norm.group ? norm->norm.group : gain->rows * gain->columns;
}

value_id graph_uncached(const graph *model, value_id x) {
    const graph_node *subject = &model->nodes.items[x];
    return subject->kind == OP_CACHE ? subject->inputs[0] : x;
}

void graph_mark_needed(const graph *model, head_kind head, bool *needed) {
    const graph_node *nodes = model->nodes.items;
    memset(needed, 0, model->nodes.count * sizeof *needed);
    needed[model->heads[head].value] = true;
    for (size_t i = model->nodes.count - 1; i > 0; i--) {
        if (nodes[i].kind == OP_CACHE && nodes[i].tokens == SIDE_SOURCE)
            needed[i] = head == HEAD_CROSS_CACHE;
        if (!needed[i]) continue;
        for (size_t k = 0; k < NODE_INPUTS; k++) needed[nodes[i].inputs[k]] = true;
    }
    needed[0] = false;
}

value_id graph_narrowing_point(const graph *model, const bool *needed) {
    for (value_id i = (value_id)model->nodes.count - 1; i > 0; i--) {
        const op_traits *op = op_traits_of(model->nodes.items[i].kind);
        if (needed[i] && (op->mixes_rows || op->reads_tokens)) return i;
    }
    return 0;
}

/* No rotary's regime falls as a row grows, so the sums are equal only if every term is. */
size_t graph_regime(const graph *model, size_t live_length) {
    size_t sum = 0;
    for (rotary_id i = 1; i < model->rotaries.count; i++)
        sum = checked_add(sum, rotary_regime(&model->rotaries.items[i], live_length));
    return sum;
}

bool graph_restarts(const graph *model, size_t from, size_t to) {
    for (rotary_id i = 1; i < model->rotaries.count; i++) {
        const rotary *rope = &model->rotaries.items[i];
        if (rope->restarts && rotary_regime(rope, from) != rotary_regime(rope, to)) return true;
    }
    return false;
}

rotary_id graph_varying_rotary(const graph *model, rotary_id after) {
    for (rotary_id i = after + 1; i < model->rotaries.count; i++)
        if (rotary_regime(&model->rotaries.items[i], SIZE_MAX)) return i;
    return 0;
}
