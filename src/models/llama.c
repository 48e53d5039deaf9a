/* Llama.
 *
 *   x = token embedding
 *   each layer:  x += attention(norm(x)), with rotated queries and keys
 *                x += down(activate(gate(norm(x))) · up(norm(x)))
 *   logits = head(norm(x)) */
#include "models/common/builder.h"

typedef struct llama {
    size_t width;
    size_t inner;
    size_t heads;
    size_t key_heads;
    size_t head_size;
    double epsilon;
    activation activate;
    bool attention_bias;
    bool feed_forward_bias;
} llama;

static value self_attention(builder *b, const llama *model, value x) {
    size_t head = model->head_size;
    value queries = dense(b, x, "self_attn.q_proj", model->heads * head, model->attention_bias);
    value keys = dense(b, x, "self_attn.k_proj", model->key_heads * head, model->attention_bias);
    value values = dense(b, x, "self_attn.v_proj", model->key_heads * head, model->attention_bias);
    queries = op_rotate(b, queries, head);
    keys = op_rotate(b, keys, head);
    value attended = op_attend(b, queries, keys, values, scaled_attention(head), NO_WEIGHT);
    return dense(b, attended, "self_attn.o_proj", model->width, model->attention_bias);
}

static value feed_forward(builder *b, const llama *model, value x) {
    value gate = dense(b, x, "mlp.gate_proj", model->inner, model->feed_forward_bias);
    value up = dense(b, x, "mlp.up_proj", model->inner, model->feed_forward_bias);
    value hidden = op_multiply(b, op_activate(b, gate, model->activate), up);
    return dense(b, hidden, "mlp.down_proj", model->width, model->feed_forward_bias);
}

static void build(builder *b) {
    model_traits *traits = &b->plan->traits;
    llama model = {0};
    model.width = config_size(b, "hidden_size", 4096);
    model.inner = config_size(b, "intermediate_size", 11008);
    model.heads = config_size(b, "num_attention_heads", 32);
    model.key_heads = config_size(b, "num_key_value_heads", model.heads);
    model.head_size = config_size(b, "head_dim", model.width / model.heads);
    model.epsilon = config_number(b, "rms_norm_eps", 1e-6);
    model.activate = config_activation(b, "hidden_act", "silu");
    model.attention_bias = config_flag(b, "attention_bias", false);
    model.feed_forward_bias = config_flag(b, "mlp_bias", false);
    size_t layers = config_size(b, "num_hidden_layers", 32);
    traits->vocabulary = config_size(b, "vocab_size", 32000);
    size_t context = config_size(b, "max_position_embeddings", 2048);
    config_rotary(b, (rotary_defaults){model.head_size, context, .base = 10000, .partial = 1});

    tensors_base(b, "model.");
    tensors_ignore(b, "*.rotary_emb.inv_freq");
    weight embeddings = tensor_matrix(b, "embed_tokens", "weight", traits->vocabulary, model.width);
    value x = op_embed(b, SIDE_TARGET, INPUT_IDS, embeddings);
    FOR_EACH_LAYER(b, i, layers) {
        tensors_scope(b, "layers.%zu.", i);
        value normed = rms_norm(b, x, "input_layernorm", model.width, model.epsilon);
        x = op_add(b, x, self_attention(b, &model, normed));
        normed = rms_norm(b, x, "post_attention_layernorm", model.width, model.epsilon);
        x = op_add(b, x, feed_forward(b, &model, normed));
    }
    tensors_at_base(b);
    x = rms_norm(b, x, "norm", model.width, model.epsilon);
    b->plan->network.results[FUNCTION_STEP] =
        op_linear(b, x, output_embeddings(b, embeddings, false), NO_WEIGHT);
}

const architecture llama_architectures[] = {{"llama", build}, {0}};
