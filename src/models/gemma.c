/* Gemma is Llama with its embeddings times √width, gains of 1 + w, and GELU.
 *
 * Gemma 2 also normalizes each sublayer's result, caps its scores and logits, and gives every
 * second layer a window. Gemma 3 normalizes queries and keys in place of capping scores. Five of
 * its layers in six have a window, and a rotary of their own. */
#include "models/common/decoder.h"

static decoder read_gemma(builder *b, decoder_defaults defaults) {
    defaults.head_size = 256;
    defaults.epsilon = 1e-6;
    defaults.tied = true;
    defaults.activation = "gelu_pytorch_tanh";
    decoder model = decoder_read(b, defaults);
    model.offset_gains = true;
    return model;
}

static value_id embed(builder *b, decoder *model) {
    return op_scale(b, decoder_embed(b, model, "embed_tokens"), sqrt((double)model->width));
}

static attention_layer with_biases(builder *b, attention_layer options) {
    options.projection_bias = options.output_bias = config_flag(b, "attention_bias", false);
    return options;
}

static void build_gemma(builder *b) {
    decoder model = read_gemma(b, (decoder_defaults){.vocabulary = 256000,
                                                     .context = 8192,
                                                     .layers = 28,
                                                     .width = 3072,
                                                     .inner = 24576,
                                                     .heads = 16,
                                                     .key_heads = 16});
    config_only_flag(b, "use_bidirectional_attention", false);
    attention_layer options = {.rope = decoder_rotary(b, &model, (rotary_defaults){.base = 1e4})};
    value_id x = embed(b, &model);
    FOR_EACH_LAYER(b, i, model.layers) {
        tensors_scope(b, "layers.%zu.", i);
        value_id normed = norm(b, &model, x, "input_layernorm");
        x = op_add(b, x, self_attention(b, &model, normed, "self_attn", with_biases(b, options)));
        normed = norm(b, &model, x, "post_attention_layernorm");
        x = op_add(b, x, gated_feed_forward(b, &model, normed, "mlp", model.inner, false));
    }
    set_logits(b, decoder_logits(b, &model, x, "norm"));
}

static decoder read_later_gemma(builder *b, size_t vocabulary, size_t context) {
    return read_gemma(b, (decoder_defaults){.vocabulary = vocabulary,
                                            .context = context,
                                            .layers = 26,
                                            .width = 2304,
                                            .inner = 9216,
                                            .heads = 8,
                                            .key_heads = 4,
                                            .activation_key = "hidden_activation"});
}

static value_id sandwiched_layer(builder *b, const decoder *model, value_id x,
                                 attention_layer options) {
    double scalar = config_number(b, "query_pre_attn_scalar", 256);
    if (scalar == 0) config_refuse(b, "query_pre_attn_scalar must be above 0");
    options.scale = 1 / sqrt(scalar);
    value_id change = self_attention(b, model, norm(b, model, x, "input_layernorm"), "self_attn",
                                     with_biases(b, options));
    x = op_add(b, x, norm(b, model, change, "post_attention_layernorm"));
    change = gated_feed_forward(b, model, norm(b, model, x, "pre_feedforward_layernorm"), "mlp",
                                model->inner, false);
    return op_add(b, x, norm(b, model, change, "post_feedforward_layernorm"));
}

static void build_gemma2(builder *b) {
    decoder model = read_later_gemma(b, 256000, 8192);
    config_only_flag(b, "use_bidirectional_attention", false);
    attention_layer options = {.rope = decoder_rotary(b, &model, (rotary_defaults){.base = 1e4})};
    options.softcap = config_optional_number(b, "attn_logit_softcapping", 50);
    value_id x = embed(b, &model);
    FOR_EACH_LAYER(b, i, model.layers) {
        tensors_scope(b, "layers.%zu.", i);
        options.window = layer_window(b, &model, i, config_window(b, 4096), i % 2 == 0);
        x = sandwiched_layer(b, &model, x, options);
    }
    x = decoder_logits(b, &model, x, "norm");
    set_logits(b, capped(b, x, config_optional_number(b, "final_logit_softcapping", 30)));
}

static value_id gemma3_logits(builder *b) {
    decoder model = read_later_gemma(b, 262208, 131072);
    rotary_id global =
        decoder_rotary(b, &model, (rotary_defaults){.base = 1e6, .layer_type = "full_attention"});
    rotary_id local = decoder_rotary(b, &model,
                                     (rotary_defaults){.base = 1e4,
                                                       .base_key = "rope_local_base_freq",
                                                       .layer_type = "sliding_attention"});
    size_t period = config_size(b, "sliding_window_pattern", 6);
    value_id x = embed(b, &model);
    FOR_EACH_LAYER(b, i, model.layers) {
        tensors_scope(b, "layers.%zu.", i);
        size_t window = layer_window(b, &model, i, config_window(b, 4096), (i + 1) % period != 0);
        x = sandwiched_layer(b, &model, x,
                             (attention_layer){.rope = window ? local : global,
                                               .window = window,
                                               .head_norms = true});
    }
    return decoder_logits(b, &model, x, "norm");
}

/* EmbeddingGemma is an encoder, whose windows reach half as far each way. */
static void finish_gemma3(builder *b, value_id logits) {
    set_logits(b, logits);
    if (!config_flag(b, "use_bidirectional_attention", false)) return;
    drop_caches(b);
    b->spec->traits.pools_last = false;
    FOR_EACH_INDEX(b, x, b->spec->network.nodes.count) {
        graph_node *subject = &b->spec->network.nodes.items[x];
        if (subject->kind != OP_ATTEND) continue;
        size_t reach = subject->attend.mask.before ? subject->attend.mask.before / 2 + 1 : 0;
        subject->attend.mask = (attention_mask){.before = reach, .after = reach};
    }
}

static void build_gemma3_text(builder *b) {
    finish_gemma3(b, capped(b, gemma3_logits(b), config_number(b, "final_logit_softcapping", 0)));
}

/* Beside its vision tower, transformers never caps the logits. */
static void build_gemma3(builder *b) {
    enter_text_part(b);
    config_only_flag(b, "use_bidirectional_attention", false);
    set_logits(b, gemma3_logits(b));
}

const architecture gemma_architectures[] = {DECODER("gemma", build_gemma),
                                            DECODER("gemma2", build_gemma2),
                                            DECODER("gemma3", build_gemma3),
                                            DECODER("gemma3_text", build_gemma3_text),
                                            {0}};
