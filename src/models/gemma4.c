/* Gemma 4 has Gemma 3's layers, with plain gains, unscaled scores, normalized values, and larger
 * heads in its global layers. Each layer's result is multiplied by a stored number. Besides:
 *
 * - The last layers may have no keys or values, and read those of the last layer of their kind.
 * - Each layer may gate in an embedding of its own, after its feed-forward.
 * - A mixture of experts may run beside the feed-forward. */
#include "models/common/experts.h"

#include <stdio.h>

/* What the layers of one kind, sliding or global, have in common. */
typedef struct layer_family {
    rotary_id rope; /* none until the first of them */
    size_t head_size;
    value_id keys, values; /* the caches of the latest */
} layer_family;

typedef struct gemma4 {
    decoder shape;
    size_t usual_window;
    size_t first_sharing; /* the first layer that has no cache of its own */
    size_t layer_width;   /* of a layer's own embedding; 0 if there is none */
    mixture experts;      /* may be of none */
    layer_family sliding, global;
} gemma4;

static value_id plain_norm(builder *b, const decoder *model, value_id x, size_t size) {
    return op_norm(b, x, uniform_vector(b, size, 1), NO_WEIGHT, false, model->epsilon);
}

static void override_heads(builder *b, decoder *shape, const json *settings) {
    if (settings->type != JSON_OBJECT) config_refuse(b, "per_layer_config must hold objects");
    FOR_EACH_INDEX(b, i, settings->count) {
        span key = settings->items[i].key;
        if (!span_is(key, "head_dim") && !span_is(key, "num_key_value_heads"))
            config_refuse(b, "per_layer_config: %.*s is not supported", SPAN_ARGS(key));
    }
    const json *outer = b->section;
    b->section = settings;
    shape->head_size = config_size(b, "head_dim", shape->head_size);
    shape->key_heads = config_size(b, "num_key_value_heads", shape->key_heads);
    b->section = outer;
}

/* transformers saves a per_layer_config in place of the published global_* keys. */
static decoder shape_of_layer(builder *b, decoder shape, size_t layer, bool global) {
    const json *all = config_get(b, "per_layer_config");
    if (all && all->type != JSON_OBJECT) config_refuse(b, "per_layer_config must be an object");
    FOR_EACH_INDEX(b, i, all ? all->count : 0) {
        if (strtoull(all->items[i].key.data, NULL, 10) == layer)
            override_heads(b, &shape, &all->items[i]);
    }
    if (all || !global) return shape;
    shape.head_size = config_size(b, "global_head_dim", 512);
    if (config_flag(b, "attention_k_eq_v", false))
        shape.key_heads = config_size(b, "num_global_key_value_heads", shape.key_heads);
    return shape;
}

static rotary_id read_rotary(builder *b, const decoder *shape, bool global) {
    static const char usual[] = "{\"full_attention\": {\"rope_type\": \"proportional\", "
                                "\"partial_rotary_factor\": 0.25, \"rope_theta\": 1e6}}";
    return decoder_rotary(
        b, shape,
        (rotary_defaults){.base = 1e4,
                          .parameters = usual,
                          .layer_type = global ? "full_attention" : "sliding_attention"});
}

/* A global layer's values may be its keys, from before their norm and rotation. */
static void fill_caches(builder *b, const decoder *shape, value_id x, size_t window,
                        layer_family *kin) {
    bool biased = config_flag(b, "attention_bias", false);
    size_t size = shape->head_size, width = shape->key_heads * size;
    value_id keys = dense(b, x, "k_proj", width, biased);
    value_id values = !window && config_flag(b, "attention_k_eq_v", false)
                          ? keys
                          : dense(b, x, "v_proj", width, biased);
    keys = op_rotate(b, head_norm(b, shape, keys, "k_norm"), kin->rope, size, 0);
    values = plain_norm(b, shape, values, size);
    kin->keys = op_cache(b, keys, CONTENT_KEYS, size, window);
    kin->values = op_cache(b, values, CONTENT_VALUES, size, window);
}

static void ignore_own_keys(builder *b) {
    char pattern[2 * MAX_TENSOR_NAME];
    snprintf(pattern, sizeof pattern, "%s[kv]_*", b->scope);
    tensors_ignore(b, pattern);
}

static value_id attend(builder *b, gemma4 *model, value_id x, size_t layer) {
    size_t window = layer_window(b, &model->shape, layer, config_window(b, model->usual_window),
                                 (layer + 1) % 6 != 0);
    if (layer + 1 == model->shape.layers) window = 0;
    decoder shape = shape_of_layer(b, model->shape, layer, !window);
    layer_family *kin = window ? &model->sliding : &model->global;
    if (!kin->rope)
        *kin =
            (layer_family){.rope = read_rotary(b, &shape, !window), .head_size = shape.head_size};
    if (kin->head_size != shape.head_size)
        config_refuse(b, "per_layer_config: layers of one type must have one head_dim");

    bool biased = config_flag(b, "attention_bias", false);
    tensors_enter(b, "self_attn");
    value_id queries = dense(b, x, "q_proj", shape.heads * shape.head_size, biased);
    if (layer < model->first_sharing)
        fill_caches(b, &shape, x, window, kin);
    else
        ignore_own_keys(b);
    if (!kin->keys)
        config_refuse(b, "num_kv_shared_layers leaves layer %zu no earlier one of its type", layer);
    queries = op_rotate(b, head_norm(b, &shape, queries, "q_norm"), kin->rope, shape.head_size, 0);
    attention options = {.head_size = shape.head_size,
                         .value_size = shape.head_size,
                         .scale = 1,
                         .mask = {.causal = true, .before = window}};
    x = dense(b, op_attend(b, queries, kin->keys, kin->values, options, NO_WEIGHT, NO_WEIGHT),
              "o_proj", shape.width, biased);
    tensors_leave(b);
    return x;
}

/* The router has a norm of its own. */
static value_id routed(builder *b, const gemma4 *model, value_id x) {
    const decoder *shape = &model->shape;
    const mixture *experts = &model->experts;
    weight gain = affine_vector(b, tensor_vector(b, "router", "scale", shape->width),
                                (float)(1 / sqrt((double)shape->width)), 0);
    value_id logits = dense(b, op_norm(b, x, gain, NO_WEIGHT, false, shape->epsilon), "router.proj",
                            experts->count, false);
    value_id route = op_route(b, logits, experts->rule, NO_WEIGHT,
                              tensor_vector(b, "router", "per_expert_scale", experts->count));
    x = norm(b, shape, x, "pre_feedforward_layernorm_2");
    x = gated_experts(b, shape, x, route, read_experts(b, shape, experts, USUAL_EXPERT_NAMES));
    return norm(b, shape, x, "post_feedforward_layernorm_2");
}

static value_id feed_forward(builder *b, const gemma4 *model, value_id x, size_t layer) {
    const decoder *shape = &model->shape;
    bool wide = layer >= model->first_sharing && config_flag(b, "use_double_wide_mlp", false);
    value_id y = norm(b, shape, x, "pre_feedforward_layernorm");
    y = gated_feed_forward(b, shape, y, "mlp", (wide ? 2 : 1) * shape->inner, false);
    if (!model->experts.count) return y;
    y = norm(b, shape, y, "post_feedforward_layernorm_1");
    return op_add(b, y, routed(b, model, x));
}

/* Every layer's, side by side: a second table's rows, mixed with a projection of x. */
static value_id layer_embeddings(builder *b, const gemma4 *model, value_id x) {
    const decoder *shape = &model->shape;
    size_t width = shape->layers * model->layer_width;
    size_t words = config_size(b, "vocab_size_per_layer_input", 262144);
    if (words < b->spec->traits.vocabulary)
        config_refuse(b, "vocab_size_per_layer_input is below vocab_size");
    value_id own = op_embed(b, SIDE_TARGET, INPUT_IDS,
                            tensor_matrix(b, "embed_tokens_per_layer", "weight", words, width));
    own = op_scale(b, own, sqrt((double)model->layer_width));
    x = op_scale(b, dense(b, x, "per_layer_model_projection", width, false),
                 1 / sqrt((double)shape->width));
    x = rms_norm(b, x, "per_layer_projection_norm", model->layer_width, shape->epsilon);
    return op_scale(b, op_add(b, x, own), M_SQRT1_2);
}

static value_id gate_in(builder *b, const decoder *shape, value_id x, value_id embedding) {
    x = gated(b, shape, dense(b, x, "per_layer_input_gate", width_of(b, embedding), false),
              embedding);
    return norm(b, shape, dense(b, x, "per_layer_projection", shape->width, false),
                "post_per_layer_input_norm");
}

static gemma4 read_model(builder *b, bool unified) {
    enter_text_part(b);
    gemma4 model = {.usual_window = unified ? 1024 : 512};
    model.shape = decoder_read(b, (decoder_defaults){.vocabulary = 262144,
                                                     .context = unified ? 262144 : 131072,
                                                     .layers = 30,
                                                     .width = 2304,
                                                     .inner = 9216,
                                                     .heads = 8,
                                                     .key_heads = 4,
                                                     .head_size = 256,
                                                     .epsilon = 1e-6,
                                                     .tied = true,
                                                     .activation = "gelu_pytorch_tanh",
                                                     .activation_key = "hidden_activation"});
    config_only_text(b, "use_bidirectional_attention", "vision");
    size_t sharing = config_optional_size(b, "num_kv_shared_layers", 0);
    model.first_sharing = model.shape.layers - min_size(sharing, model.shape.layers);
    model.layer_width = config_optional_size(b, "hidden_size_per_layer_input", unified ? 0 : 256);
    if (!config_flag(b, "enable_moe_block", false)) return model;
    mixture_defaults keys = {.count_key = "num_experts", .chosen_key = "top_k_experts"};
    model.experts = mixture_read(b, keys, config_size(b, "moe_intermediate_size", REQUIRED));
    return model;
}

static void build(builder *b, gemma4 model) {
    decoder *shape = &model.shape;
    size_t own = model.layer_width;
    value_id x = op_scale(b, decoder_embed(b, shape, "embed_tokens"), sqrt((double)shape->width));
    value_id embeddings = own ? layer_embeddings(b, &model, x) : 0;
    FOR_EACH_LAYER(b, i, shape->layers) {
        tensors_scope(b, "layers.%zu.", i);
        value_id change = attend(b, &model, norm(b, shape, x, "input_layernorm"), i);
        x = op_add(b, x, norm(b, shape, change, "post_attention_layernorm"));
        x = op_add(b, x,
                   norm(b, shape, feed_forward(b, &model, x, i), "post_feedforward_layernorm"));
        if (own) x = op_add(b, x, gate_in(b, shape, x, op_slice(b, embeddings, i * own, own)));
        const float *scalar = read_floats(b, tensor_vector(b, "layer_scalar", NULL, 1));
        if (scalar) x = op_scale(b, x, *scalar);
    }
    x = decoder_logits(b, shape, x, "norm");
    set_logits(b, capped(b, x, config_number(b, "final_logit_softcapping", 0)));
}

static void build_gemma4(builder *b) {
    build(b, read_model(b, false));
}

static void build_unified(builder *b) {
    build(b, read_model(b, true));
}

const architecture gemma4_architectures[] = {DECODER("gemma4", build_gemma4),
                                             DECODER("gemma4_text", build_gemma4),
                                             DECODER("gemma4_unified", build_unified),
                                             DECODER("gemma4_unified_text", build_unified),
                                             {0}};
