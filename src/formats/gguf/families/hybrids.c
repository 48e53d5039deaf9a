/* Granite in all its forms, Nemotron-H and LFM2. The tensors say what kind each layer is. */
#include "formats/gguf/translation.h"

static size_t mamba_head_size(translation *t) {
    return stored_size(t, "ssm.inner_size", 0) /
           max_size(stored_size(t, "ssm.time_step_rank", 1), 1);
}

static const char *kind_of_mixer(translation *t, size_t layer) {
    return peek_tensor(t, "blk.#.ssm_a", layer) ? "mamba" : "attention";
}

#define MAMBA_TENSORS(module)                                    \
    TENSOR("blk.#.ssm_in", module "in_proj"),                    \
        REWRITTEN("blk.#.ssm_conv1d", module "conv1d", to_taps), \
        TENSOR("blk.#.ssm_dt.bias", module "dt_bias"),           \
        REWRITTEN("blk.#.ssm_a", module "A_log", to_logarithm),  \
        REWRITTEN("blk.#.ssm_d", module "D", to_vector),         \
        REWRITTEN("blk.#.ssm_norm", module "norm", to_vector),   \
        TENSOR("blk.#.ssm_out", module "out_proj")

/* ---- Granite ---- */

static const setting_rule granite_settings[] = {
    {"embedding_scale", "embedding_multiplier"},
    {"residual_scale", "residual_multiplier"},
    {"logit_scale", "logits_scaling"},
    {"expert_used_count", "num_experts_per_tok"},
    {"expert_shared_feed_forward_length", "shared_intermediate_size"},
    {"ssm.conv_kernel", "mamba_d_conv"},
    {"ssm.state_size", "mamba_d_state"},
    {"ssm.group_count", "mamba_n_groups"},
    {"ssm.time_step_rank", "mamba_n_heads"},
    {0},
};

static const tensor_rule granite_tensors[] = {
    TENSOR("blk.#.ffn_gate_inp", LAYER "block_sparse_moe.router.layer"),
    REWRITTEN("blk.#.ffn_gate_exps", LAYER "block_sparse_moe.input_linear", with_up),
    TENSOR("blk.#.ffn_gate_up_exps", LAYER "block_sparse_moe.input_linear"),
    TENSOR("blk.#.ffn_down_exps", LAYER "block_sparse_moe.output_linear"),
    REWRITTEN("blk.#.ffn_gate_shexp", LAYER "shared_mlp.input_linear", with_up),
    TENSOR("blk.#.ffn_down_shexp", LAYER "shared_mlp.output_linear"),
    MAMBA_TENSORS(LAYER "mamba."),
    {0},
};

/* A hybrid with no experts stores its shared feed-forward as the only one. */
static const tensor_rule unshared_tensors[] = {
    REWRITTEN("blk.#.ffn_gate", LAYER "shared_mlp.input_linear", with_up),
    PART("blk.#.ffn_up"),
    TENSOR("blk.#.ffn_down", LAYER "shared_mlp.output_linear"),
    {0},
};

static void complete_hybrid(translation *t) {
    set(t, "model_type", as_text("granitemoehybrid"));
    set(t, "position_embedding_type",
        as_text(stored_flag(t, "rope.scaling.finetuned", true) ? "rope" : "nope"));
    set_layer_types(t, "layer_types", kind_of_mixer);
    set(t, "mamba_expand", as_size(max_size(stored_size(t, "ssm.inner_size", 0) / t->width, 1)));
    set(t, "mamba_n_heads", as_size(stored_size(t, "ssm.time_step_rank", 1)));
    set(t, "mamba_proj_bias", as_flag(any_layer_has(t, "blk.#.ssm_in.bias")));
    set(t, "mamba_conv_bias", as_flag(any_layer_has(t, "blk.#.ssm_conv1d.bias")));
}

/* A hybrid that has only attention is stored under the name of the simpler model. */
static void complete_granite(translation *t) {
    double scale = stored_real(t, "attention.scale", 0);
    set(t, "attention_multiplier", as_real(scale != 0 ? scale : 1 / sqrt((double)t->head_size)));
    set(t, "mlp_bias", as_flag(any_layer_has(t, "blk.#.ffn_up.bias")));
    size_t experts = stored_size(t, "expert_count", 0), inner = stored_size(t, "ssm.inner_size", 0);
    set(t, "num_local_experts", as_size(experts));
    set(t, "model_type", as_text(experts ? "granitemoe" : "granite"));
    size_t shared = stored_size(t, "expert_shared_feed_forward_length", 0);
    if (strcmp(t->family, "granitehybrid") == 0 || (experts && shared))
        complete_hybrid(t);
    else if (inner && !stored_flag(t, "rope.scaling.finetuned", true))
        refuse(t, "%s.rope.scaling.finetuned: false is not supported", t->family);
    else if (shared)
        set(t, "intermediate_size", as_size(shared));
}

/* ---- Nemotron-H ---- */

static const setting_rule nemotron_settings[] = {
    {"attention.layer_norm_rms_epsilon", "layer_norm_epsilon"},
    {"attention.layer_norm_epsilon", "layer_norm_epsilon"},
    {"ssm.conv_kernel", "conv_kernel"},
    {"ssm.state_size", "ssm_state_size"},
    {"ssm.group_count", "n_groups"},
    {"ssm.time_step_rank", "mamba_num_heads"},
    {0},
};

static const setting_rule nemotron_expert_settings[] = {
    {"expert_shared_feed_forward_length", "moe_shared_expert_intermediate_size"},
    // The converter writes these for a dense model too.
    {"expert_count", NULL},
    {"expert_used_count", NULL},
    {"expert_feed_forward_length", NULL},
    {"expert_group_count", NULL},
    {"expert_group_used_count", NULL},
    {"expert_weights_norm", NULL},
    {"expert_weights_scale", NULL},
    {"expert_shared_count", NULL},
    {"moe_latent_size", "moe_latent_size"},
    {0},
};

#define MIXER "backbone.layers.#.mixer."

static const tensor_rule nemotron_tensors[] = {
    TENSOR("token_embd", "backbone.embeddings"),
    TENSOR("output_norm", "backbone.norm_f"),
    TENSOR("output", "lm_head"),
    TENSOR("blk.#.attn_norm", "backbone.layers.#.norm"),
    TENSOR("blk.#.attn_q", MIXER "q_proj"),
    TENSOR("blk.#.attn_k", MIXER "k_proj"),
    TENSOR("blk.#.attn_v", MIXER "v_proj"),
    TENSOR("blk.#.attn_output", MIXER "o_proj"),
    TENSOR("blk.#.ffn_up", MIXER "up_proj"),
    TENSOR("blk.#.ffn_down", MIXER "down_proj"),
    TENSOR("blk.#.ffn_gate_inp", MIXER "gate"),
    TENSOR("blk.#.exp_probs_b.bias", MIXER "gate.e_score_correction_bias"),
    TENSOR("blk.#.ffn_up_exps.weight", MIXER "experts.up_proj"),
    TENSOR("blk.#.ffn_down_exps.weight", MIXER "experts.down_proj"),
    TENSOR("blk.#.ffn_up_shexp", MIXER "shared_experts.up_proj"),
    TENSOR("blk.#.ffn_down_shexp", MIXER "shared_experts.down_proj"),
    TENSOR("blk.#.ffn_latent_down", MIXER "fc1_latent_proj"),
    TENSOR("blk.#.ffn_latent_up", MIXER "fc2_latent_proj"),
    MAMBA_TENSORS(MIXER),
    {0},
};

static const char *kind_of_sublayer(translation *t, size_t layer) {
    if (peek_tensor(t, "blk.#.ffn_gate_inp.weight", layer)) return "moe";
    return peek_tensor(t, "blk.#.ffn_up.weight", layer) ? "mlp" : kind_of_mixer(t, layer);
}

/* Nothing rotates, so the order of a head's queries and keys does not matter. */
static void complete_nemotron(translation *t) {
    t->rope.count = 0;
    set_layer_types(t, "layers_block_type", kind_of_sublayer);
    set(t, "mamba_head_dim", as_size(mamba_head_size(t)));
    set(t, "use_bias", as_flag(any_layer_has(t, "blk.#.ssm_in.bias")));
    set(t, "use_conv_bias", as_flag(any_layer_has(t, "blk.#.ssm_conv1d.bias")));
    set(t, "mlp_bias",
        as_flag(any_layer_has(t, "blk.#.ffn_up.bias") ||
                any_layer_has(t, "blk.#.ffn_up_shexp.bias")));
    if (any_layer_has(t, "blk.#.ffn_gate_inp.weight")) set_sigmoid_routing(t);
}

/* ---- LFM2 ---- */

static const setting_rule lfm_settings[] = {
    {"attention.layer_norm_rms_epsilon", "norm_eps"},
    {"shortconv.l_cache", "conv_L_cache"},
    {0},
};

static const tensor_rule lfm_tensors[] = {
    TENSOR("token_embd_norm", "model.embedding_norm"),
    TENSOR("blk.#.attn_norm", LAYER "operator_norm"),
    TENSOR("blk.#.attn_q_norm", LAYER "self_attn.q_layernorm"),
    TENSOR("blk.#.attn_k_norm", LAYER "self_attn.k_layernorm"),
    TENSOR("blk.#.attn_output", LAYER "self_attn.out_proj"),
    TENSOR("blk.#.shortconv.in_proj", LAYER "conv.in_proj"),
    REWRITTEN("blk.#.shortconv.conv", LAYER "conv.conv", to_taps),
    TENSOR("blk.#.shortconv.out_proj", LAYER "conv.out_proj"),
    TENSOR("blk.#.ffn_norm", LAYER "ffn_norm"),
    TENSOR("blk.#.ffn_gate", LAYER "feed_forward.w1"),
    TENSOR("blk.#.ffn_down", LAYER "feed_forward.w2"),
    TENSOR("blk.#.ffn_up", LAYER "feed_forward.w3"),
    {0},
};

static const char *kind_of_operator(translation *t, size_t layer) {
    return peek_tensor(t, "blk.#.shortconv.conv.weight", layer) ? "conv" : "full_attention";
}

static void complete_lfm(translation *t) {
    set_layer_types(t, "layer_types", kind_of_operator);
    set(t, "block_auto_adjust_ff_dim", as_flag(false));
    set(t, "conv_bias", as_flag(any_layer_has(t, "blk.#.shortconv.conv.bias")));
}

#define GRANITE(name, ...)                                                                        \
    {                                                                                             \
        (name), "granite", {granite_settings}, {__VA_ARGS__, interleaved_tensors, llama_tensors}, \
            .complete = complete_granite                                                          \
    }

const gguf_family gguf_hybrids[] = {
    GRANITE("granite", granite_tensors),
    GRANITE("granitemoe", granite_tensors),
    GRANITE("granitehybrid", granite_tensors, unshared_tensors),
    {"nemotron_h",
     "nemotron_h",
     {nemotron_settings, nemotron_expert_settings},
     {nemotron_tensors},
     .complete = complete_nemotron},
    {"nemotron_h_moe",
     "nemotron_h",
     {nemotron_settings, nemotron_expert_settings},
     {nemotron_tensors},
     .complete = complete_nemotron},
    {"lfm2", "lfm2", {lfm_settings}, {lfm_tensors, llama_tensors}, .complete = complete_lfm},
    {0},
};
