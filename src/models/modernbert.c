/* ModernBERT: a pre-norm encoder with rotary positions and a gated feed-forward layer. Two layers
 * in three see only a window around each token, and have a rotary of their own.
 *
 *   each layer:  x += attention(norm(x));  x += feed-forward(norm(x))
 *   each head begins with norm(activation(dense(x))) */
#include "models/common/decoder.h"
#include "models/common/encoder_heads.h"

static value_id normalize(builder *b, const decoder *shape, value_id x, const char *name) {
    if (config_flag(b, "norm_bias", false)) return layer_norm(b, x, name, shape->epsilon);
    return op_norm(b, x, tensor_vector(b, name, "weight", shape->width), NO_WEIGHT, true,
                   shape->epsilon);
}

/* `reach` counts the query's own token, and is 0 for no limit. */
static value_id attend(builder *b, const decoder *shape, value_id x, rotary_id rope, size_t reach) {
    bool biased = config_flag(b, "attention_bias", false);
    size_t width = shape->width, size = shape->head_size;
    fused_layer all = fused_dense(b, x, "attn.Wqkv", 3 * width, biased);
    value_id parts[3];
    for (size_t i = 0; i < COUNT_OF(parts); i++) parts[i] = fused_part(b, x, all, i * width, width);
    for (size_t i = 0; i < 2; i++) parts[i] = op_rotate(b, parts[i], rope, size, 0);
    attention options = scaled_attention(size);
    options.mask = (attention_mask){.before = reach, .after = reach};
    x = op_attend(b, parts[0], parts[1], parts[2], options, NO_WEIGHT, NO_WEIGHT);
    return dense(b, x, "attn.Wo", width, biased);
}

static value_id feed_forward(builder *b, const decoder *shape, value_id x) {
    bool biased = config_flag(b, "mlp_bias", false);
    fused_layer both = fused_dense(b, x, "mlp.Wi", 2 * shape->inner, biased);
    value_id gate = fused_part(b, x, both, 0, shape->inner);
    x = gated(b, shape, gate, fused_part(b, x, both, shape->inner, shape->inner));
    return dense(b, x, "mlp.Wo", shape->width, biased);
}

static value_id encode(builder *b, const decoder *shape) {
    if (config_has(b, "rope_scaling")) config_refuse(b, "rope_scaling is not supported");
    rotary_id global = decoder_rotary(b, shape,
                                      (rotary_defaults){.base = 160000,
                                                        .base_key = "global_rope_theta",
                                                        .layer_type = "full_attention"});
    rotary_id local = decoder_rotary(b, shape,
                                     (rotary_defaults){.base = 10000,
                                                       .base_key = "local_rope_theta",
                                                       .layer_type = "sliding_attention"});
    size_t reach = config_size(b, "local_attention", 128) / 2 + 1;
    size_t period = config_size(b, "global_attn_every_n_layers", 3);
    tensors_base(b, "model.");
    tensors_scope(b, "embeddings.");
    weight words =
        tensor_matrix(b, "tok_embeddings", "weight", b->spec->traits.vocabulary, shape->width);
    value_id x = normalize(b, shape, op_embed(b, SIDE_SOURCE, INPUT_IDS, words), "norm");
    FOR_EACH_LAYER(b, i, shape->layers) {
        tensors_scope(b, "layers.%zu.", i);
        size_t window = layer_window(b, shape, i, reach, i % period != 0);
        value_id normed = i ? normalize(b, shape, x, "attn_norm") : x;
        x = op_add(b, x, attend(b, shape, normed, window ? local : global, window));
        x = op_add(b, x, feed_forward(b, shape, normalize(b, shape, x, "mlp_norm")));
    }
    tensors_at_base(b);
    return normalize(b, shape, x, "final_norm");
}

/* Where all scores are equal, attention gives the mean. */
static value_id pool(builder *b, const decoder *shape, value_id x) {
    if (strcmp(config_text(b, "classifier_pooling", "cls"), "cls") == 0) return x;
    config_only_text(b, "classifier_pooling", "mean");
    value_id zeros = op_affine(b, x, 0, 0);
    return op_attend(b, zeros, zeros, x, scaled_attention(shape->head_size), NO_WEIGHT, NO_WEIGHT);
}

static void add_head(builder *b, const decoder *shape, value_id x) {
    head_kind kind = class_ends_with(b, "ForQuestionAnswering")
                         ? HEAD_SPANS
                         : published_head(b, "classifier", "head.dense");
    if (kind == HEAD_HIDDEN) return;
    if (kind == HEAD_CLASSES) x = pool(b, shape, x);
    tensors_top(b);
    x = dense(b, x, "head.dense", shape->width, config_flag(b, "classifier_bias", false));
    x = op_activate(b, x, config_activation(b, "classifier_activation", "gelu"));
    x = normalize(b, shape, x, "head.norm");
    if (kind == HEAD_CLASSES) set_classes(b, x, "classifier");
    if (kind == HEAD_TOKEN_CLASSES) set_token_head(b, kind, x);
    if (kind == HEAD_SPANS) set_head(b, kind, dense(b, x, "classifier", 2, true), ROWS_ALL);
    if (kind != HEAD_WORDS) return;
    set_words(b, x, "decoder",
              config_flag(b, "decoder_bias", true)
                  ? tensor_vector(b, "decoder", "bias", b->spec->traits.vocabulary)
                  : NO_WEIGHT);
}

static void build(builder *b) {
    decoder shape = decoder_read(b, (decoder_defaults){.vocabulary = 50368,
                                                       .context = 8192,
                                                       .layers = 22,
                                                       .width = 768,
                                                       .inner = 1152,
                                                       .heads = 12,
                                                       .epsilon = 1e-5,
                                                       .epsilon_key = "norm_eps",
                                                       .activation = "gelu",
                                                       .activation_key = "hidden_activation"});
    shape.head_size =
        config_share(b, shape.width, "hidden_size", shape.heads, "num_attention_heads");
    value_id states = encode(b, &shape);
    set_head(b, HEAD_HIDDEN, states, ROWS_ALL);
    add_head(b, &shape, states);
}

const architecture modernbert_architectures[] = {ENCODER("modernbert", build), {0}};
