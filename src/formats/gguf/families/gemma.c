/* The four generations of Gemma, and EmbeddingGemma. */
#include "formats/gguf/translation.h"

static const setting_rule final_cap[] = {
    {"final_logit_softcapping", "final_logit_softcapping"},
    {0},
};

static const setting_rule attention_cap[] = {
    {"attn_logit_softcapping", "attn_logit_softcapping"},
    {0},
};

static const tensor_rule sandwich_tensors[] = {
    TENSOR("blk.#.ffn_norm", LAYER "pre_feedforward_layernorm"),
    {0},
};

/* The scale of scores is not stored. Only the 27B models, which are known by their depth, take it
 * from another size than a head's. */
static void set_scale(translation *t, size_t layers_of_27b) {
    set(t, "query_pre_attn_scalar",
        as_size(t->layers == layers_of_27b ? t->width / t->heads : t->head_size));
}

static void complete_gemma2(translation *t) {
    set_scale(t, 46);
    set(t, "sliding_window", as_size(stored_size(t, "attention.sliding_window", 4096)));
}

static void complete_gemma3(translation *t) {
    set_scale(t, 62);
    set_windows(t, 6);
    set_window_rotary(t, 1e4);
}

static void complete_encoder(translation *t) {
    complete_gemma3(t);
    set(t, "use_bidirectional_attention", as_flag(true));
}

/* ---- Gemma 4 ---- */

static const setting_rule gemma4_settings[] = {
    {"attention.shared_kv_layers", "num_kv_shared_layers"},
    {"attention.key_length", "global_head_dim"},
    {"attention.key_length_swa", "head_dim"},
    {"attention.value_length_swa", NULL},
    {"expert_count", "num_experts"},
    {"expert_used_count", "top_k_experts"},
    {"expert_feed_forward_length", "moe_intermediate_size"},
    {0},
};

static const tensor_rule gemma4_tensors[] = {
    TENSOR("per_layer_token_embd", "model.embed_tokens_per_layer"),
    TENSOR("per_layer_model_proj", "model.per_layer_model_projection"),
    TENSOR("per_layer_proj_norm", "model.per_layer_projection_norm"),
    TENSOR("blk.#.inp_gate", LAYER "per_layer_input_gate"),
    TENSOR("blk.#.proj", LAYER "per_layer_projection"),
    TENSOR("blk.#.post_norm", LAYER "post_per_layer_input_norm"),
    TENSOR("blk.#.layer_output_scale.weight", LAYER "layer_scalar"),
    TENSOR("blk.#.pre_ffw_norm_2", LAYER "pre_feedforward_layernorm_2"),
    TENSOR("blk.#.post_ffw_norm_1", LAYER "post_feedforward_layernorm_1"),
    TENSOR("blk.#.post_ffw_norm_2", LAYER "post_feedforward_layernorm_2"),
    TENSOR("blk.#.ffn_gate_inp", LAYER "router.proj"),
    TENSOR("blk.#.ffn_gate_inp.scale", LAYER "router.scale"),
    TENSOR("blk.#.ffn_down_exps.scale", LAYER "router.per_expert_scale"),
    REWRITTEN("blk.#.ffn_gate_exps.weight", LAYER "experts.gate_up_proj", with_up),
    TENSOR("blk.#.ffn_gate_up_exps.weight", LAYER "experts.gate_up_proj"),
    TENSOR("blk.#.ffn_down_exps.weight", LAYER "experts.down_proj"),
    {0},
};

/* The pairs that stand still have a huge divisor, and the others 1. */
static void read_proportional_rotary(translation *t) {
    json factors = member_of(&t->rope, "long_factor");
    if (factors.type != JSON_ARRAY) return;
    size_t turning = 0;
    while (turning < factors.count && factors.items[turning].real == 1) turning++;
    for (size_t i = turning; i < factors.count; i++)
        if (!(factors.items[i].real > 1e20))
            refuse(t, "tensor rope_freqs.weight must only say which pairs turn");
    json base = member_of(&t->rope, "rope_theta");
    t->rope.count = 0;
    put(t, &t->rope, "rope_type", as_text("proportional"));
    put(t, &t->rope, "rope_theta", base);
    put(t, &t->rope, "partial_rotary_factor", as_real((double)turning / (double)factors.count));
}

/* The first layer has a window and the usual feed-forward, and the last has no window. */
static void complete_gemma4(translation *t) {
    size_t last = t->layers - 1;
    set_windows(t, 6);
    read_proportional_rotary(t);
    set_window_rotary(t, 1e4);
    size_t local_size = stored_size(t, "attention.key_length_swa", t->head_size);
    if (stored_size(t, "rope.dimension_count_swa", local_size) != local_size)
        refuse(t, "gemma4.rope.dimension_count_swa must be the size of a head");
    size_t inner = stored_layer_size(t, "feed_forward_length", 0, 0);
    set(t, "intermediate_size", as_size(inner));
    set(t, "use_double_wide_mlp", as_flag(stored_size(t, "feed_forward_length", 0) > inner));
    set(t, "num_key_value_heads", as_size(stored_layer_size(t, "attention.head_count_kv", 0, 0)));
    set(t, "num_global_key_value_heads",
        as_size(stored_layer_size(t, "attention.head_count_kv", last, 0)));
    bool shared = false;
    for (size_t i = 0; i < t->layers; i++)
        shared |=
            peek_tensor(t, "blk.#.attn_k.weight", i) && !peek_tensor(t, "blk.#.attn_v.weight", i);
    set(t, "attention_k_eq_v", as_flag(shared));
    set(t, "enable_moe_block", as_flag(any_layer_has(t, "blk.#.ffn_gate_inp.weight")));
    set(t, "hidden_size_per_layer_input",
        as_size(stored_size(t, "embedding_length_per_layer_input", 0)));
    set(t, "vocab_size_per_layer_input", member_of(&t->config, "vocab_size"));
}

const gguf_family gguf_gemmas[] = {
    {"gemma", "gemma", .tensors = {llama_tensors}, .offset_gains = true},
    {"gemma2",
     "gemma2",
     {final_cap, attention_cap},
     {sandwich_tensors, llama_tensors},
     complete_gemma2,
     .offset_gains = true},
    {"gemma3",
     "gemma3_text",
     {final_cap},
     {sandwich_tensors, llama_tensors},
     complete_gemma3,
     .offset_gains = true},
    {"gemma-embedding", "gemma3_text", .tensors = {sandwich_tensors, llama_tensors},
     .complete = complete_encoder, .offset_gains = true},
    {"gemma4",
     "gemma4_text",
     {final_cap, gemma4_settings},
     {gemma4_tensors, sandwich_tensors, llama_tensors},
     .complete = complete_gemma4},
    {0},
};
