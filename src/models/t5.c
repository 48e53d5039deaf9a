/* T5, Flan-T5, mT5 and umT5. There are no position embeddings: attention gains a learned bias for
 * each bucket of distances, and its scores are not scaled.
 *
 *   encoder layer:  x += attention(norm(x));  x += feed-forward(norm(x))
 *   decoder layer:  the same, with  x += attention to the encoder's states(norm(x))  between */
#include "models/common/builder.h"

typedef enum t5_family { T5, MT5, UMT5 } t5_family;

typedef struct t5 {
    t5_family family;
    size_t width;
    size_t inner;
    size_t heads;
    size_t head_size;
    size_t buckets;
    size_t reach;
    double epsilon;
    bool gated;
    activation activate;
} t5;

static attention unscaled_attention(const t5 *model) {
    return (attention){.head_size = model->head_size, .value_size = model->head_size, .scale = 1};
}

static attention relative_attention(builder *b, const t5 *model, token_side tokens) {
    attention options = unscaled_attention(model);
    options.mask.causal = tokens == SIDE_TARGET;
    options.buckets = relative_buckets(b, model->buckets, model->reach, tokens == SIDE_SOURCE);
    options.reach = model->reach;
    return options;
}

static value_id norm(builder *b, const t5 *model, value_id x, const char *name) {
    return rms_norm(b, x, name, model->width, model->epsilon);
}

static value_id self_attention(builder *b, const t5 *model, value_id x, attention options,
                               weight bias) {
    size_t inner = model->heads * model->head_size;
    value_id queries = dense(b, x, "SelfAttention.q", inner, false);
    value_id keys = dense(b, x, "SelfAttention.k", inner, false);
    value_id values = dense(b, x, "SelfAttention.v", inner, false);
    value_id attended = options.mask.causal
                            ? cached_attention(b, queries, keys, values, options, bias)
                            : op_attend(b, queries, keys, values, options, bias, NO_WEIGHT);
    return dense(b, attended, "SelfAttention.o", model->width, false);
}

static value_id cross_attention(builder *b, const t5 *model, value_id x, value_id states) {
    size_t inner = model->heads * model->head_size;
    value_id keys = dense(b, states, "EncDecAttention.k", inner, false);
    value_id values = dense(b, states, "EncDecAttention.v", inner, false);
    keys = op_cache(b, keys, CONTENT_KEYS, model->head_size, 0);
    values = op_cache(b, values, CONTENT_VALUES, model->head_size, 0);
    value_id queries = dense(b, x, "EncDecAttention.q", inner, false);
    value_id attended =
        op_attend(b, queries, keys, values, unscaled_attention(model), NO_WEIGHT, NO_WEIGHT);
    return dense(b, attended, "EncDecAttention.o", model->width, false);
}

static value_id feed_forward(builder *b, const t5 *model, value_id x) {
    value_id hidden = dense(b, x, model->gated ? "DenseReluDense.wi_0" : "DenseReluDense.wi",
                            model->inner, false);
    hidden = op_activate(b, hidden, model->activate);
    if (model->gated)
        hidden = op_multiply(b, hidden, dense(b, x, "DenseReluDense.wi_1", model->inner, false));
    return dense(b, hidden, "DenseReluDense.wo", model->width, false);
}

/* The decoder if there are `states` to attend to, and otherwise the encoder. */
static value_id stack(builder *b, const t5 *model, weight embeddings, size_t layers,
                      value_id states) {
    const char *name = states ? "decoder" : "encoder";
    token_side tokens = states ? SIDE_TARGET : SIDE_SOURCE;
    attention options = relative_attention(b, model, tokens);
    weight bias = NO_WEIGHT;
    tensors_scope(b, "%s.", name);
    value_id x = op_embed(b, tokens, INPUT_IDS, tied_matrix(b, "embed_tokens", embeddings));
    FOR_EACH_LAYER(b, i, layers) {
        tensors_scope(b, "%s.block.%zu.layer.0.", name, i);
        if (i == 0 || model->family == UMT5)
            bias = tensor_matrix(b, "SelfAttention.relative_attention_bias", "weight",
                                 model->buckets, model->heads);
        x = op_add(b, x, self_attention(b, model, norm(b, model, x, "layer_norm"), options, bias));
        tensors_scope(b, "%s.block.%zu.layer.1.", name, i);
        if (states) {
            x = op_add(b, x, cross_attention(b, model, norm(b, model, x, "layer_norm"), states));
            tensors_scope(b, "%s.block.%zu.layer.2.", name, i);
        }
        x = op_add(b, x, feed_forward(b, model, norm(b, model, x, "layer_norm")));
    }
    tensors_scope(b, "%s.", name);
    return norm(b, model, x, "final_layer_norm");
}

static t5 read_config(builder *b, t5_family family) {
    t5 model = {.family = family};
    model.width = config_aliased_size(b, "hidden_size", "d_model", 512);
    model.inner = config_size(b, "d_ff", family == T5 ? 2048 : 1024);
    model.heads = config_aliased_size(b, "num_attention_heads", "num_heads", family == T5 ? 8 : 6);
    model.head_size = config_aliased_size(b, "head_dim", "d_kv", 64);
    model.buckets = config_size(b, "relative_attention_num_buckets", 32);
    model.reach = config_size(b, "relative_attention_max_distance", 128);
    if (model.buckets < 4 || model.reach <= model.buckets / 2)
        config_refuse(b, "relative_attention_num_buckets must be at least 4, and less than twice "
                         "relative_attention_max_distance");
    model.epsilon = config_number(b, "layer_norm_epsilon", 1e-6);
    const char *kind = config_text(b, "feed_forward_proj", family == T5 ? "relu" : "gated-gelu");
    model.gated = span_starts_with(span_from(kind), SPAN("gated-"));
    const char *function_name =
        strcmp(kind, "gated-gelu") == 0 ? "gelu_new" : kind + (model.gated ? strlen("gated-") : 0);
    model.activate =
        activation_named(b, "feed_forward_proj", config_text(b, "dense_act_fn", function_name));
    model.gated = config_flag(b, "is_gated_act", model.gated);
    return model;
}

/* The original T5 scales its output because its head is tied. transformers 5 calls every head tied
 * and records the scaling apart, or for umT5 not at all. */
static bool scales_output(builder *b, t5_family family, bool own_head) {
    if (family != T5) return family == UMT5 && !own_head;
    return config_flag(b, "scale_decoder_outputs", config_flag(b, "tie_word_embeddings", true));
}

/* Under whichever of their names a file keeps them. */
static weight shared_embeddings(builder *b, const t5 *model) {
    const char *name = tensor_peek(b, "shared.weight")                 ? "shared"
                       : tensor_peek(b, "encoder.embed_tokens.weight") ? "encoder.embed_tokens"
                       : tensor_peek(b, "decoder.embed_tokens.weight") ? "decoder.embed_tokens"
                                                                       : "shared";
    return input_embeddings(b, name, model->width, true);
}

static void build(builder *b, t5_family family) {
    t5 model = read_config(b, family);
    size_t layers = config_aliased_size(b, "num_hidden_layers", "num_layers", family == T5 ? 6 : 8);
    b->spec->traits.vocabulary = config_size(b, "vocab_size", family == T5 ? 32128 : 250112);
    weight embeddings = shared_embeddings(b, &model);
    bool encoder_only = b->spec->source.weights &&
                        !tensor_peek(b, "decoder.block.0.layer.0.layer_norm.weight") &&
                        !tensor_peek(b, "decoder.final_layer_norm.weight");
    tensors_ignore(b, "decoder.embed_tokens.weight");
    tensors_ignore(b, "decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight");
    value_id states = stack(b, &model, embeddings, layers, 0);
    set_head(b, HEAD_HIDDEN, states, ROWS_ALL);
    if (encoder_only || b->status != LQ_OK) return;

    value_id x = stack(b, &model, embeddings, config_size(b, "num_decoder_layers", layers), states);
    weight head = output_embeddings(b, embeddings, family != MT5);
    if (scales_output(b, family, !weight_same(&head, &embeddings)))
        x = op_affine(b, x, (float)(1 / sqrt((double)model.width)), 0);
    set_head(b, HEAD_LOGITS, op_linear(b, x, head, NO_WEIGHT), ROWS_ALL);
}

static void build_t5(builder *b) {
    build(b, T5);
}

static void build_mt5(builder *b) {
    build(b, MT5);
}

static void build_umt5(builder *b) {
    build(b, UMT5);
}

enum { T5_TASKS = TRANSLATOR_TASKS | 1 << LQ_TASK_EMBED };

const architecture t5_architectures[] = {ARCHITECTURE("t5", T5_TASKS, build_t5),
                                         ARCHITECTURE("mt5", T5_TASKS, build_mt5),
                                         ARCHITECTURE("umt5", T5_TASKS, build_umt5),
                                         {0}};
