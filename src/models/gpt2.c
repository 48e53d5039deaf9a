/* GPT-2, and GPTBigCode (StarCoder, WizardCoder), which gives its query heads one key/value head.
 *
 *   x = token embedding + position embedding
 *   each layer:  x += attention(norm(x));  x += feed-forward(norm(x))
 *   logits = norm(x) · embeddingsᵀ */
#include "models/common/builder.h"

typedef struct gpt {
    bool big_code;
    bool multi_query;
    size_t width;
    size_t inner;
    size_t head_size;
    double epsilon;
    activation activate;
} gpt;

/* GPT-2 stores its matrices as inputs × outputs. */
static weight matrix(builder *b, const gpt *model, const char *name, size_t outputs,
                     size_t inputs) {
    if (model->big_code) return tensor_matrix(b, name, "weight", outputs, inputs);
    return weight_transposed(tensor_matrix(b, name, "weight", inputs, outputs));
}

static value_id project(builder *b, const gpt *model, value_id x, const char *name,
                        size_t outputs) {
    weight weights = matrix(b, model, name, outputs, width_of(b, x));
    return op_linear(b, x, weights, tensor_vector(b, name, "bias", outputs));
}

/* The rows of a fused projection that give queries (0), keys (1) or values (2). */
static weight attention_part(const gpt *model, weight fused, size_t part) {
    size_t head = model->head_size;
    if (model->big_code && !model->multi_query)
        return weight_interleaved(fused, part * head, head, 3 * head);
    size_t keys = model->multi_query ? head : model->width;
    return part ? weight_rows(fused, model->width + (part - 1) * keys, keys)
                : weight_rows(fused, 0, model->width);
}

static value_id self_attention(builder *b, const gpt *model, value_id x, attention options) {
    size_t outputs = model->width + 2 * (model->multi_query ? model->head_size : model->width);
    weight fused = matrix(b, model, "attn.c_attn", outputs, model->width);
    weight biases = weight_transposed(tensor_vector(b, "attn.c_attn", "bias", outputs));
    if (b->status != LQ_OK) return 0;
    value_id parts[3];
    for (size_t i = 0; i < 3; i++)
        parts[i] =
            op_linear(b, x, attention_part(model, fused, i), attention_part(model, biases, i));
    value_id attended = cached_attention(b, parts[0], parts[1], parts[2], options, NO_WEIGHT);
    return project(b, model, attended, "attn.c_proj", model->width);
}

static value_id feed_forward(builder *b, const gpt *model, value_id x) {
    value_id hidden =
        op_activate(b, project(b, model, x, "mlp.c_fc", model->inner), model->activate);
    return project(b, model, hidden, "mlp.c_proj", model->width);
}

static void build(builder *b, bool big_code) {
    model_traits *traits = &b->spec->traits;
    gpt model = {.big_code = big_code};
    model.multi_query = big_code && config_flag(b, "multi_query", true);
    model.width = config_aliased_size(b, "hidden_size", "n_embd", 768);
    model.inner = config_size(b, "n_inner", 4 * model.width);
    size_t heads = config_aliased_size(b, "num_attention_heads", "n_head", 12);
    model.head_size = config_share(b, model.width, "n_embd", heads, "n_head");
    model.epsilon = config_number(b, "layer_norm_epsilon", 1e-5);
    model.activate = config_activation(b, "activation_function", "gelu_new");
    size_t layers = config_aliased_size(b, "num_hidden_layers", "n_layer", 12);
    bool scaled = config_flag(b, "scale_attn_weights", true);
    bool scaled_by_layer = !big_code && config_flag(b, "scale_attn_by_inverse_layer_idx", false);
    config_only_flag(b, "add_cross_attention", false);
    traits->vocabulary = config_size(b, "vocab_size", 50257);
    traits->context = config_aliased_size(b, "max_position_embeddings", "n_positions", 1024);

    tensors_base(b, "transformer.");
    tensors_ignore(b, "*.attn.bias"); // the causal mask
    tensors_ignore(b, "*.attn.masked_bias");
    weight embeddings = input_embeddings(b, "wte", model.width, true);
    weight positions = tensor_matrix(b, "wpe", "weight", traits->context, model.width);
    value_id x = op_embed(b, SIDE_TARGET, INPUT_IDS, embeddings);
    x = op_add(b, x, op_embed(b, SIDE_TARGET, INPUT_POSITIONS, positions));
    FOR_EACH_LAYER(b, i, layers) {
        attention options = scaled_attention(model.head_size);
        options.mask.causal = true;
        if (!scaled) options.scale = 1;
        if (scaled_by_layer) options.scale /= (float)(i + 1);
        tensors_scope(b, "h.%zu.", i);
        x = op_add(b, x,
                   self_attention(b, &model, layer_norm(b, x, "ln_1", model.epsilon), options));
        x = op_add(b, x, feed_forward(b, &model, layer_norm(b, x, "ln_2", model.epsilon)));
    }
    tensors_at_base(b);
    x = layer_norm(b, x, "ln_f", model.epsilon);
    set_logits(b, op_linear(b, x, output_embeddings(b, embeddings, true), NO_WEIGHT));
}

static void build_gpt2(builder *b) {
    build(b, false);
}

static void build_big_code(builder *b) {
    build(b, true);
}

const architecture gpt2_architectures[] = {
    DECODER("gpt2", build_gpt2), DECODER("gpt_bigcode", build_big_code), {0}};
