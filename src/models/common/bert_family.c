#include "models/common/bert_family.h"

void bert_refuse_variants(builder *b) {
    config_only_text(b, "position_embedding_type", "absolute");
    config_only_flag(b, "is_decoder", false);
    config_only_flag(b, "add_cross_attention", false);
    const json *pruned = json_get(b->spec->source.config, "pruned_heads");
    if (json_is(pruned, JSON_OBJECT) && pruned->count)
        config_refuse(b, "pruned_heads is not supported");
}

bert bert_read(builder *b, bert_defaults defaults) {
    model_traits *traits = &b->spec->traits;
    bert model = {.width = config_size(b, "hidden_size", defaults.width)};
    model.inner = config_size(b, "intermediate_size", defaults.inner);
    size_t heads = config_size(b, "num_attention_heads", defaults.heads);
    model.head_size = config_share(b, model.width, "hidden_size", heads, "num_attention_heads");
    model.layers = config_size(b, "num_hidden_layers", defaults.layers ? defaults.layers : 12);
    model.positions = traits->context = config_size(b, "max_position_embeddings", 512);
    model.epsilon =
        config_number(b, "layer_norm_eps", defaults.epsilon > 0 ? defaults.epsilon : 1e-12);
    model.activate = config_activation(b, "hidden_act", defaults.activation);
    traits->vocabulary = config_size(b, "vocab_size", defaults.vocabulary);
    traits->types = defaults.untyped ? config_optional_size(b, "type_vocab_size", 0)
                                     : config_size(b, "type_vocab_size", 2);
    bert_refuse_variants(b);
    return model;
}

void bert_count_from_pad(builder *b, const bert *model, int64_t pad) {
    model_traits *traits = &b->spec->traits;
    if (pad < 0 || pad >= (int64_t)model->positions - 1) {
        config_refuse(b, "pad_token_id leaves no positions under max_position_embeddings");
        return;
    }
    traits->positions_follow_pad = true;
    traits->pad_id = (int32_t)pad;
    traits->context = model->positions - (size_t)pad - 1;
}

static value_id look_up(builder *b, token_input index, const char *name, size_t rows,
                        size_t width) {
    return op_embed(b, SIDE_SOURCE, index, tensor_matrix(b, name, "weight", rows, width));
}

value_id bert_embed(builder *b, const bert *model, size_t width) {
    const model_traits *traits = &b->spec->traits;
    tensors_ignore(b, "*embeddings.position_ids");
    tensors_ignore(b, "*embeddings.token_type_ids");
    tensors_scope(b, "embeddings.");
    weight words = input_embeddings(b, "word_embeddings", width, true);
    value_id x = op_embed(b, SIDE_SOURCE, INPUT_IDS, words);
    if (traits->types)
        x = op_add(b, x, look_up(b, INPUT_TYPES, "token_type_embeddings", traits->types, width));
    if (model->positions)
        x = op_add(b, x,
                   look_up(b, INPUT_POSITIONS, "position_embeddings", model->positions, width));
    return layer_norm(b, x, "LayerNorm", model->epsilon);
}

bert_layer bert_read_layer(builder *b, const bert *model, const char *const names[BERT_MODULES]) {
    bert_layer layer;
    for (bert_module i = 0; i < BERT_MODULES; i++) {
        size_t outputs = i == BERT_EXPAND ? model->inner : model->width;
        size_t inputs = i == BERT_CONTRACT ? model->inner : model->width;
        layer.weights[i] = i == BERT_ATTENTION_NORM || i == BERT_OUTPUT_NORM
                               ? tensor_vector(b, names[i], "weight", outputs)
                               : tensor_matrix(b, names[i], "weight", outputs, inputs);
        layer.biases[i] = tensor_vector(b, names[i], "bias", outputs);
    }
    return layer;
}

static value_id project(builder *b, const bert_layer *layer, bert_module which, value_id x) {
    return op_linear(b, x, layer->weights[which], layer->biases[which]);
}

static value_id normalize(builder *b, const bert *model, const bert_layer *layer, bert_module which,
                          value_id x) {
    return op_norm(b, x, layer->weights[which], layer->biases[which], true, model->epsilon);
}

projections bert_project(builder *b, const bert_layer *layer, value_id x) {
    projections out;
    out.queries = project(b, layer, BERT_QUERY, x);
    out.keys = project(b, layer, BERT_KEY, x);
    out.values = project(b, layer, BERT_VALUE, x);
    return out;
}

value_id bert_finish_layer(builder *b, const bert *model, const bert_layer *layer, value_id x,
                           value_id attended) {
    x = op_add(b, x, project(b, layer, BERT_ATTENTION_OUTPUT, attended));
    x = normalize(b, model, layer, BERT_ATTENTION_NORM, x);
    value_id hidden = op_activate(b, project(b, layer, BERT_EXPAND, x), model->activate);
    x = op_add(b, x, project(b, layer, BERT_CONTRACT, hidden));
    return normalize(b, model, layer, BERT_OUTPUT_NORM, x);
}

value_id bert_apply_layer(builder *b, const bert *model, const bert_layer *layer, value_id x) {
    projections in = bert_project(b, layer, x);
    value_id attended = op_attend(b, in.queries, in.keys, in.values,
                                  scaled_attention(model->head_size), NO_WEIGHT, NO_WEIGHT);
    return bert_finish_layer(b, model, layer, x, attended);
}

value_id bert_encode(builder *b, const bert *model, value_id x) {
    static const char *const names[BERT_MODULES] = {"attention.self.query",
                                                    "attention.self.key",
                                                    "attention.self.value",
                                                    "attention.output.dense",
                                                    "attention.output.LayerNorm",
                                                    "intermediate.dense",
                                                    "output.dense",
                                                    "output.LayerNorm"};
    FOR_EACH_LAYER(b, i, model->layers) {
        tensors_scope(b, "encoder.layer.%zu.", i);
        bert_layer layer = bert_read_layer(b, model, names);
        x = bert_apply_layer(b, model, &layer, x);
    }
    return x;
}

word_head bert_word_head(const bert *model) {
    return (word_head){.dense = "cls.predictions.transform.dense",
                       .activate = model->activate,
                       .norm = "cls.predictions.transform.LayerNorm",
                       .epsilon = model->epsilon,
                       .decoder = "cls.predictions.decoder",
                       .bias = "cls.predictions.bias"};
}

void bert_add_heads(builder *b, const bert *model, value_id states, word_head words) {
    if (!add_encoder_heads(b, states, "classifier", words)) return;
    tensors_at_base(b);
    value_id x = dense(b, states, "pooler.dense", model->width, true);
    set_classes(b, op_activate(b, x, ACTIVATION_TANH), "classifier");
}

void roberta_add_heads(builder *b, const bert *model, value_id states) {
    word_head words = {.dense = "lm_head.dense",
                       .activate = ACTIVATION_GELU,
                       .norm = "lm_head.layer_norm",
                       .epsilon = model->epsilon,
                       .decoder = "lm_head.decoder",
                       .bias = "lm_head.bias"};
    tensors_ignore(b, "*pooler.*"); // its head has a layer of its own instead
    if (!add_encoder_heads(b, states, "classifier.out_proj", words)) return;
    value_id x = dense(b, states, "classifier.dense", model->width, true);
    set_classes(b, op_activate(b, x, ACTIVATION_TANH), "classifier.out_proj");
}
