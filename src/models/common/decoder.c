#include "models/common/decoder.h"

static size_t size_or(size_t given, size_t llamas) {
    return given ? given : llamas;
}

static const char *text_or(const char *given, const char *llamas) {
    return given ? given : llamas;
}

decoder decoder_read(builder *b, decoder_defaults defaults) {
    decoder model = {.tied = defaults.tied};
    b->spec->traits.vocabulary = config_size(b, "vocab_size", size_or(defaults.vocabulary, 32000));
    model.layers = config_size(b, "num_hidden_layers", size_or(defaults.layers, 32));
    model.width = config_size(b, "hidden_size", size_or(defaults.width, 4096));
    model.inner = config_size(b, "intermediate_size", size_or(defaults.inner, 11008));
    model.heads = config_size(b, "num_attention_heads", size_or(defaults.heads, 32));
    bool ungrouped = !config_has(b, "num_key_value_heads") &&
                     !config_optional_size(b, "num_key_value_heads", defaults.key_heads);
    model.key_heads =
        ungrouped ? model.heads : config_size(b, "num_key_value_heads", defaults.key_heads);
    config_share(b, model.heads, "num_attention_heads", model.key_heads, "num_key_value_heads");
    if (model.width < model.heads && !defaults.head_size && !config_has(b, "head_dim"))
        config_refuse(b, "hidden_size is below num_attention_heads");
    model.head_size =
        config_size(b, "head_dim", size_or(defaults.head_size, model.width / model.heads));
    model.epsilon =
        config_number(b, text_or(defaults.epsilon_key, "rms_norm_eps"), defaults.epsilon);
    model.activate = config_activation(b, text_or(defaults.activation_key, "hidden_act"),
                                       text_or(defaults.activation, "silu"));
    model.context = config_size(b, "max_position_embeddings", size_or(defaults.context, 2048));
    b->spec->traits.context = model.context;
    return model;
}

rotary_id decoder_rotary(builder *b, const decoder *model, rotary_defaults defaults) {
    bool whole = defaults.partial == 0;
    defaults.head_size = size_or(defaults.head_size, model->head_size);
    defaults.context = model->context;
    if (whole) defaults.partial = 1;
    rotary_id rope = config_rotary(b, defaults);
    if (whole && b->spec->network.rotaries.items[rope].width != defaults.head_size)
        config_refuse(b, "partial_rotary_factor is not supported for this architecture");
    return rope;
}

/* ---- The two ends ---- */

value_id decoder_embed(builder *b, decoder *model, const char *name) {
    static const char *const bases[] = {"model.language_model.",
                                        "language_model.model.",
                                        "language_model.",
                                        "model.",
                                        "backbone.",
                                        "gpt_neox.",
                                        NULL};
    tensors_base_among(b, bases);
    tensors_ignore(b, "*.rotary_emb.inv_freq");
    tensors_ignore(b, "mtp.*"); // layers that draft tokens
    model->embeddings = input_embeddings(b, name, model->width, model->tied);
    return op_embed(b, SIDE_TARGET, INPUT_IDS, model->embeddings);
}

value_id decoder_head(builder *b, const decoder *model, value_id x) {
    return op_linear(b, x, output_embeddings(b, model->embeddings, model->tied), NO_WEIGHT);
}

value_id decoder_logits(builder *b, const decoder *model, value_id x, const char *name) {
    tensors_at_base(b);
    return decoder_head(b, model, norm(b, model, x, name));
}

value_id capped(builder *b, value_id x, double cap) {
    return cap > 0 ? op_scale(b, op_activate(b, op_scale(b, x, 1 / cap), ACTIVATION_TANH), cap) : x;
}

/* ---- Kinds of layer ---- */

layer_kind config_layer(builder *b, const decoder *model, const char *key, size_t layer,
                        unsigned kinds, layer_kind fallback) {
    static const struct {
        const char *name;
        layer_kind kind;
    } known[] = {
        {"full_attention", LAYER_FULL},
        {"attention", LAYER_FULL},
        {"sliding_attention", LAYER_SLIDING},
        {"linear_attention", LAYER_RECURRENT},
        {"mamba", LAYER_RECURRENT},
        {"conv", LAYER_RECURRENT},
        {"dense", LAYER_DENSE},
        {"mlp", LAYER_DENSE},
        {"sparse", LAYER_EXPERTS},
        {"moe", LAYER_EXPERTS},
    };
    const json *list = config_get(b, key);
    if (list && (list->type != JSON_ARRAY || list->count != model->layers))
        config_refuse(b, "%s must list one type for each of %zu layers (num_hidden_layers)", key,
                      model->layers);
    if (!list || b->status != LQ_OK) return fallback;
    const json *type = &list->items[layer];
    span name = type->type == JSON_STRING ? type->string : span_from(json_type_name(type->type));
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (span_is(name, known[i].name) && kinds & known[i].kind) return known[i].kind;
    config_refuse(b, "%s: \"%.*s\" is not supported", key, SPAN_ARGS(name));
    return fallback;
}

size_t config_window(builder *b, size_t fallback) {
    if (config_has(b, "sliding_window")) return config_size(b, "sliding_window", REQUIRED);
    return config_optional_size(b, "sliding_window", fallback);
}

size_t layer_window(builder *b, const decoder *model, size_t layer, size_t window, bool slides) {
    layer_kind kind = config_layer(b, model, "layer_types", layer, LAYER_FULL | LAYER_SLIDING,
                                   slides && window ? LAYER_SLIDING : LAYER_FULL);
    if (kind == LAYER_SLIDING && !window)
        config_refuse(b, "layer_types has sliding_attention, but no sliding_window is in use");
    return kind == LAYER_SLIDING ? window : 0;
}

/* ---- Blocks ---- */

static value_id norm_of_size(builder *b, const decoder *model, value_id x, const char *name,
                             size_t size) {
    weight gain = tensor_vector(b, name, "weight", size);
    if (model->offset_gains) gain = affine_vector(b, gain, 1, 1);
    return op_norm(b, x, gain, NO_WEIGHT, false, model->epsilon);
}

value_id norm(builder *b, const decoder *model, value_id x, const char *name) {
    return norm_of_size(b, model, x, name, width_of(b, x));
}

value_id head_norm(builder *b, const decoder *model, value_id x, const char *name) {
    return norm_of_size(b, model, x, name, model->head_size);
}

projections project_heads(builder *b, const decoder *model, value_id x, bool biased) {
    projections out;
    out.queries = dense(b, x, "q_proj", model->heads * model->head_size, biased);
    out.keys = dense(b, x, "k_proj", model->key_heads * model->head_size, biased);
    out.values = dense(b, x, "v_proj", model->key_heads * model->head_size, biased);
    return out;
}

value_id attend_causally(builder *b, const decoder *model, projections in, attention_layer layer) {
    size_t size = model->head_size;
    if (layer.head_norms) {
        in.queries = head_norm(b, model, in.queries, "q_norm");
        in.keys = head_norm(b, model, in.keys, "k_norm");
    }
    in.queries = op_rotate(b, in.queries, layer.rope, size, 0);
    in.keys =
        op_cache(b, op_rotate(b, in.keys, layer.rope, size, 0), CONTENT_KEYS, size, layer.window);
    in.values = op_cache(b, in.values, CONTENT_VALUES, size, layer.window);
    attention options = scaled_attention(size);
    options.mask = (attention_mask){.causal = true, .before = layer.window};
    options.softcap = (float)layer.softcap;
    if (layer.scale > 0) options.scale = (float)layer.scale;
    return op_attend(b, in.queries, in.keys, in.values, options, NO_WEIGHT, layer.sinks);
}

value_id self_attention(builder *b, const decoder *model, value_id x, const char *module,
                        attention_layer layer) {
    tensors_enter(b, module);
    x = attend_causally(b, model, project_heads(b, model, x, layer.projection_bias), layer);
    x = dense(b, x, "o_proj", model->width, layer.output_bias);
    tensors_leave(b);
    return x;
}

value_id gated(builder *b, const decoder *model, value_id gate, value_id up) {
    return op_multiply(b, op_activate(b, gate, model->activate), up);
}

value_id gated_feed_forward(builder *b, const decoder *model, value_id x, const char *module,
                            size_t inner, bool biased) {
    tensors_enter(b, module);
    value_id gate = dense(b, x, "gate_proj", inner, biased);
    x = gated(b, model, gate, dense(b, x, "up_proj", inner, biased));
    x = dense(b, x, "down_proj", model->width, biased);
    tensors_leave(b);
    return x;
}

value_id fused_feed_forward(builder *b, const decoder *model, value_id x, const char *first,
                            const char *second, size_t inner) {
    fused_layer both = fused_dense(b, x, first, 2 * inner, false);
    value_id gate = fused_part(b, x, both, 0, inner);
    return dense(b, gated(b, model, gate, fused_part(b, x, both, inner, inner)), second,
                 model->width, false);
}
