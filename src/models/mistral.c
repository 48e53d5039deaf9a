/* Mistral is Llama with attention that may see only a window of recent tokens. Ministral 3 also
 * makes its queries larger past its original context. Mixtral's feed-forward is a mixture of
 * experts. Mistral 3 wraps Mistral or Ministral 3 beside a vision tower. */
#include "base/elementary.h"
#include "models/common/experts.h"

typedef struct mistral {
    decoder shape;
    rotary_id rope;
    size_t window;
    weight query_factors; /* for each position, or none */
    mixture experts;      /* of none in a dense model */
} mistral;

static value_id attend(builder *b, const mistral *model, value_id x, value_id query_factor,
                       size_t window) {
    tensors_enter(b, "self_attn");
    projections in = project_heads(b, &model->shape, x, false);
    if (query_factor) in.queries = op_multiply(b, in.queries, query_factor);
    x = attend_causally(b, &model->shape, in,
                        (attention_layer){.rope = model->rope, .window = window});
    x = dense(b, x, "o_proj", model->shape.width, false);
    tensors_leave(b);
    return x;
}

static value_id feed_forward(builder *b, const mistral *model, value_id x) {
    const decoder *shape = &model->shape;
    if (!model->experts.count) return gated_feed_forward(b, shape, x, "mlp", shape->inner, false);
    tensors_enter(b, tensor_peek(b, "mlp.gate.weight") ? "mlp" : "block_sparse_moe");
    value_id route = choose_experts(b, &model->experts, x, "gate");
    expert_names names = {.gate = "w1", .up = "w3", .down = "w2"};
    x = gated_experts(b, shape, x, route, read_experts(b, shape, &model->experts, names));
    tensors_leave(b);
    return x;
}

static void build(builder *b, mistral *model) {
    decoder *shape = &model->shape;
    value_id x = decoder_embed(b, shape, "embed_tokens");
    value_id query_factor = model->query_factors.data
                                ? op_embed(b, SIDE_TARGET, INPUT_POSITIONS, model->query_factors)
                                : 0;
    FOR_EACH_LAYER(b, i, shape->layers) {
        tensors_scope(b, "layers.%zu.", i);
        size_t window = layer_window(b, shape, i, model->window, true);
        x = op_add(b, x,
                   attend(b, model, norm(b, shape, x, "input_layernorm"), query_factor, window));
        x = op_add(b, x, feed_forward(b, model, norm(b, shape, x, "post_attention_layernorm")));
    }
    set_logits(b, decoder_logits(b, shape, x, "norm"));
}

static const decoder_defaults mistral_7b = {
    .context = 131072, .inner = 14336, .key_heads = 8, .epsilon = 1e-6};

static void build_dense(builder *b, decoder_defaults defaults) {
    mistral model = {.shape = decoder_read(b, defaults), .window = config_window(b, 4096)};
    model.rope = decoder_rotary(b, &model.shape, (rotary_defaults){.base = 1e4});
    build(b, &model);
}

static void build_mistral(builder *b) {
    build_dense(b, (decoder_defaults){.context = 131072, .epsilon = 1e-6});
}

static void build_ministral(builder *b) {
    build_dense(b, mistral_7b);
}

/* 1 + β · ln(1 + ⌊position / original context⌋), as a column. */
static weight query_factors(builder *b, rotary_id rope) {
    double beta = config_rotary_number(b, rope, "llama_4_scaling_beta", 0);
    if (beta == 0) return NO_WEIGHT;
    double original = config_rotary_number(
        b, rope, "original_max_position_embeddings",
        (double)b->spec->network.rotaries.items[rope].settings.original_context);
    if (original < 1) config_refuse(b, "original_max_position_embeddings must be at least 1");
    size_t context = b->spec->traits.context;
    float *factors = builder_alloc(b, context, sizeof *factors);
    FOR_EACH_INDEX(b, i, context) {
        double spans = floor((double)i / original);
        bool same = i && spans == floor((double)(i - 1) / original);
        factors[i] = same ? factors[i - 1] : (float)(1 + beta * exact_log(1 + spans));
    }
    return weight_transposed(constant_vector(b, "llama_4_scaling", factors, context));
}

static void build_scaled(builder *b, bool tied) {
    static const char yarn[] =
        "{\"rope_type\": \"yarn\", \"rope_theta\": 1e6, \"factor\": 16, \"mscale\": 1, "
        "\"mscale_all_dim\": 1, "
        "\"original_max_position_embeddings\": 16384, \"llama_4_scaling_beta\": 0.1}";
    mistral model = {.window = config_window(b, 0)};
    model.shape = decoder_read(b, (decoder_defaults){.vocabulary = 131072,
                                                     .context = 262144,
                                                     .layers = 34,
                                                     .inner = 14336,
                                                     .key_heads = 8,
                                                     .head_size = 128,
                                                     .epsilon = 1e-5,
                                                     .tied = tied});
    model.rope =
        decoder_rotary(b, &model.shape, (rotary_defaults){.base = 1e4, .parameters = yarn});
    model.query_factors = query_factors(b, model.rope);
    build(b, &model);
}

static void build_ministral3(builder *b) {
    build_scaled(b, false);
}

static void build_mistral3(builder *b) {
    enter_text_part(b);
    const char *inner = config_text(b, "model_type", "mistral");
    decoder_defaults defaults = mistral_7b;
    defaults.tied = true;
    if (strcmp(inner, "ministral3") == 0)
        build_scaled(b, true);
    else if (strcmp(inner, "mistral") == 0 || strcmp(inner, "ministral") == 0)
        build_dense(b, defaults);
    else
        config_refuse(b, "model_type \"%.100s\" is not supported as the text part", inner);
}

static void build_mixtral(builder *b) {
    decoder_defaults defaults = mistral_7b;
    defaults.epsilon = 1e-5;
    mistral model = {.shape = decoder_read(b, defaults), .window = config_window(b, 0)};
    model.rope = decoder_rotary(b, &model.shape, (rotary_defaults){.base = 1e6});
    mixture_defaults keys = {
        .count_key = "num_local_experts", .count_alias = "num_experts", .count = 8, .chosen = 2};
    model.experts = mixture_read(b, keys, model.shape.inner);
    build(b, &model);
}

const architecture mistral_architectures[] = {
    DECODER("mistral", build_mistral),       DECODER("ministral", build_ministral),
    DECODER("ministral3", build_ministral3), DECODER("mistral3", build_mistral3),
    DECODER("mixtral", build_mixtral),       {0}};
