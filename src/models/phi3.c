/* Phi-3 and Phi-4: Llama with queries, keys and values fused, and gate and up too. */
#include "models/common/decoder.h"

static value_id attend(builder *b, const decoder *model, value_id x, attention_layer layer) {
    size_t queries = model->heads * model->head_size, keys = model->key_heads * model->head_size;
    fused_layer all = fused_dense(b, x, "self_attn.qkv_proj", queries + 2 * keys, false);
    projections in = {.queries = fused_part(b, x, all, 0, queries)};
    in.keys = fused_part(b, x, all, queries, keys);
    in.values = fused_part(b, x, all, queries + keys, keys);
    return dense(b, attend_causally(b, model, in, layer), "self_attn.o_proj", model->width, false);
}

static void build(builder *b) {
    decoder model = decoder_read(b, (decoder_defaults){.context = 4096, .epsilon = 1e-5});
    attention_layer options = {
        .rope = decoder_rotary(
            b, &model, (rotary_defaults){.base = 1e4, .partial = 1, .original_context = 4096})};
    value_id x = decoder_embed(b, &model, "embed_tokens");
    FOR_EACH_LAYER(b, i, model.layers) {
        tensors_scope(b, "layers.%zu.", i);
        options.window = layer_window(b, &model, i, config_window(b, 0), true);
        x = op_add(b, x, attend(b, &model, norm(b, &model, x, "input_layernorm"), options));
        value_id normed = norm(b, &model, x, "post_attention_layernorm");
        x = op_add(b, x,
                   fused_feed_forward(b, &model, normed, "mlp.gate_up_proj", "mlp.down_proj",
                                      model.inner));
    }
    set_logits(b, decoder_logits(b, &model, x, "norm"));
}

const architecture phi3_architectures[] = {DECODER("phi3", build), {0}};
