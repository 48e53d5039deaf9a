/* GPT-NeoX and Pythia. Part of each head rotates, and both sublayers usually read the same x:
 *
 *   x += attention(norm(x)) + feed-forward(norm(x)) */
#include "models/common/decoder.h"

static const decoder_defaults defaults = {.vocabulary = 50432,
                                          .layers = 44,
                                          .width = 6144,
                                          .inner = 24576,
                                          .heads = 64,
                                          .epsilon = 1e-5,
                                          .activation = "gelu",
                                          .epsilon_key = "layer_norm_eps"};

static value_id attend(builder *b, const decoder *model, value_id x, rotary_id rope) {
    bool biased = config_flag(b, "attention_bias", true);
    size_t size = model->head_size;
    fused_layer all =
        fused_dense(b, x, "attention.query_key_value", 3 * model->heads * size, biased);
    projections in = {.queries = fused_head_part(b, x, all, 0, size, 3 * size)};
    in.keys = fused_head_part(b, x, all, size, size, 3 * size);
    in.values = fused_head_part(b, x, all, 2 * size, size, 3 * size);
    x = attend_causally(b, model, in, (attention_layer){.rope = rope});
    return dense(b, x, "attention.dense", model->width, biased);
}

static value_id feed_forward(builder *b, const decoder *model, value_id x) {
    x = op_activate(b, dense(b, x, "mlp.dense_h_to_4h", model->inner, true), model->activate);
    return dense(b, x, "mlp.dense_4h_to_h", model->width, true);
}

static void build(builder *b) {
    decoder model = decoder_read(b, defaults);
    rotary_id rope = decoder_rotary(b, &model,
                                    (rotary_defaults){.base = 1e4,
                                                      .partial = 0.25,
                                                      .base_key = "rotary_emb_base",
                                                      .partial_key = "rotary_pct"});
    bool parallel = config_flag(b, "use_parallel_residual", true);
    tensors_ignore(b, "*.attention.bias"); // the causal mask
    tensors_ignore(b, "*.attention.masked_bias");
    value_id x = decoder_embed(b, &model, "embed_in");
    FOR_EACH_LAYER(b, i, model.layers) {
        tensors_scope(b, "layers.%zu.", i);
        value_id attended = op_add(
            b, x, attend(b, &model, layer_norm(b, x, "input_layernorm", model.epsilon), rope));
        value_id normed =
            layer_norm(b, parallel ? x : attended, "post_attention_layernorm", model.epsilon);
        x = op_add(b, attended, feed_forward(b, &model, normed));
    }
    tensors_at_base(b);
    set_logits(b, decoder_head(b, &model, layer_norm(b, x, "final_layer_norm", model.epsilon)));
}

const architecture gpt_neox_architectures[] = {DECODER("gpt_neox", build), {0}};
