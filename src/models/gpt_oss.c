/* gpt-oss. Every second layer sees a window, and each head has a sink. An expert gives
 *
 *   down((clamp(up) + 1) · g · sigmoid(1.702 g)),  where g is its gate, clamped from above. */
#include "models/common/experts.h"

static const decoder_defaults defaults = {.vocabulary = 201088,
                                          .context = 131072,
                                          .layers = 36,
                                          .width = 2880,
                                          .inner = 2880,
                                          .heads = 64,
                                          .key_heads = 8,
                                          .head_size = 64,
                                          .epsilon = 1e-5};
static const char yarn[] = "{\"rope_type\": \"yarn\", \"factor\": 32, \"truncate\": false, "
                           "\"original_max_position_embeddings\": 4096}";

/* The gate is the even outputs, and the up the odd ones. */
static value_id half_of(builder *b, value_id x, value_id route, fused_layer both, size_t first) {
    return op_grouped_linear(b, x, route, weight_interleaved(both.matrix, first, 1, 2),
                             weight_interleaved(both.bias, first, 1, 2));
}

static value_id feed_forward(builder *b, const decoder *model, const mixture *experts, value_id x) {
    const float limit = 7;
    size_t count = experts->count, width = model->width, inner = experts->inner;
    value_id route =
        op_route(b, dense(b, x, "mlp.router", count, true), experts->rule, NO_WEIGHT, NO_WEIGHT);
    fused_layer both = {.matrix = weight_transposed(tensor_stack(b, "mlp.experts", "gate_up_proj",
                                                                 count, width, 2 * inner))};
    weight biases = tensor_matrix(b, "mlp.experts", "gate_up_proj_bias", count, 2 * inner);
    both.bias = weight_transposed(
        constant_vector(b, biases.name, read_floats(b, biases), count * 2 * inner));
    value_id gate = op_activate(b, op_clamp(b, half_of(b, x, route, both, 0), -INFINITY, limit),
                                ACTIVATION_QUICK_GELU);
    x = op_multiply(
        b, op_affine(b, op_clamp(b, half_of(b, x, route, both, 1), -limit, limit), 1, 1), gate);
    weight down =
        weight_transposed(tensor_stack(b, "mlp.experts", "down_proj", count, inner, width));
    x = op_grouped_linear(b, x, route, down,
                          tensor_matrix(b, "mlp.experts", "down_proj_bias", count, width));
    return op_weighted_sum(b, x, route);
}

static void build(builder *b) {
    decoder model = decoder_read(b, defaults);
    mixture_defaults keys = {
        .count_key = "num_local_experts", .count_alias = "num_experts", .count = 128, .chosen = 4};
    mixture experts = mixture_read(b, keys, model.inner);
    if (config_number(b, "swiglu_limit", 7) != 7)
        config_refuse(b, "swiglu_limit is not supported unless it is 7");
    attention_layer options = {
        .rope = decoder_rotary(b, &model, (rotary_defaults){.base = 15e4, .parameters = yarn})};
    options.projection_bias = options.output_bias = config_flag(b, "attention_bias", true);
    value_id x = decoder_embed(b, &model, "embed_tokens");
    FOR_EACH_LAYER(b, i, model.layers) {
        tensors_scope(b, "layers.%zu.", i);
        options.window = layer_window(b, &model, i, config_window(b, 128), i % 2 == 0);
        options.sinks = tensor_vector(b, "self_attn", "sinks", model.heads);
        x = op_add(
            b, x,
            self_attention(b, &model, norm(b, &model, x, "input_layernorm"), "self_attn", options));
        x = op_add(
            b, x,
            feed_forward(b, &model, &experts, norm(b, &model, x, "post_attention_layernorm")));
    }
    set_logits(b, decoder_logits(b, &model, x, "norm"));
}

const architecture gpt_oss_architectures[] = {DECODER("gpt_oss", build), {0}};
