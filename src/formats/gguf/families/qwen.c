/* Qwen2 to Qwen3.5, and the text parts of Qwen-VL. */
#include "formats/gguf/translation.h"

/* These place images. */
static const setting_rule vision_settings[] = {
    {"rope.dimension_sections", NULL},
    {"n_deepstack_layers", NULL},
    {0},
};

static const setting_rule expert_settings[] = {
    {"expert_count", "num_experts"},
    {"expert_used_count", "num_experts_per_tok"},
    {"expert_feed_forward_length", "moe_intermediate_size"},
    {"expert_shared_feed_forward_length", "shared_expert_intermediate_size"},
    {0},
};

static void complete_mixture(translation *t) {
    set(t, "norm_topk_prob", as_flag(true));
}

/* ---- With a Gated DeltaNet ---- */

static const setting_rule delta_settings[] = {
    {"ssm.conv_kernel", "linear_conv_kernel_dim"},
    {"ssm.state_size", "linear_key_head_dim"},
    {"ssm.group_count", "linear_num_key_heads"},
    {"ssm.time_step_rank", "linear_num_value_heads"},
    // The tensors say which layers have one.
    {"full_attention_interval", NULL},
    {"attention.recurrent_layers", NULL},
    {0},
};

typedef struct delta_sizes {
    size_t key_heads, key_size;
    size_t group; /* value heads for each key head */
    size_t value_size;
} delta_sizes;

static delta_sizes read_delta(translation *t) {
    size_t key_heads = max_size(stored_size(t, "ssm.group_count", 1), 1);
    size_t value_heads = max_size(stored_size(t, "ssm.time_step_rank", 1), 1);
    return (delta_sizes){.key_heads = key_heads,
                         .key_size = stored_size(t, "ssm.state_size", 0),
                         .group = value_heads / key_heads,
                         .value_size = stored_size(t, "ssm.inner_size", 0) / value_heads};
}

static const char *kind_of_layer(translation *t, size_t layer) {
    return peek_tensor(t, "blk.#.ssm_a", layer) ? "linear_attention" : "full_attention";
}

static void complete_delta(translation *t) {
    set(t, "linear_value_head_dim", as_size(read_delta(t).value_size));
    set_layer_types(t, "layer_types", kind_of_layer);
}

/* The one gain that has no 1 added. */
static void unchanged(translation *t, tensor *view) {
    (void)t, (void)view;
}

static void to_row(translation *t, tensor *view) {
    to_vector(t, view);
    view->shape[1] = view->shape[0];
    view->shape[0] = 1;
    view->rank = 2;
    tensor_pack(view);
}

static void to_fused(translation *t, tensor *view) {
    delta_sizes size = read_delta(t);
    size_t key = size.key_size, values = size.group * size.value_size;
    tensor gate = take_part(t, "attn_gate");
    interleave(t, view, &gate, (interleaving){size.key_heads, {key, key, values, values}}, 0);
}

#define DELTA LAYER "linear_attn."

static const tensor_rule next_tensors[] = {
    REWRITTEN("blk.#.attn_qkv", DELTA "in_proj_qkvz", to_fused),
    TENSOR("blk.#.ssm_in", DELTA "in_proj_qkvz"),
    TENSOR("blk.#.ssm_ba", DELTA "in_proj_ba"),
    REWRITTEN("blk.#.ssm_conv1d", DELTA "conv1d", to_taps),
    REWRITTEN("blk.#.ssm_a", DELTA "A_log", to_logarithm),
    TENSOR("blk.#.ssm_dt.bias", DELTA "dt_bias"),
    REWRITTEN("blk.#.ssm_norm", DELTA "norm", unchanged),
    TENSOR("blk.#.ssm_out", DELTA "out_proj"),
    REWRITTEN("blk.#.ffn_gate_inp_shexp", LAYER "mlp.shared_expert_gate", to_row),
    TENSOR("blk.#.ffn_gate_shexp", LAYER "mlp.shared_expert.gate_proj"),
    TENSOR("blk.#.ffn_up_shexp", LAYER "mlp.shared_expert.up_proj"),
    TENSOR("blk.#.ffn_down_shexp", LAYER "mlp.shared_expert.down_proj"),
    {0},
};

/* Qwen3.5's value heads are stored so that their key heads come in turn, and not in runs. */
static exchange by_key_head(translation *t, bool after_keys, bool whole_heads) {
    delta_sizes size = read_delta(t);
    return (exchange){.kept = after_keys ? 2 * size.key_heads * size.key_size : 0,
                      .outer = size.group,
                      .inner = size.key_heads,
                      .size = whole_heads ? size.value_size : 1};
}

static void regroup_mixed(translation *t, tensor *view) {
    exchange_rows(t, view, by_key_head(t, true, true));
}

static void regroup_taps(translation *t, tensor *view) {
    regroup_mixed(t, view);
    to_taps(t, view);
}

static void regroup_values(translation *t, tensor *view) {
    exchange_rows(t, view, by_key_head(t, false, true));
}

static void regroup_heads(translation *t, tensor *view) {
    exchange_rows(t, view, by_key_head(t, false, false));
}

static void regroup_decays(translation *t, tensor *view) {
    to_logarithm(t, view);
    regroup_heads(t, view);
}

static void regroup_inputs(translation *t, tensor *view) {
    exchange wanted = by_key_head(t, false, true);
    if (wanted.outer != 1) exchange_columns(t, view, wanted);
}

static void split_gate(translation *t, tensor *view) {
    exchange mixed = by_key_head(t, true, true);
    size_t cut = mixed.kept + mixed.outer * mixed.inner * mixed.size;
    tensor gate = split_rows(t, view, cut, mixed, by_key_head(t, false, true));
    add_tensor(t, DELTA "in_proj_z.weight", t->layer, &gate);
}

static void split_alpha(translation *t, tensor *view) {
    exchange heads = by_key_head(t, false, false);
    tensor alpha = split_rows(t, view, heads.outer * heads.inner, heads, heads);
    add_tensor(t, DELTA "in_proj_a.weight", t->layer, &alpha);
}

static const tensor_rule regrouped_tensors[] = {
    // Newer converters join the next four in pairs.
    REWRITTEN("blk.#.attn_qkv_gate.weight", DELTA "in_proj_qkv.weight", split_gate),
    REWRITTEN("blk.#.ssm_beta_alpha.weight", DELTA "in_proj_b.weight", split_alpha),
    REWRITTEN("blk.#.attn_qkv", DELTA "in_proj_qkv", regroup_mixed),
    REWRITTEN("blk.#.attn_gate", DELTA "in_proj_z", regroup_values),
    REWRITTEN("blk.#.ssm_beta", DELTA "in_proj_b", regroup_heads),
    REWRITTEN("blk.#.ssm_alpha", DELTA "in_proj_a", regroup_heads),
    REWRITTEN("blk.#.ssm_conv1d", DELTA "conv1d", regroup_taps),
    REWRITTEN("blk.#.ssm_a", DELTA "A_log", regroup_decays),
    REWRITTEN("blk.#.ssm_dt.bias", DELTA "dt_bias", regroup_heads),
    REWRITTEN("blk.#.ssm_out", DELTA "out_proj", regroup_inputs),
    {0},
};

const gguf_family gguf_qwens[] = {
    {"qwen2", "qwen2", .tensors = {llama_tensors}},
    {"qwen2vl", "qwen2", {vision_settings}, .tensors = {llama_tensors}},
    {"qwen3", "qwen3", .tensors = {llama_tensors}},
    {"qwen3vl", "qwen3", {vision_settings}, .tensors = {llama_tensors}},
    {"qwen3moe",
     "qwen3_moe",
     {expert_settings},
     {llama_tensors, expert_tensors},
     .complete = complete_mixture},
    {"qwen3vlmoe",
     "qwen3_moe",
     {expert_settings, vision_settings},
     {llama_tensors, expert_tensors},
     .complete = complete_mixture},
    {"qwen3next",
     "qwen3_next",
     {delta_settings, expert_settings},
     {next_tensors, llama_tensors, expert_tensors},
     complete_delta,
     .offset_gains = true},
    {"qwen35",
     "qwen3_5_text",
     {delta_settings, vision_settings},
     {regrouped_tensors, next_tensors, llama_tensors},
     complete_delta,
     .offset_gains = true},
    {"qwen35moe",
     "qwen3_5_moe_text",
     {delta_settings, vision_settings, expert_settings},
     {regrouped_tensors, next_tensors, llama_tensors, expert_tensors},
     complete_delta,
     .offset_gains = true},
    {0},
};
