#include "models/adapters/pairs.h"

#include "models/common/builder.h"

lq_status pair_find_tensor(const tensor_index *index, const lora_pair *pair, const char *key,
                           base_tensor *found, lq_error *error) {
    *found = tensor_index_find(index, key);
    if (found->name || strcmp(key, HEAD_KEY) == 0 || is_of_other_tower(key)) return LQ_OK;
    // A pooler is made anew for an embedding model that was saved without one, and never used.
    if (strcmp(key, "pooler.dense.weight") == 0) return LQ_OK;
    return fail(error, LQ_ERROR_UNSUPPORTED,
                "%s: the %s model has no module %s: is the adapter for another model?",
                pair->a->file, index->spec->traits.architecture, pair->module);
}

static bool is_of(const weight *view, const char *name) {
    for (size_t i = 0; view->members && i < view->stack; i++)
        if (strcmp(view->members[i].name, name) == 0) return true;
    return view->name && strcmp(view->name, name) == 0;
}

bool pair_can_run(const graph *network, base_tensor target) {
    for (value_id x = 1; target.name && x < network->nodes.count; x++) {
        const graph_node *subject = &network->nodes.items[x];
        if (subject->kind != OP_LINEAR && subject->kind != OP_EMBED &&
            is_of(&network->weights.items[subject->weights[0]], target.name))
            return false;
    }
    return target.use != TENSOR_COMPUTED;
}

lq_status pair_check_shape(const lora_pair *pair, const tensor *target, bool transposed,
                           lq_error *error) {
    size_t inputs = pair->a->shape[1], outputs = pair->b->shape[0];
    if (target->rank != 2)
        return fail(error, LQ_ERROR_UNSUPPORTED, "%s: the model's %s is no linear layer",
                    pair->a->file, pair->module);
    if (target->shape[!transposed] == inputs && target->shape[transposed] == outputs) return LQ_OK;
    return fail(error, LQ_ERROR_FORMAT,
                "%s: %s has %zu inputs and %zu outputs, but the model's has %zu and %zu: is the "
                "adapter for another model?",
                pair->a->file, pair->module, inputs, outputs, target->shape[!transposed],
                target->shape[transposed]);
}

/* NULL if memory ran out. */
static const float *read_factor(const tensor *stored, bool transposed, float scale, arena *memory) {
    weight view = transposed ? weight_transposed(weight_of(stored)) : weight_of(stored);
    float *values = arena_new(memory, float, tensor_elements(stored));
    if (!values) return NULL;
    weight_read(&view, values);
    for (size_t i = 0; i < view.rows * view.columns; i++) values[i] *= scale;
    return values;
}

lq_status pair_merge(const lora_pair *pair, tensor *target, bool transposed, arena *memory,
                     lq_error *error) {
    TRY(pair_check_shape(pair, target, transposed, error));
    low_rank update = {
        .rank = pair->a->shape[0],
        .left = read_factor(transposed ? pair->a : pair->b, transposed, pair->scale, memory),
        .right = read_factor(transposed ? pair->b : pair->a, transposed, 1, memory)};
    return update.left && update.right ? tensor_update(target, memory, update, error)
                                       : fail_memory(error);
}
