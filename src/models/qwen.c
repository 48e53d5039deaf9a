/* Qwen2 is Llama with biases on queries, keys and values. Qwen3 instead normalizes each head's
 * queries and keys before they rotate, and its feed-forward may be a mixture of experts. Later
 * layers may see only a window. For text, each Qwen-VL computes what the Qwen of its time does. */
#include "models/common/experts.h"

typedef struct qwen {
    decoder shape;
    attention_layer attention;
    int64_t full_layers; /* that come before any with a window */
    mixture experts;     /* of none in a dense model */
} qwen;

static value_id feed_forward(builder *b, const qwen *model, value_id x, size_t layer) {
    if (!model->experts.count || !is_sparse_layer(b, layer))
        return gated_feed_forward(b, &model->shape, x, "mlp", model->shape.inner, false);
    tensors_enter(b, "mlp");
    x = routed_feed_forward(b, &model->shape, &model->experts, x);
    tensors_leave(b);
    return x;
}

static void build(builder *b, qwen model) {
    decoder *shape = &model.shape;
    size_t window = config_flag(b, "use_sliding_window", false) ? config_window(b, 4096) : 0;
    value_id x = decoder_embed(b, shape, "embed_tokens");
    FOR_EACH_LAYER(b, i, shape->layers) {
        tensors_scope(b, "layers.%zu.", i);
        model.attention.window = layer_window(b, shape, i, window, (int64_t)i >= model.full_layers);
        value_id normed = norm(b, shape, x, "input_layernorm");
        x = op_add(b, x, self_attention(b, shape, normed, "self_attn", model.attention));
        x = op_add(b, x, feed_forward(b, &model, norm(b, shape, x, "post_attention_layernorm"), i));
    }
    set_logits(b, decoder_logits(b, shape, x, "norm"));
}

static qwen read_qwen2(builder *b, decoder_defaults defaults, double base, int64_t full_layers) {
    qwen model = {.shape = decoder_read(b, defaults), .attention.projection_bias = true};
    model.attention.rope =
        decoder_rotary(b, &model.shape, (rotary_defaults){.base = base, .takes_mrope = true});
    model.full_layers = config_integer(b, "max_window_layers", full_layers);
    return model;
}

static qwen read_qwen3(builder *b, decoder_defaults defaults, double base) {
    qwen model = read_qwen2(b, defaults, base, 28);
    model.attention.head_norms = true;
    model.attention.projection_bias = model.attention.output_bias =
        config_flag(b, "attention_bias", false);
    return model;
}

static void read_mixture(builder *b, qwen *model, size_t count, size_t inner, size_t chosen) {
    mixture_defaults keys = {.count_key = "num_experts",
                             .count_alias = "num_local_experts",
                             .count = count,
                             .chosen = chosen};
    model->experts = mixture_read(b, keys, config_size(b, "moe_intermediate_size", inner));
    model->full_layers = 0;
}

static void build_qwen2(builder *b) {
    build(b, read_qwen2(b, (decoder_defaults){.context = 32768, .epsilon = 1e-6}, 1e4, 28));
}

static void build_qwen3(builder *b) {
    build(b, read_qwen3(b, (decoder_defaults){.context = 32768, .head_size = 128, .epsilon = 1e-6},
                        1e4));
}

static void build_qwen3_moe(builder *b) {
    static const decoder_defaults defaults = {.vocabulary = 151936,
                                              .context = 32768,
                                              .layers = 24,
                                              .width = 2048,
                                              .inner = 6144,
                                              .key_heads = 4,
                                              .epsilon = 1e-6};
    qwen model = read_qwen3(b, defaults, 1e4);
    read_mixture(b, &model, 128, 768, 8);
    model.experts.rule.normalized = config_flag(b, "norm_topk_prob", false);
    build(b, model);
}

static void build_qwen2_vl(builder *b) {
    static const decoder_defaults defaults = {.vocabulary = 152064,
                                              .context = 32768,
                                              .layers = 80,
                                              .width = 8192,
                                              .inner = 29568,
                                              .heads = 64,
                                              .key_heads = 8,
                                              .epsilon = 1e-5};
    enter_text_part(b);
    build(b, read_qwen2(b, defaults, 1e6, 80));
}

static void build_qwen3_vl(builder *b) {
    static const decoder_defaults defaults = {.vocabulary = 151936,
                                              .context = 128000,
                                              .inner = 22016,
                                              .key_heads = 32,
                                              .head_size = 128,
                                              .epsilon = 1e-6};
    enter_text_part(b);
    build(b, read_qwen3(b, defaults, 5e5));
}

static void build_qwen3_vl_moe(builder *b) {
    static const decoder_defaults defaults = {.vocabulary = 151936,
                                              .context = 128000,
                                              .layers = 24,
                                              .width = 2048,
                                              .inner = 5632,
                                              .heads = 16,
                                              .key_heads = 16,
                                              .epsilon = 1e-6};
    enter_text_part(b);
    qwen model = read_qwen3(b, defaults, 5e5);
    read_mixture(b, &model, 60, 1408, 4);
    build(b, model);
}

const architecture qwen_architectures[] = {DECODER("qwen2", build_qwen2),
                                           DECODER("qwen2_vl", build_qwen2_vl),
                                           DECODER("qwen2_5_vl", build_qwen2_vl),
                                           DECODER("qwen3", build_qwen3),
                                           DECODER("qwen3_vl", build_qwen3_vl),
                                           DECODER("qwen3_moe", build_qwen3_moe),
                                           DECODER("qwen3_vl_moe", build_qwen3_vl_moe),
                                           {0}};
