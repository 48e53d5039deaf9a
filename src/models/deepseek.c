/* DeepSeek-V3, and the GLM models that follow it. After a few dense layers, the feed-forward is a
 * mixture of experts with sigmoid routing, beside a shared one. glm4_moe has ordinary attention,
 * and the others latent attention:
 *
 *   c, r = projections of x;  a head's key = [up_k(norm(c)), rotated r], and its value
 * up_v(norm(c))
 *
 * Only norm(c) and r are cached, as the one key and value of all heads. For that, each head's up_k
 * moves onto its query, and its up_v onto its result. */
#include "models/common/experts.h"

#include <stdio.h>

typedef struct latent_sizes {
    size_t query_rank;     /* 0: queries are projected directly */
    size_t rank;           /* of c; 0 for ordinary attention */
    size_t still, turning; /* a key's channels that don't rotate, and those that do */
    size_t value;
} latent_sizes;

typedef struct deepseek {
    decoder shape;
    attention_layer attention;
    latent_sizes latent;
    mixture experts;
    size_t dense_layers;
} deepseek;

static value_id latent_attention(builder *b, const deepseek *model, value_id x) {
    const double epsilon = 1e-6; // whatever rms_norm_eps says
    const latent_sizes size = model->latent;
    size_t heads = model->shape.heads, head = size.still + size.turning,
           cached = size.rank + size.turning;
    bool biased = model->attention.projection_bias;
    tensors_enter(b, "self_attn");
    fused_layer down = fused_dense(b, x, "kv_a_proj_with_mqa", cached, biased);
    value_id values = fused_part(b, x, down, 0, size.rank);
    value_id keys = fused_part(b, x, down, size.rank, size.turning);
    if (size.query_rank)
        x = rms_norm(b, dense(b, x, "q_a_proj", size.query_rank, biased), "q_a_layernorm",
                     size.query_rank, epsilon);
    fused_layer query =
        fused_dense(b, x, size.query_rank ? "q_b_proj" : "q_proj", heads * head, false);
    value_id still = fused_head_part(b, x, query, 0, size.still, head);
    value_id turning = fused_head_part(b, x, query, size.still, size.turning, head);

    weight up = weight_stacked(
        tensor_matrix(b, "kv_b_proj", "weight", heads * (size.still + size.value), size.rank),
        heads);
    still = op_grouped_linear(b, still, 0, weight_transposed(weight_rows(up, 0, size.still)),
                              NO_WEIGHT);
    value_id queries = op_rotate(b, op_concat_heads(b, still, turning, heads),
                                 model->attention.rope, cached, size.rank);
    values = rms_norm(b, values, "kv_a_layernorm", size.rank, epsilon);
    keys = op_rotate(b, op_concat(b, values, keys), model->attention.rope, cached, size.rank);
    attention options = {.head_size = cached,
                         .value_size = size.rank,
                         .scale = (float)model->attention.scale,
                         .mask.causal = true};
    x = cached_attention(b, queries, keys, values, options, NO_WEIGHT);
    x = op_grouped_linear(b, x, 0, weight_rows(up, size.still, size.value), NO_WEIGHT);
    x = dense(b, x, "o_proj", model->shape.width, biased);
    tensors_leave(b);
    return x;
}

static value_id feed_forward(builder *b, const deepseek *model, value_id x, size_t layer) {
    const decoder *shape = &model->shape;
    layer_kind kind = config_layer(b, shape, "mlp_layer_types", layer, LAYER_DENSE | LAYER_EXPERTS,
                                   layer < model->dense_layers ? LAYER_DENSE : LAYER_EXPERTS);
    if (kind == LAYER_DENSE) return gated_feed_forward(b, shape, x, "mlp", shape->inner, false);
    size_t shared = config_optional_size(b, "n_shared_experts", 1) * model->experts.inner;
    if (!shared) tensors_ignore(b, "*.shared_experts.*"); // transformers saves empty ones
    tensors_enter(b, "mlp");
    value_id routed = routed_feed_forward(b, shape, &model->experts, x);
    x = shared ? op_add(b, routed, gated_feed_forward(b, shape, x, "shared_experts", shared, false))
               : routed;
    tensors_leave(b);
    return x;
}

/* Layers that draft tokens follow the last. */
static void ignore_drafting_layers(builder *b, size_t layers) {
    enum { MOST = 16 };
    size_t count = max_size(1, config_optional_size(b, "num_nextn_predict_layers", 1));
    for (size_t i = layers; i < layers + min_size(count, MOST); i++) {
        char pattern[MAX_TENSOR_NAME];
        snprintf(pattern, sizeof pattern, "*layers.%zu.*", i);
        tensors_ignore(b, pattern);
    }
}

static void build(builder *b, deepseek model) {
    decoder *shape = &model.shape;
    model.attention.projection_bias = config_flag(b, "attention_bias", false);
    if (config_size(b, "moe_layer_freq", 1) != 1)
        config_refuse(b, "moe_layer_freq is not supported unless it is 1");
    value_id x = decoder_embed(b, shape, "embed_tokens");
    FOR_EACH_LAYER(b, i, shape->layers) {
        tensors_scope(b, "layers.%zu.", i);
        value_id normed = norm(b, shape, x, "input_layernorm");
        x = op_add(b, x,
                   model.latent.rank
                       ? latent_attention(b, &model, normed)
                       : self_attention(b, shape, normed, "self_attn", model.attention));
        x = op_add(b, x, feed_forward(b, &model, norm(b, shape, x, "post_attention_layernorm"), i));
    }
    ignore_drafting_layers(b, shape->layers);
    set_logits(b, decoder_logits(b, shape, x, "norm"));
}

/* A scaled rotary also makes the scores larger. */
static void read_latent(builder *b, deepseek *model, size_t query_rank, size_t still,
                        size_t value) {
    latent_sizes *size = &model->latent;
    size->query_rank = config_optional_size(b, "q_lora_rank", query_rank);
    size->rank = config_size(b, "kv_lora_rank", 512);
    size->still = config_size(b, "qk_nope_head_dim", still);
    size->turning = config_size(b, "qk_rope_head_dim", 64);
    size->value = config_size(b, "v_head_dim", value);
    bool interleaved = config_flag(b, "rope_interleave", true);
    rotary_id rope = decoder_rotary(
        b, &model->shape,
        (rotary_defaults){.head_size = size->turning, .base = 1e4, .interleaved = interleaved});
    double factor = b->spec->network.rotaries.items[rope].settings.factor;
    double magnitude =
        rotary_yarn_magnitude(factor, config_rotary_number(b, rope, "mscale_all_dim", 0));
    model->attention.rope = rope;
    model->attention.scale = magnitude * magnitude / sqrt((double)(size->still + size->turning));
}

static void build_deepseek_v3(builder *b) {
    deepseek model = {.shape = decoder_read(b, (decoder_defaults){.vocabulary = 129280,
                                                                  .context = 4096,
                                                                  .layers = 61,
                                                                  .width = 7168,
                                                                  .inner = 18432,
                                                                  .heads = 128,
                                                                  .head_size = 64,
                                                                  .epsilon = 1e-6})};
    model.experts = sigmoid_mixture_read(
        b,
        (sigmoid_defaults){
            .count = 256, .inner = 2048, .chosen = 8, .groups = 8, .kept_groups = 4, .scale = 2.5});
    model.dense_layers = config_optional_size(b, "first_k_dense_replace", 3);
    read_latent(b, &model, 1536, 128, 128);
    build(b, model);
}

static void build_glm4_moe_lite(builder *b) {
    deepseek model = {.shape = decoder_read(b, (decoder_defaults){.vocabulary = 154880,
                                                                  .context = 202752,
                                                                  .layers = 47,
                                                                  .width = 2048,
                                                                  .inner = 10240,
                                                                  .heads = 20,
                                                                  .head_size = 64,
                                                                  .epsilon = 1e-5}),
                      .dense_layers = 1};
    model.experts = sigmoid_mixture_read(
        b,
        (sigmoid_defaults){
            .count = 64, .inner = 1536, .chosen = 4, .groups = 1, .kept_groups = 1, .scale = 1.8});
    read_latent(b, &model, 768, 192, 256);
    build(b, model);
}

static void build_glm4_moe(builder *b) {
    deepseek model = {.shape = decoder_read(b, (decoder_defaults){.vocabulary = 151552,
                                                                  .context = 131072,
                                                                  .layers = 46,
                                                                  .inner = 10944,
                                                                  .heads = 96,
                                                                  .key_heads = 8,
                                                                  .epsilon = 1e-5})};
    model.experts = sigmoid_mixture_read(
        b,
        (sigmoid_defaults){
            .count = 128, .inner = 1408, .chosen = 8, .groups = 1, .kept_groups = 1, .scale = 1});
    model.dense_layers = config_optional_size(b, "first_k_dense_replace", 1);
    model.attention.rope =
        decoder_rotary(b, &model.shape, (rotary_defaults){.base = 1e4, .partial = 0.5});
    model.attention.head_norms = config_flag(b, "use_qk_norm", false);
    build(b, model);
}

const architecture deepseek_architectures[] = {DECODER("deepseek_v3", build_deepseek_v3),
                                               DECODER("glm4_moe", build_glm4_moe),
                                               DECODER("glm4_moe_lite", build_glm4_moe_lite),
                                               {0}};
