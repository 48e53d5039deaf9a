/* Llama, and SmolLM3, in which every fourth layer has no rotation.
 *
 *   x = token embedding
 *   each layer:  x += attention(norm(x)), with rotated queries and keys
 *                x += down(activate(gate(norm(x))) · up(norm(x)))
 *   logits = head(norm(x)) */
#include "models/common/decoder.h"

static value_id layer(builder *b, const decoder *model, value_id x, rotary_id rope, size_t window) {
    bool biased = config_flag(b, "attention_bias", false);
    attention_layer options = {
        .rope = rope, .window = window, .projection_bias = biased, .output_bias = biased};
    x = op_add(
        b, x, self_attention(b, model, norm(b, model, x, "input_layernorm"), "self_attn", options));
    value_id normed = norm(b, model, x, "post_attention_layernorm");
    return op_add(b, x,
                  gated_feed_forward(b, model, normed, "mlp", model->inner,
                                     config_flag(b, "mlp_bias", false)));
}

static void build_llama(builder *b) {
    decoder model = decoder_read(b, (decoder_defaults){.epsilon = 1e-6});
    rotary_id rope = decoder_rotary(b, &model, (rotary_defaults){.base = 1e4});
    value_id x = decoder_embed(b, &model, "embed_tokens");
    FOR_EACH_LAYER(b, i, model.layers) {
        tensors_scope(b, "layers.%zu.", i);
        x = layer(b, &model, x, rope, 0);
    }
    set_logits(b, decoder_logits(b, &model, x, "norm"));
}

/* In spite of its name, no_rope_layers has a 1 for each layer that rotates. */
static bool rotates(builder *b, size_t index) {
    const json *list = config_get(b, "no_rope_layers");
    if (!list) return (index + 1) % config_size(b, "no_rope_layer_interval", 4) != 0;
    if (list->type == JSON_ARRAY && index < list->count && list->items[index].type == JSON_INTEGER)
        return list->items[index].integer != 0;
    config_refuse(b, "no_rope_layers must have a 0 or a 1 for each of num_hidden_layers");
    return false;
}

static void build_smollm3(builder *b) {
    decoder model = decoder_read(b, (decoder_defaults){.vocabulary = 128256,
                                                       .context = 32768,
                                                       .layers = 36,
                                                       .width = 2048,
                                                       .heads = 16,
                                                       .key_heads = 4,
                                                       .epsilon = 1e-6,
                                                       .tied = true});
    rotary_id rope = decoder_rotary(b, &model, (rotary_defaults){.base = 2e6});
    bool slides = config_flag(b, "use_sliding_window", false);
    value_id x = decoder_embed(b, &model, "embed_tokens");
    FOR_EACH_LAYER(b, i, model.layers) {
        tensors_scope(b, "layers.%zu.", i);
        size_t window = layer_window(b, &model, i, config_window(b, 0), slides && !rotates(b, i));
        x = layer(b, &model, x, rotates(b, i) ? rope : 0, window);
    }
    set_logits(b, decoder_logits(b, &model, x, "norm"));
}

const architecture llama_architectures[] = {
    DECODER("llama", build_llama), DECODER("smollm3", build_smollm3), {0}};
