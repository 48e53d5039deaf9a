#include "models/common/experts.h"

#include <stdio.h>

mixture mixture_read(builder *b, mixture_defaults defaults, size_t inner) {
    bool aliased = defaults.count_alias && config_has(b, defaults.count_alias);
    const char *count_key = aliased ? defaults.count_alias : defaults.count_key;
    const char *chosen_key = defaults.chosen_key ? defaults.chosen_key : "num_experts_per_tok";
    size_t count = config_size(b, count_key, defaults.count),
           chosen = config_size(b, chosen_key, defaults.chosen);
    if (count > MOST_EXPERTS)
        config_refuse(b, "%s is past the limit of %d", count_key, MOST_EXPERTS);
    if (chosen > count)
        config_refuse(b, "%s (%zu) is above %s (%zu)", chosen_key, chosen, count_key, count);
    return (mixture){
        .count = count, .inner = inner, .rule = {.chosen = chosen, .normalized = true, .scale = 1}};
}

mixture sigmoid_mixture_read(builder *b, sigmoid_defaults defaults) {
    mixture_defaults keys = {.count_key = "n_routed_experts",
                             .count_alias = "num_local_experts",
                             .count = defaults.count,
                             .chosen = defaults.chosen};
    mixture experts =
        mixture_read(b, keys, config_size(b, "moe_intermediate_size", defaults.inner));
    routing *rule = &experts.rule;
    config_only_text(b, "scoring_func", "sigmoid");
    config_only_text(b, "topk_method", "noaux_tc");
    rule->sigmoid = true;
    rule->normalized = config_flag(b, "norm_topk_prob", true);
    rule->scale = (float)config_number(b, "routed_scaling_factor", defaults.scale);
    size_t groups = config_size(b, "n_group", defaults.groups);
    size_t kept = config_size(b, "topk_group", defaults.kept_groups);
    size_t size = config_share(b, experts.count, "n_routed_experts", groups, "n_group");
    if (kept == groups) return experts;
    if (kept > groups || size < 2 || kept * size < rule->chosen)
        config_refuse(b,
                      "topk_group (%zu) of n_group (%zu) groups of %zu experts can't give "
                      "num_experts_per_tok (%zu)",
                      kept, groups, size, rule->chosen);
    rule->groups = groups;
    rule->kept_groups = kept;
    return experts;
}

value_id choose_experts(builder *b, const mixture *experts, value_id x, const char *name) {
    value_id logits = dense(b, x, name, experts->count, false);
    weight bias = experts->rule.sigmoid
                      ? tensor_vector(b, name, "e_score_correction_bias", experts->count)
                      : NO_WEIGHT;
    return op_route(b, logits, experts->rule, bias, NO_WEIGHT);
}

static weight separate_matrices(builder *b, size_t count, const char *name, size_t rows,
                                size_t columns) {
    weight *members = builder_alloc(b, count, sizeof *members);
    FOR_EACH_INDEX(b, i, count) {
        char module[MAX_TENSOR_NAME];
        snprintf(module, sizeof module, "experts.%zu.%s", i, name);
        members[i] = tensor_matrix(b, module, "weight", rows, columns);
        if (b->status == LQ_OK && members[i].type != members[0].type)
            b->status = fail(b->error, LQ_ERROR_UNSUPPORTED,
                             "%s: tensor %s is of type %s, but the first expert's is %s",
                             b->spec->source.path, members[i].name, dtype_name(members[i].type),
                             dtype_name(members[0].type));
    }
    return b->status == LQ_OK ? weight_of_members(members, count) : NO_WEIGHT;
}

/* Random weights are quickest to make as one tensor. */
static bool is_fused(builder *b, const char *name) {
    char whole[MAX_TENSOR_NAME];
    snprintf(whole, sizeof whole, "experts.%s", name);
    return !b->spec->source.weights || tensor_peek(b, whole);
}

weight expert_stack(builder *b, const mixture *experts, const char *name, size_t rows,
                    size_t columns) {
    if (is_fused(b, name)) return tensor_stack(b, "experts", name, experts->count, rows, columns);
    return separate_matrices(b, experts->count, name, rows, columns);
}

static bool has_shape(builder *b, const char *name, size_t rows, size_t columns) {
    const tensor *found = tensor_peek(b, name);
    return found && found->rank == 3 && found->shape[1] == rows && found->shape[2] == columns;
}

expert_weights split_experts(weight gate_and_up, weight down) {
    size_t inner = gate_and_up.rows / 2;
    return (expert_weights){.gate = weight_rows(gate_and_up, 0, inner),
                            .up = weight_rows(gate_and_up, inner, inner),
                            .down = down};
}

expert_weights read_experts(builder *b, const decoder *model, const mixture *experts,
                            expert_names names) {
    size_t count = experts->count, inner = experts->inner, width = model->width;
    if (!is_fused(b, "gate_up_proj")) {
        expert_weights found = {.gate = separate_matrices(b, count, names.gate, inner, width)};
        found.up = separate_matrices(b, count, names.up, inner, width);
        found.down = separate_matrices(b, count, names.down, width, inner);
        return found;
    }
    // One of the two may be square, but never both.
    if (has_shape(b, "experts.gate_up_proj", width, 2 * inner) &&
        has_shape(b, "experts.down_proj", inner, width)) {
        weight both = weight_transposed(expert_stack(b, experts, "gate_up_proj", width, 2 * inner));
        return split_experts(
            both, weight_transposed(expert_stack(b, experts, "down_proj", inner, width)));
    }
    weight both = expert_stack(b, experts, "gate_up_proj", 2 * inner, width);
    return split_experts(both, tensor_stack(b, "experts", "down_proj", count, width, inner));
}

value_id gated_experts(builder *b, const decoder *model, value_id x, value_id route,
                       expert_weights weights) {
    value_id gate = op_grouped_linear(b, x, route, weights.gate, NO_WEIGHT);
    x = gated(b, model, gate, op_grouped_linear(b, x, route, weights.up, NO_WEIGHT));
    return op_weighted_sum(b, op_grouped_linear(b, x, route, weights.down, NO_WEIGHT), route);
}

value_id routed_feed_forward(builder *b, const decoder *model, const mixture *experts, value_id x) {
    value_id route = choose_experts(b, experts, x, "gate");
    return gated_experts(b, model, x, route, read_experts(b, model, experts, USUAL_EXPERT_NAMES));
}

bool is_sparse_layer(builder *b, size_t layer) {
    return !config_lists(b, "mlp_only_layers", layer) &&
           (layer + 1) % config_size(b, "decoder_sparse_step", 1) == 0;
}
