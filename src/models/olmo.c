/* OLMo 2 normalizes what leaves each sublayer, and not what enters it. Its norms of queries and
 * keys span all heads. In OLMo 3, three layers in four see a window, and only the others' rotary is
 * scaled. */
#include "models/common/decoder.h"

static const decoder_defaults defaults = {.vocabulary = 50304, .epsilon = 1e-5};

static value_id layer(builder *b, const decoder *model, value_id x, attention_layer options) {
    bool biased = config_flag(b, "attention_bias", false);
    tensors_enter(b, "self_attn");
    projections in = project_heads(b, model, x, biased);
    in.queries = norm(b, model, in.queries, "q_norm");
    in.keys = norm(b, model, in.keys, "k_norm");
    value_id change =
        dense(b, attend_causally(b, model, in, options), "o_proj", model->width, biased);
    tensors_leave(b);
    x = op_add(b, x, norm(b, model, change, "post_attention_layernorm"));
    change = gated_feed_forward(b, model, x, "mlp", model->inner, false);
    return op_add(b, x, norm(b, model, change, "post_feedforward_layernorm"));
}

static void build_olmo2(builder *b) {
    decoder model = decoder_read(b, defaults);
    rotary_id rope = decoder_rotary(b, &model, (rotary_defaults){.base = 1e4});
    value_id x = decoder_embed(b, &model, "embed_tokens");
    FOR_EACH_LAYER(b, i, model.layers) {
        tensors_scope(b, "layers.%zu.", i);
        x = layer(b, &model, x, (attention_layer){.rope = rope});
    }
    set_logits(b, decoder_logits(b, &model, x, "norm"));
}

static void build_olmo3(builder *b) {
    decoder model = decoder_read(b, defaults);
    rotary_id global =
        decoder_rotary(b, &model, (rotary_defaults){.base = 5e5, .layer_type = "full_attention"});
    rotary_id local = decoder_rotary(
        b, &model, (rotary_defaults){.base = 5e5, .layer_type = "sliding_attention"});
    value_id x = decoder_embed(b, &model, "embed_tokens");
    FOR_EACH_LAYER(b, i, model.layers) {
        tensors_scope(b, "layers.%zu.", i);
        size_t window = layer_window(b, &model, i, config_window(b, 4096), (i + 1) % 4 != 0);
        x = layer(b, &model, x,
                  (attention_layer){.rope = window ? local : global, .window = window});
    }
    set_logits(b, decoder_logits(b, &model, x, "norm"));
}

const architecture olmo_architectures[] = {
    DECODER("olmo2", build_olmo2), DECODER("olmo3", build_olmo3), {0}};
