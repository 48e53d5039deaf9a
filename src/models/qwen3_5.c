/* Qwen3-Next and Qwen3.5. Three layers in four have a Gated DeltaNet in place of attention:
 *
 *   q, k, v = silu(convolution(projections of x)), with each head's q and k made of length 1
 *   S = S · decay;  S += k ⊗ β · (v - Sᵀ k);  result = projection(norm(Sᵀ q / √size) · silu(z))
 *
 * Attention's result is gated too, and a quarter of each head rotates. Every gain is 1 + w, but for
 * that of the norm above. The feed-forward may be a mixture of experts beside a gated shared one.
 */
#include "models/common/experts.h"
#include "models/common/mamba.h"

typedef struct qwen3_5 {
    decoder shape;
    size_t key_heads, value_heads; /* of the DeltaNet */
    linear_attention delta;
    mixture experts; /* of none in a dense model */
    bool next;       /* it is Qwen3-Next */
} qwen3_5;

typedef struct delta_inputs {
    value_id mixed; /* q, k and v */
    value_id z;
    weight beta, step;
} delta_inputs;

static delta_inputs project(builder *b, const qwen3_5 *model, value_id x) {
    size_t keys = model->key_heads * model->delta.key_size,
           values = model->value_heads * model->delta.value_size;
    delta_inputs in = {.mixed = dense(b, x, "in_proj_qkv", 2 * keys + values, false)};
    in.z = dense(b, x, "in_proj_z", values, false);
    in.beta = tensor_matrix(b, "in_proj_b", "weight", model->value_heads, model->shape.width);
    in.step = tensor_matrix(b, "in_proj_a", "weight", model->value_heads, model->shape.width);
    return in;
}

/* Qwen3-Next fuses them, key head by key head. */
static delta_inputs project_fused(builder *b, const qwen3_5 *model, value_id x) {
    size_t group = model->value_heads / model->key_heads;
    size_t key = model->delta.key_size, values = group * model->delta.value_size,
           period = 2 * key + 2 * values;
    if (b->status != LQ_OK) return (delta_inputs){0};
    fused_layer all = fused_dense(b, x, "in_proj_qkvz", model->key_heads * period, false);
    delta_inputs in = {.mixed = fused_head_part(b, x, all, 0, key, period)};
    in.mixed = op_concat(b, in.mixed, fused_head_part(b, x, all, key, key, period));
    in.mixed = op_concat(b, in.mixed, fused_head_part(b, x, all, 2 * key, values, period));
    in.z = fused_head_part(b, x, all, 2 * key + values, values, period);
    weight both =
        tensor_matrix(b, "in_proj_ba", "weight", 2 * model->value_heads, model->shape.width);
    in.beta = weight_interleaved(both, 0, group, 2 * group);
    in.step = weight_interleaved(both, group, group, 2 * group);
    return in;
}

/* length · x / √(Σx² + 1e-6) for each head, as an RMS norm. */
static value_id to_length(builder *b, value_id x, size_t size, double length) {
    return op_norm(b, x, uniform_vector(b, size, length / sqrt((double)size)), NO_WEIGHT, false,
                   1e-6 / (double)size);
}

static value_id delta_net(builder *b, const qwen3_5 *model, value_id x) {
    size_t size = model->delta.key_size, keys = model->key_heads * size;
    tensors_enter(b, "linear_attn");
    delta_inputs given = (model->next ? project_fused : project)(b, model, x);
    value_id gate = op_activate(b, given.z, ACTIVATION_SILU);
    value_id rates = op_activate(b, op_linear(b, x, given.beta, NO_WEIGHT), ACTIVATION_SIGMOID);
    value_id steps = time_steps(b, x, given.step, NO_WEIGHT);

    weight taps = tensor_taps(b, "conv1d", width_of(b, given.mixed),
                              config_taps(b, "linear_conv_kernel_dim", 4));
    x = op_convolve(b, given.mixed, taps, NO_WEIGHT, model->shape.activate);
    projections in = {.queries =
                          to_length(b, op_slice(b, x, 0, keys), size, 1 / sqrt((double)size))};
    in.keys = to_length(b, op_slice(b, x, keys, keys), size, 1);
    in.values = op_slice(b, x, 2 * keys, width_of(b, gate));
    x = op_attend_linearly(b, in, steps, rates, model->delta, log_decays(b, model->value_heads),
                           NO_WEIGHT);

    x = op_multiply(b, rms_norm(b, x, "norm", model->delta.value_size, model->shape.epsilon), gate);
    x = dense(b, x, "out_proj", model->shape.width, false);
    tensors_leave(b);
    return x;
}

/* For each head, q_proj gives a query and then a gate. */
static value_id gated_attention(builder *b, const decoder *model, value_id x, rotary_id rope) {
    bool biased = config_flag(b, "attention_bias", false);
    size_t size = model->head_size;
    tensors_enter(b, "self_attn");
    fused_layer both = fused_dense(b, x, "q_proj", 2 * model->heads * size, biased);
    projections in = {.queries = fused_head_part(b, x, both, 0, size, 2 * size)};
    in.keys = dense(b, x, "k_proj", model->key_heads * size, biased);
    in.values = dense(b, x, "v_proj", model->key_heads * size, biased);
    value_id gate =
        op_activate(b, fused_head_part(b, x, both, size, size, 2 * size), ACTIVATION_SIGMOID);
    x = attend_causally(b, model, in, (attention_layer){.rope = rope, .head_norms = true});
    x = dense(b, op_multiply(b, x, gate), "o_proj", model->width, biased);
    tensors_leave(b);
    return x;
}

static value_id feed_forward(builder *b, const qwen3_5 *model, value_id x, size_t layer) {
    const decoder *shape = &model->shape;
    if (!model->experts.count || (model->next && !is_sparse_layer(b, layer)))
        return gated_feed_forward(b, shape, x, "mlp", shape->inner, false);
    tensors_enter(b, "mlp");
    value_id gate = op_activate(b, dense(b, x, "shared_expert_gate", 1, false), ACTIVATION_SIGMOID);
    value_id routed = routed_feed_forward(b, shape, &model->experts, x);
    x = gated_feed_forward(b, shape, x, "shared_expert",
                           config_size(b, "shared_expert_intermediate_size", 512), false);
    tensors_leave(b);
    return op_add(b, routed, op_multiply(b, x, gate));
}

static void build(builder *b, qwen3_5 model) {
    decoder *shape = &model.shape;
    rotary_id rope = decoder_rotary(b, shape, (rotary_defaults){.base = 1e4, .partial = 0.25});
    size_t interval = config_size(b, "full_attention_interval", 4);
    value_id x = decoder_embed(b, shape, "embed_tokens");
    FOR_EACH_LAYER(b, i, shape->layers) {
        tensors_scope(b, "layers.%zu.", i);
        layer_kind kind = config_layer(b, shape, "layer_types", i, LAYER_FULL | LAYER_RECURRENT,
                                       (i + 1) % interval ? LAYER_RECURRENT : LAYER_FULL);
        value_id normed = norm(b, shape, x, "input_layernorm");
        x = op_add(b, x,
                   kind == LAYER_FULL ? gated_attention(b, shape, normed, rope)
                                      : delta_net(b, &model, normed));
        x = op_add(b, x, feed_forward(b, &model, norm(b, shape, x, "post_attention_layernorm"), i));
    }
    set_logits(b, decoder_logits(b, shape, x, "norm"));
}

/* The text part may stand alone or in a larger checkpoint. */
static qwen3_5 read_model(builder *b, decoder_defaults defaults, size_t experts, size_t chosen) {
    enter_text_part(b);
    defaults.context = 32768;
    defaults.heads = 16;
    defaults.head_size = 256;
    defaults.epsilon = 1e-6;
    qwen3_5 model = {.shape = decoder_read(b, defaults), .delta.delta_rule = true};
    model.shape.offset_gains = true;
    model.key_heads = config_size(b, "linear_num_key_heads", 16);
    model.value_heads = config_size(b, "linear_num_value_heads", 32);
    config_share(b, model.value_heads, "linear_num_value_heads", model.key_heads,
                 "linear_num_key_heads");
    model.delta.key_size = config_size(b, "linear_key_head_dim", 128);
    model.delta.value_size = config_size(b, "linear_value_head_dim", 128);
    config_only_flag(b, "attn_output_gate", true);
    if (!experts) return model;
    mixture_defaults keys = {.count_key = "num_experts", .count = experts, .chosen = chosen};
    model.experts = mixture_read(b, keys, config_size(b, "moe_intermediate_size", 512));
    return model;
}

static void build_dense(builder *b) {
    build(b, read_model(b, (decoder_defaults){.vocabulary = 248320, .inner = 12288, .key_heads = 4},
                        0, 0));
}

static void build_moe(builder *b) {
    build(b, read_model(b,
                        (decoder_defaults){
                            .vocabulary = 248320, .layers = 40, .width = 2048, .key_heads = 2},
                        256, 8));
}

static void build_next(builder *b) {
    static const decoder_defaults defaults = {
        .vocabulary = 151936, .layers = 48, .width = 2048, .inner = 5632, .key_heads = 2};
    qwen3_5 model = read_model(b, defaults, 512, 10);
    model.experts.rule.normalized = config_flag(b, "norm_topk_prob", true);
    model.next = true;
    build(b, model);
}

const architecture qwen3_5_architectures[] = {
    DECODER("qwen3_5", build_dense),   DECODER("qwen3_5_text", build_dense),
    DECODER("qwen3_5_moe", build_moe), DECODER("qwen3_5_moe_text", build_moe),
    DECODER("qwen3_next", build_next), {0}};
