/* The decoders that have layer norms: GPT-2, GPT-NeoX and both StarCoders. */
#include "formats/gguf/translation.h"

static const setting_rule gpt_settings[] = {
    {"attention.layer_norm_epsilon", "layer_norm_epsilon"},
    {"feed_forward_length", "n_inner"},
    {0},
};

#define BLOCK "transformer.h.#."

static const tensor_rule gpt_tensors[] = {
    TENSOR("token_embd", "transformer.wte"),
    TENSOR("position_embd", "transformer.wpe"),
    TENSOR("output_norm", "transformer.ln_f"),
    TENSOR("output", "lm_head"),
    TENSOR("blk.#.attn_norm", BLOCK "ln_1"),
    TENSOR("blk.#.attn_qkv", BLOCK "attn.c_attn"),
    TENSOR("blk.#.attn_output", BLOCK "attn.c_proj"),
    TENSOR("blk.#.ffn_norm", BLOCK "ln_2"),
    TENSOR("blk.#.ffn_up", BLOCK "mlp.c_fc"),
    TENSOR("blk.#.ffn_down", BLOCK "mlp.c_proj"),
    {0},
};

static const tensor_rule transposed_tensors[] = {
    REWRITTEN("blk.#.attn_qkv", BLOCK "attn.c_attn", to_transpose),
    REWRITTEN("blk.#.attn_output", BLOCK "attn.c_proj", to_transpose),
    REWRITTEN("blk.#.ffn_up", BLOCK "mlp.c_fc", to_transpose),
    REWRITTEN("blk.#.ffn_down", BLOCK "mlp.c_proj", to_transpose),
    {0},
};

static void complete_gpt(translation *t) {
    t->rope.count = 0;
}

static const setting_rule neox_settings[] = {
    {"attention.layer_norm_epsilon", "layer_norm_eps"},
    {"use_parallel_residual", "use_parallel_residual"},
    {0},
};

static void fuse_by_head(translation *t, tensor *view) {
    exchange_rows(t, view, (exchange){.outer = 3, .inner = t->heads, .size = t->head_size});
}

#define NEOX "gpt_neox.layers.#."

static const tensor_rule neox_tensors[] = {
    TENSOR("token_embd", "gpt_neox.embed_in"),
    TENSOR("output_norm", "gpt_neox.final_layer_norm"),
    TENSOR("output", "embed_out"),
    TENSOR("blk.#.attn_norm", NEOX "input_layernorm"),
    REWRITTEN("blk.#.attn_qkv", NEOX "attention.query_key_value", fuse_by_head),
    TENSOR("blk.#.attn_output", NEOX "attention.dense"),
    TENSOR("blk.#.ffn_norm", NEOX "post_attention_layernorm"),
    TENSOR("blk.#.ffn_up", NEOX "mlp.dense_h_to_4h"),
    TENSOR("blk.#.ffn_down", NEOX "mlp.dense_4h_to_h"),
    {0},
};

static void complete_neox(translation *t) {
    set(t, "attention_bias", as_flag(any_layer_has(t, "blk.#.attn_qkv.bias")));
}

static const setting_rule starcoder2_settings[] = {
    {"attention.layer_norm_epsilon", "norm_epsilon"},
    {0},
};

static const tensor_rule starcoder2_tensors[] = {
    TENSOR("blk.#.ffn_up", LAYER "mlp.c_fc"),
    TENSOR("blk.#.ffn_down", LAYER "mlp.c_proj"),
    {0},
};

static void complete_starcoder2(translation *t) {
    set(t, "use_bias", member_of(&t->config, "attention_bias"));
}

const gguf_family gguf_gpts[] = {
    {"gpt2", "gpt2", {gpt_settings}, {transposed_tensors, gpt_tensors}, .complete = complete_gpt},
    {"starcoder", "gpt_bigcode", {gpt_settings}, {gpt_tensors}, .complete = complete_gpt},
    {"gptneox", "gpt_neox", {neox_settings}, {neox_tensors}, .complete = complete_neox},
    {"starcoder2",
     "starcoder2",
     {starcoder2_settings},
     {starcoder2_tensors, llama_tensors},
     .complete = complete_starcoder2},
    {0},
};
