/* LFM2: Qwen3's layers, with a gated short convolution in place of most attention.
 *
 *   B, C, y = projections of x;  result = projection(C · convolution(B · y)) */
#include "models/common/decoder.h"

static const decoder_defaults defaults = {.vocabulary = 65536,
                                          .context = 128000,
                                          .width = 2560,
                                          .inner = 12288,
                                          .key_heads = 8,
                                          .epsilon = 1e-5,
                                          .epsilon_key = "norm_eps"};

static value_id short_convolution(builder *b, const decoder *model, value_id x) {
    size_t width = model->width;
    bool biased = config_flag(b, "conv_bias", false);
    fused_layer all = fused_dense(b, x, "conv.in_proj", 3 * width, biased);
    value_id before = fused_part(b, x, all, 0, width);
    value_id after = fused_part(b, x, all, width, width);
    x = op_multiply(b, before, fused_part(b, x, all, 2 * width, width));
    weight taps = tensor_taps(b, "conv.conv", width, config_taps(b, "conv_L_cache", 3));
    x = op_convolve(b, x, taps, biased ? tensor_vector(b, "conv.conv", "bias", width) : NO_WEIGHT,
                    ACTIVATION_NONE);
    return dense(b, op_multiply(b, after, x), "conv.out_proj", width, biased);
}

static value_id attend(builder *b, const decoder *model, value_id x, rotary_id rope) {
    tensors_enter(b, "self_attn");
    projections in = project_heads(b, model, x, false);
    in.queries = head_norm(b, model, in.queries, "q_layernorm");
    in.keys = head_norm(b, model, in.keys, "k_layernorm");
    x = dense(b, attend_causally(b, model, in, (attention_layer){.rope = rope}), "out_proj",
              model->width, false);
    tensors_leave(b);
    return x;
}

static value_id feed_forward(builder *b, const decoder *model, value_id x) {
    value_id gate = dense(b, x, "feed_forward.w1", model->inner, false);
    x = gated(b, model, gate, dense(b, x, "feed_forward.w3", model->inner, false));
    return dense(b, x, "feed_forward.w2", model->width, false);
}

static size_t read_inner(builder *b, size_t given) {
    size_t inner = config_size(b, "block_ff_dim", given);
    if (!config_flag(b, "block_auto_adjust_ff_dim", true)) return inner;
    inner = 2 * inner / 3;
    double multiplier = config_optional_number(b, "block_ffn_dim_multiplier", 1);
    if (multiplier > 0)
        inner = round_up((size_t)fmin(multiplier * (double)inner, MAX_CONFIG_SIZE),
                         config_size(b, "block_multiple_of", 256));
    if (!inner) config_refuse(b, "block_auto_adjust_ff_dim leaves the feed-forward no width");
    return inner;
}

static void build(builder *b) {
    decoder model = decoder_read(b, defaults);
    model.inner = read_inner(b, model.inner);
    model.activate = ACTIVATION_SILU;
    model.tied = config_flag(b, "tie_embedding", true);
    rotary_id rope = decoder_rotary(b, &model, (rotary_defaults){.base = 1e6});
    value_id x = decoder_embed(b, &model, "embed_tokens");
    FOR_EACH_LAYER(b, i, model.layers) {
        tensors_scope(b, "layers.%zu.", i);
        bool listed = !config_has(b, "full_attn_idxs") || config_lists(b, "full_attn_idxs", i);
        layer_kind kind = config_layer(b, &model, "layer_types", i, LAYER_FULL | LAYER_RECURRENT,
                                       listed ? LAYER_FULL : LAYER_RECURRENT);
        value_id normed = norm(b, &model, x, "operator_norm");
        x = op_add(b, x,
                   kind == LAYER_FULL ? attend(b, &model, normed, rope)
                                      : short_convolution(b, &model, normed));
        x = op_add(b, x, feed_forward(b, &model, norm(b, &model, x, "ffn_norm")));
    }
    set_logits(b, decoder_logits(b, &model, x, "embedding_norm"));
}

const architecture lfm2_architectures[] = {DECODER("lfm2", build), {0}};
