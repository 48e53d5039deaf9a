/* Granite is Llama with four numbers, which scale the embeddings, the scores, each sublayer's
 * result and the logits. granitemoe has experts in place of the feed-forward. granitemoehybrid has
 * a shared feed-forward beside any experts, and Mamba-2 in place of most attention. */
#include "models/common/experts.h"
#include "models/common/mamba.h"

typedef struct granite {
    decoder shape;
    attention_layer attention;
    mixture experts;     /* may be of none */
    size_t shared_inner; /* 0 but in a hybrid */
    mamba mixer;         /* likewise */
} granite;

static value_id mix(builder *b, const granite *model, value_id x, size_t layer) {
    const decoder *shape = &model->shape;
    const char *key = config_has(b, "layers_block_type") ? "layers_block_type" : "layer_types";
    if (model->mixer.heads && config_layer(b, shape, key, layer, LAYER_FULL | LAYER_RECURRENT,
                                           LAYER_RECURRENT) == LAYER_RECURRENT)
        return mamba_mixer(b, shape, &model->mixer, x, "mamba");
    return self_attention(b, shape, x, "self_attn", model->attention);
}

/* transformers may save these under its own names. */
static value_id routed(builder *b, const granite *model, value_id x) {
    const mixture *experts = &model->experts;
    size_t width = model->shape.width;
    tensors_enter(b, "block_sparse_moe");
    bool renamed = tensor_peek(b, "router.weight");
    value_id route = choose_experts(b, experts, x, renamed ? "router" : "router.layer");
    weight both = tensor_stack(b, renamed ? "experts.gate_up_proj" : "input_linear.weight", NULL,
                               experts->count, 2 * experts->inner, width);
    weight down = tensor_stack(b, renamed ? "experts.down_proj" : "output_linear.weight", NULL,
                               experts->count, width, experts->inner);
    x = gated_experts(b, &model->shape, x, route, split_experts(both, down));
    tensors_leave(b);
    return x;
}

static value_id feed_forward(builder *b, const granite *model, value_id x) {
    const decoder *shape = &model->shape;
    value_id chosen = model->experts.count ? routed(b, model, x) : 0;
    if (!model->shared_inner)
        return chosen ? chosen
                      : gated_feed_forward(b, shape, x, "mlp", shape->inner,
                                           config_flag(b, "mlp_bias", false));
    x = fused_feed_forward(b, shape, x, "shared_mlp.input_linear", "shared_mlp.output_linear",
                           model->shared_inner);
    return chosen ? op_add(b, chosen, x) : x;
}

static double positive(builder *b, const char *key) {
    double number = config_number(b, key, 1);
    if (number == 0) config_refuse(b, "%s must be above 0", key);
    return number == 0 ? 1 : number;
}

static void build(builder *b, granite model) {
    decoder *shape = &model.shape;
    double share = config_number(b, "residual_multiplier", 1);
    value_id x = op_scale(b, decoder_embed(b, shape, "embed_tokens"),
                          config_number(b, "embedding_multiplier", 1));
    FOR_EACH_LAYER(b, i, shape->layers) {
        tensors_scope(b, "layers.%zu.", i);
        x = op_add(b, x,
                   op_scale(b, mix(b, &model, norm(b, shape, x, "input_layernorm"), i), share));
        value_id normed = norm(b, shape, x, "post_attention_layernorm");
        x = op_add(b, x, op_scale(b, feed_forward(b, &model, normed), share));
    }
    x = decoder_logits(b, shape, x, "norm");
    set_logits(b, op_scale(b, x, 1 / positive(b, "logits_scaling")));
}

static granite read_granite(builder *b, bool rotates, bool has_experts) {
    granite model = {.shape = decoder_read(b, (decoder_defaults){.epsilon = 1e-6})};
    model.attention.scale = positive(b, "attention_multiplier");
    model.attention.projection_bias = model.attention.output_bias =
        config_flag(b, "attention_bias", false);
    if (rotates)
        model.attention.rope = decoder_rotary(b, &model.shape, (rotary_defaults){.base = 1e4});
    mixture_defaults keys = {.count_key = "num_local_experts", .count = 8, .chosen = 2};
    if (has_experts) model.experts = mixture_read(b, keys, model.shape.inner);
    return model;
}

static void build_dense(builder *b) {
    build(b, read_granite(b, true, false));
}

static void build_moe(builder *b) {
    build(b, read_granite(b, true, true));
}

static void build_hybrid(builder *b) {
    bool rotates = strcmp(config_text(b, "position_embedding_type", "nope"), "rope") == 0;
    granite model = read_granite(b, rotates, config_optional_size(b, "num_local_experts", 8) > 0);
    model.shared_inner = config_size(b, "shared_intermediate_size", 1024);
    mamba *mixer = &model.mixer;
    mixer->heads = config_size(b, "mamba_n_heads", 128);
    size_t inner = config_size(b, "mamba_expand", 2) * model.shape.width;
    mixer->head_size =
        config_share(b, inner, "mamba_expand × hidden_size", mixer->heads, "mamba_n_heads");
    if (json_is_number(config_get(b, "mamba_d_head")) &&
        config_size(b, "mamba_d_head", REQUIRED) != mixer->head_size)
        config_refuse(b, "mamba_d_head must be %zu, by the other sizes", mixer->head_size);
    mixer->state_size = config_size(b, "mamba_d_state", 256);
    mixer->groups = config_size(b, "mamba_n_groups", 1);
    config_share(b, mixer->heads, "mamba_n_heads", mixer->groups, "mamba_n_groups");
    mixer->norm_groups = 1;
    mixer->taps = config_taps(b, "mamba_d_conv", 4);
    mixer->projection_bias = config_flag(b, "mamba_proj_bias", false);
    mixer->convolution_bias = config_flag(b, "mamba_conv_bias", true);
    mixer->activate = model.shape.activate;
    build(b, model);
}

const architecture granite_architectures[] = {DECODER("granite", build_dense),
                                              DECODER("granitemoe", build_moe),
                                              DECODER("granitemoehybrid", build_hybrid),
                                              {0}};
