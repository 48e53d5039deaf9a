/* GLM is Llama with half of each head rotating, in pairs of neighbours, biases on queries, keys and
 * values, and gate and up in one tensor. glm4 also normalizes each sublayer's result. */
#include "models/common/decoder.h"

static void build(builder *b, bool norms_results) {
    decoder model = decoder_read(
        b, (decoder_defaults){.context = 131072, .head_size = 128, .epsilon = 1.5625e-7});
    attention_layer options = {.projection_bias = config_flag(b, "attention_bias", true)};
    options.rope = decoder_rotary(
        b, &model, (rotary_defaults){.base = 1e4, .partial = 0.5, .interleaved = true});
    value_id x = decoder_embed(b, &model, "embed_tokens");
    FOR_EACH_LAYER(b, i, model.layers) {
        tensors_scope(b, "layers.%zu.", i);
        value_id change =
            self_attention(b, &model, norm(b, &model, x, "input_layernorm"), "self_attn", options);
        x = op_add(b, x,
                   norms_results ? norm(b, &model, change, "post_self_attn_layernorm") : change);
        change = norm(b, &model, x, "post_attention_layernorm");
        change =
            fused_feed_forward(b, &model, change, "mlp.gate_up_proj", "mlp.down_proj", model.inner);
        x = op_add(b, x, norms_results ? norm(b, &model, change, "post_mlp_layernorm") : change);
    }
    set_logits(b, decoder_logits(b, &model, x, "norm"));
}

static void build_glm(builder *b) {
    build(b, false);
}

static void build_glm4(builder *b) {
    build(b, true);
}

const architecture glm_architectures[] = {
    DECODER("glm", build_glm), DECODER("glm4", build_glm4), {0}};
