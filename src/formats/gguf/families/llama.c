/* Llama, and the families that keep most of its tensors. */
#include "formats/gguf/translation.h"

const tensor_rule llama_tensors[] = {
    TENSOR("token_embd", "model.embed_tokens"),
    TENSOR("output_norm", "model.norm"),
    TENSOR("output", "lm_head"),
    TENSOR("blk.#.attn_norm", LAYER "input_layernorm"),
    TENSOR("blk.#.attn_q", LAYER "self_attn.q_proj"),
    TENSOR("blk.#.attn_k", LAYER "self_attn.k_proj"),
    TENSOR("blk.#.attn_v", LAYER "self_attn.v_proj"),
    TENSOR("blk.#.attn_q_norm", LAYER "self_attn.q_norm"),
    TENSOR("blk.#.attn_k_norm", LAYER "self_attn.k_norm"),
    TENSOR("blk.#.attn_output", LAYER "self_attn.o_proj"),
    // A family calls it one or the other.
    TENSOR("blk.#.ffn_norm", LAYER "post_attention_layernorm"),
    TENSOR("blk.#.post_attention_norm", LAYER "post_attention_layernorm"),
    TENSOR("blk.#.post_ffw_norm", LAYER "post_feedforward_layernorm"),
    TENSOR("blk.#.ffn_gate", LAYER "mlp.gate_proj"),
    TENSOR("blk.#.ffn_up", LAYER "mlp.up_proj"),
    TENSOR("blk.#.ffn_down", LAYER "mlp.down_proj"),
    {0},
};

/* For a rotary that turns pairs of neighbours. */
const tensor_rule interleaved_tensors[] = {
    REWRITTEN("blk.#.attn_q", LAYER "self_attn.q_proj", to_halves),
    REWRITTEN("blk.#.attn_k", LAYER "self_attn.k_proj", to_halves),
    {0},
};

const tensor_rule expert_tensors[] = {
    TENSOR("blk.#.ffn_gate_inp", LAYER "mlp.gate"),
    REWRITTEN("blk.#.ffn_gate_exps.weight", LAYER "mlp.experts.gate_up_proj", with_up),
    TENSOR("blk.#.ffn_gate_up_exps.weight", LAYER "mlp.experts.gate_up_proj"),
    TENSOR("blk.#.ffn_down_exps.weight", LAYER "mlp.experts.down_proj"),
    {0},
};

/* Mistral's window is not stored, so it is Llama here. */
static void complete_llama(translation *t) {
    set(t, "mlp_bias", as_flag(any_layer_has(t, "blk.#.ffn_up.bias")));
    size_t experts = stored_size(t, "expert_count", 0);
    if (!experts) return;
    set(t, "model_type", as_text("mixtral"));
    set(t, "num_local_experts", as_size(experts));
    set(t, "num_experts_per_tok", as_size(stored_size(t, "expert_used_count", 0)));
}

static void complete_mistral3(translation *t) {
    put(t, &t->rope, "llama_4_scaling_beta",
        as_real(stored_real(t, "attention.temperature_scale", 0)));
    put(t, &t->rope, "mscale", as_real(1));
    put(t, &t->rope, "mscale_all_dim",
        as_real(stored_real(t, "rope.scaling.yarn_log_multiplier", 0)));
}

static void complete_olmo(translation *t) {
    if (!stored_size(t, "attention.sliding_window", 0)) return;
    set(t, "model_type", as_text("olmo3"));
    set_windows(t, 4);
    set_window_rotary(t, stored_real(t, "rope.freq_base", 1e4));
}

static const tensor_rule fused_tensors[] = {
    TENSOR("blk.#.ffn_up", LAYER "mlp.gate_up_proj"),
    {0},
};

static const tensor_rule phi_tensors[] = {
    TENSOR("blk.#.attn_qkv", LAYER "self_attn.qkv_proj"),
    {0},
};

static void complete_phi(translation *t) {
    size_t window = stored_size(t, "attention.sliding_window", 0);
    set(t, "sliding_window", window ? as_size(window) : AS_NULL);
    set(t, "original_max_position_embeddings",
        member_of(&t->rope, "original_max_position_embeddings"));
}

/* Older converters do not say which layers rotate. */
static void complete_smol(translation *t) {
    static const char key[] = "attention.rope_pattern";
    json *items = stored_value(t, key) ? set_layer_list(t, "no_rope_layers") : NULL;
    for (size_t layer = 0; items && layer < t->layers; layer++)
        items[layer] = as_size(stored_layer_size(t, key, layer, 1));
}

static const tensor_rule glm4_tensors[] = {
    TENSOR("blk.#.post_attention_norm", LAYER "post_self_attn_layernorm"),
    TENSOR("blk.#.post_ffw_norm", LAYER "post_mlp_layernorm"),
    {0},
};

const gguf_family gguf_llamas[] = {
    {"llama", "llama", .tensors = {interleaved_tensors, llama_tensors, expert_tensors},
     .complete = complete_llama},
    {"smollm3", "smollm3", .tensors = {interleaved_tensors, llama_tensors},
     .complete = complete_smol},
    {"mistral3", "ministral3", .tensors = {interleaved_tensors, llama_tensors},
     .complete = complete_mistral3},
    {"olmo2", "olmo2", .tensors = {llama_tensors}, .complete = complete_olmo},
    {"phi3", "phi3", .tensors = {phi_tensors, fused_tensors, llama_tensors},
     .complete = complete_phi},
    {"chatglm", "glm", .tensors = {fused_tensors, llama_tensors}},
    {"glm4", "glm4", .tensors = {glm4_tensors, fused_tensors, llama_tensors}},
    {0},
};
