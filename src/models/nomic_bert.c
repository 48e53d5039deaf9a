/* Nomic's BERT: rotary positions, a gated feed-forward layer, and no biases but the norms'. Its
 * older configs have only GPT-2's names for their settings. */
#include "models/common/bert_family.h"

/* The settings of Nomic's own code that transformers' model lacks. */
static void refuse_variants(builder *b) {
    static const char *const switches[] = {
        "causal",  "mlp_fc1_bias",  "mlp_fc2_bias", "parallel_block",
        "prenorm", "qkv_proj_bias", "use_rms_norm", "rotary_emb_interleaved"};
    for (size_t i = 0; i < COUNT_OF(switches); i++) config_only_flag(b, switches[i], false);
    config_only_text(b, "activation_function", "swiglu");
    if (config_optional_size(b, "moe_every_n_layers", 0))
        config_refuse(b, "moe_every_n_layers is not supported");
    if (config_has(b, "rotary_emb_scale_base"))
        config_refuse(b, "rotary_emb_scale_base is not supported");
    if (config_has(b, "rotary_scaling_factor") && !config_has(b, "rope_parameters"))
        config_refuse(b, "rotary_scaling_factor is supported only beside rope_parameters");
}

static rotary_id read_rotary(builder *b, size_t head_size) {
    rotary_id rope = config_rotary(
        b, (rotary_defaults){.head_size = head_size,
                             .context = config_size(b, "max_position_embeddings", 2048),
                             .base = config_number(b, "rotary_emb_base", 1000),
                             .partial = 1,
                             .partial_key = "rotary_emb_fraction"});
    size_t *context = &b->spec->traits.context;
    *context = max_size(*context, config_size(b, "n_positions", 1));
    return rope;
}

static value_id attend(builder *b, const bert *model, value_id x, size_t heads, rotary_id rope) {
    size_t size = model->head_size, width = heads * size;
    fused_layer all = fused_dense(b, x, "attn.Wqkv", 3 * width, false);
    value_id parts[3];
    for (size_t i = 0; i < COUNT_OF(parts); i++) parts[i] = fused_part(b, x, all, i * width, width);
    for (size_t i = 0; i < 2; i++) parts[i] = op_rotate(b, parts[i], rope, size, 0);
    x = op_attend(b, parts[0], parts[1], parts[2], scaled_attention(size), NO_WEIGHT, NO_WEIGHT);
    return dense(b, x, "attn.out_proj", model->width, false);
}

static value_id feed_forward(builder *b, const bert *model, value_id x) {
    value_id gate = op_activate(b, dense(b, x, "mlp.fc12", model->inner, false), model->activate);
    x = op_multiply(b, gate, dense(b, x, "mlp.fc11", model->inner, false));
    return dense(b, x, "mlp.fc2", model->width, false);
}

static value_id embed(builder *b, const bert *model) {
    const model_traits *traits = &b->spec->traits;
    tensors_scope(b, "embeddings.");
    value_id x = op_embed(b, SIDE_SOURCE, INPUT_IDS,
                          input_embeddings(b, "word_embeddings", model->width, true));
    weight types = tensor_matrix(b, "token_type_embeddings", "weight", traits->types, model->width);
    x = op_add(b, x, op_embed(b, SIDE_SOURCE, INPUT_TYPES, types));
    tensors_at_base(b);
    return layer_norm(b, x, "emb_ln", model->epsilon);
}

static void build(builder *b) {
    bert model = {.width = config_aliased_size(b, "hidden_size", "n_embd", 768)};
    model.inner = config_aliased_size(b, "intermediate_size", "n_inner", 3072);
    model.layers = config_aliased_size(b, "num_hidden_layers", "n_layer", 12);
    size_t heads = config_aliased_size(b, "num_attention_heads", "n_head", 12);
    model.head_size = config_size(b, "head_dim", max_size(model.width / heads, 1));
    model.epsilon =
        config_number(b, "layer_norm_eps", config_number(b, "layer_norm_epsilon", 1e-12));
    model.activate = config_activation(b, "hidden_act", "silu");
    b->spec->traits.vocabulary = config_size(b, "vocab_size", 30528);
    b->spec->traits.types = config_size(b, "type_vocab_size", 2);
    refuse_variants(b);
    rotary_id rope = read_rotary(b, model.head_size);

    tensors_base_among(b, (const char *[]){"nomic_bert.", "bert.", NULL});
    tensors_ignore(b, "*.rotary_emb.inv_freq");
    value_id x = embed(b, &model);
    FOR_EACH_LAYER(b, i, model.layers) {
        tensors_scope(b, "encoder.layers.%zu.", i);
        x = op_add(b, x, attend(b, &model, x, heads, rope));
        x = layer_norm(b, x, "norm1", model.epsilon);
        x = layer_norm(b, op_add(b, x, feed_forward(b, &model, x)), "norm2", model.epsilon);
    }
    word_head words = bert_word_head(&model);
    words.norm = "cls.predictions.transform.layer_norm";
    bert_add_heads(b, &model, x, words);
}

const architecture nomic_bert_architectures[] = {ENCODER("nomic_bert", build), {0}};
