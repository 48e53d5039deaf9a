/* gpt-oss, and DeepSeek-V3 with the GLM models that follow it. */
#include "formats/gguf/translation.h"

/* ---- gpt-oss, whose gates and ups alternate, and whose experts are transposed ---- */

static const setting_rule oss_settings[] = {
    {"expert_count", "num_local_experts"},
    {"expert_used_count", "num_experts_per_tok"},
    {"expert_feed_forward_length", "intermediate_size"},
    {0},
};

static void alternate_matrices(translation *t, tensor *view) {
    tensor up = take_part(t, "ffn_up_exps");
    interleave(t, view, &up, (interleaving){view->shape[0] * view->shape[1], {1, 1}},
               view->shape[0]);
    to_transpose(t, view);
}

static void alternate_biases(translation *t, tensor *view) {
    tensor up = take_part(t, "ffn_up_exps");
    size_t experts = max_size(view->shape[0], 1);
    to_vector(t, view);
    to_vector(t, &up);
    interleave(t, view, &up, (interleaving){view->shape[0], {1, 1}}, 0);
    view->shape[1] = view->shape[0] / experts;
    view->shape[0] = experts;
    view->rank = 2;
    tensor_pack(view);
}

static const tensor_rule oss_tensors[] = {
    TENSOR("blk.#.attn_sinks.weight", LAYER "self_attn.sinks"),
    TENSOR("blk.#.ffn_gate_inp", LAYER "mlp.router"),
    REWRITTEN("blk.#.ffn_gate_exps.weight", LAYER "mlp.experts.gate_up_proj", alternate_matrices),
    REWRITTEN("blk.#.ffn_gate_exps.bias", LAYER "mlp.experts.gate_up_proj_bias", alternate_biases),
    REWRITTEN("blk.#.ffn_down_exps.weight", LAYER "mlp.experts.down_proj", to_transpose),
    TENSOR("blk.#.ffn_down_exps.bias", LAYER "mlp.experts.down_proj_bias"),
    {0},
};

static void complete_oss(translation *t) {
    set_windows(t, 2);
    // Older converters do not store it, and the published models do not truncate.
    put(t, &t->rope, "truncate", as_flag(stored_flag(t, "rope.scaling.yarn_truncate", false)));
}

/* ---- Sigmoid routing ---- */

static const setting_rule routing_settings[] = {
    {"leading_dense_block_count", "first_k_dense_replace"},
    {"expert_shared_count", "n_shared_experts"},
    {0},
};

static const tensor_rule routing_tensors[] = {
    TENSOR("blk.#.exp_probs_b.bias", LAYER "mlp.gate.e_score_correction_bias"),
    TENSOR("blk.#.ffn_gate_shexp", LAYER "mlp.shared_experts.gate_proj"),
    TENSOR("blk.#.ffn_up_shexp", LAYER "mlp.shared_experts.up_proj"),
    TENSOR("blk.#.ffn_down_shexp", LAYER "mlp.shared_experts.down_proj"),
    {0},
};

void set_sigmoid_routing(translation *t) {
    enum { SIGMOID = 2 };
    bool has_bias = any_layer_has(t, "blk.#.exp_probs_b.bias");
    if (stored_size(t, "expert_gating_func", has_bias ? SIGMOID : 0) != SIGMOID)
        refuse(t, "%s.expert_gating_func is supported only if it is the sigmoid", t->family);
    size_t groups = stored_size(t, "expert_group_count", 1);
    set(t, "n_routed_experts", as_size(stored_size(t, "expert_count", 0)));
    set(t, "num_experts_per_tok", as_size(stored_size(t, "expert_used_count", 0)));
    set(t, "moe_intermediate_size", as_size(stored_size(t, "expert_feed_forward_length", 0)));
    set(t, "n_group", as_size(groups));
    set(t, "topk_group", as_size(stored_size(t, "expert_group_used_count", groups)));
    set(t, "norm_topk_prob", as_flag(stored_flag(t, "expert_weights_norm", false)));
    set(t, "routed_scaling_factor", as_real(stored_real(t, "expert_weights_scale", 1)));
}

static void complete_glm(translation *t) {
    set_sigmoid_routing(t);
    set(t, "use_qk_norm", as_flag(any_layer_has(t, "blk.#.attn_q_norm.weight")));
}

/* ---- Latent attention ---- */

/* The keys' part is stored transposed, in blocks that run across our rows. It is small, so it is
 * decoded here, a stored row at a time. */
static void join_latent(translation *t, tensor *view) {
    tensor values = take_part(t, "attn_v_b");
    if (view->rank != 3 || values.rank != 3) return;
    copy_values(t, view);
    to_transpose(t, view);
    interleave(t, view, &values, (interleaving){view->shape[0], {view->shape[1], values.shape[1]}},
               0);
}

static const tensor_rule latent_tensors[] = {
    TENSOR("blk.#.attn_q_a", LAYER "self_attn.q_a_proj"),
    TENSOR("blk.#.attn_q_a_norm", LAYER "self_attn.q_a_layernorm"),
    TENSOR("blk.#.attn_q_b", LAYER "self_attn.q_b_proj"),
    TENSOR("blk.#.attn_kv_a_mqa", LAYER "self_attn.kv_a_proj_with_mqa"),
    TENSOR("blk.#.attn_kv_a_norm", LAYER "self_attn.kv_a_layernorm"),
    TENSOR("blk.#.attn_kv_b", LAYER "self_attn.kv_b_proj"),
    REWRITTEN("blk.#.attn_k_b", LAYER "self_attn.kv_b_proj", join_latent),
    {0},
};

/* Older files have no "_mla" lengths, and give those of the whole heads in their place. */
static void complete_deepseek(translation *t) {
    set_sigmoid_routing(t);
    size_t turning = stored_size(t, "rope.dimension_count", 0);
    size_t head = stored_size(t, "attention.key_length_mla", t->head_size);
    size_t value = stored_size(t, "attention.value_length", 0);
    set(t, "q_lora_rank", as_size(stored_size(t, "attention.q_lora_rank", 0)));
    set(t, "kv_lora_rank", as_size(stored_size(t, "attention.kv_lora_rank", 0)));
    set(t, "qk_rope_head_dim", as_size(turning));
    set(t, "qk_nope_head_dim", as_size(head - min_size(turning, head)));
    set(t, "v_head_dim", as_size(stored_size(t, "attention.value_length_mla", value)));
    set(t, "head_dim", as_size(turning));
    set(t, "num_key_value_heads", as_size(t->heads));
    set(t, "attention_bias", as_flag(any_layer_has(t, "blk.#.attn_output.bias")));
    put(t, &t->rope, "partial_rotary_factor", as_real(1));
    json strength = as_real(10 * stored_real(t, "rope.scaling.yarn_log_multiplier", 0));
    put(t, &t->rope, "mscale", strength);
    put(t, &t->rope, "mscale_all_dim", strength);
}

const gguf_family gguf_mixtures[] = {
    {"gpt-oss", "gpt_oss", {oss_settings}, {oss_tensors, llama_tensors}, .complete = complete_oss},
    {"glm4moe",
     "glm4_moe",
     {routing_settings},
     {routing_tensors, expert_tensors, llama_tensors},
     .complete = complete_glm},
    {"deepseek2",
     "deepseek_v3",
     {routing_settings},
     {latent_tensors, routing_tensors, expert_tensors, llama_tensors},
     .complete = complete_deepseek},
    {0},
};
