#include "models/common/encoder_heads.h"

#include <stdio.h>

head_kind published_head(builder *b, const char *last_layer, const char *word_layer) {
    bool random = !b->spec->source.weights;
    tensors_top(b);
    if (class_ends_with(b, "ForTokenClassification"))
        return random || has_weight(b, "classifier") ? HEAD_TOKEN_CLASSES : HEAD_HIDDEN;
    // Fine-tuning scripts often leave the pretrained model's class in the config.
    if (class_ends_with(b, "ForSequenceClassification") ||
        (has_weight(b, last_layer) && !class_ends_with(b, "ForMultipleChoice")))
        return HEAD_CLASSES;
    if (random ? class_ends_with(b, "ForQuestionAnswering") : has_weight(b, "qa_outputs"))
        return HEAD_SPANS;
    bool fills =
        word_layer && (random ? class_ends_with(b, "ForMaskedLM") : has_weight(b, word_layer));
    return fills ? HEAD_WORDS : HEAD_HIDDEN;
}

void set_classes(builder *b, value_id x, const char *last_layer) {
    tensors_top(b);
    x = dense(b, x, last_layer, classifier_labels(b, last_layer), true);
    set_head(b, HEAD_CLASSES, x, ROWS_FIRST);
}

void set_token_head(builder *b, head_kind kind, value_id x) {
    tensors_top(b);
    x = kind == HEAD_SPANS ? dense(b, x, "qa_outputs", 2, true)
                           : dense(b, x, "classifier", classifier_labels(b, "classifier"), true);
    set_head(b, kind, x, ROWS_ALL);
}

static weight word_embeddings(const builder *b) {
    const graph *network = &b->spec->network;
    value_id first = graph_find(network, OP_EMBED, SIDE_SOURCE);
    return network->weights.items[network->nodes.items[first].weights[0]];
}

void set_words(builder *b, value_id x, const char *decoder, weight bias) {
    weight table = word_embeddings(b);
    tensors_top(b);
    table = config_flag(b, "tie_word_embeddings", true)
                ? tied_matrix(b, decoder, table)
                : tensor_matrix(b, decoder, "weight", table.rows, table.columns);
    set_head(b, HEAD_WORDS, op_linear(b, x, table, bias), ROWS_ALL);
}

static bool has_bias_for_words(builder *b, const char *name) {
    const tensor *found = name ? tensor_peek(b, name) : NULL;
    return found && tensor_elements(found) == b->spec->traits.vocabulary;
}

/* A checkpoint that is used for its states may have kept only some of this head. */
static void add_word_head(builder *b, value_id x, word_head names) {
    char own[MAX_TENSOR_NAME];
    snprintf(own, sizeof own, "%s.bias", names.decoder);
    const char *bias = has_bias_for_words(b, own) || !names.bias ? own : names.bias;
    bool has_matrix = config_flag(b, "tie_word_embeddings", true) || has_weight(b, names.decoder);
    if (b->spec->source.weights && !(has_matrix && has_bias_for_words(b, bias))) return;
    if (names.bias) tensors_ignore(b, names.bias);
    x = dense(b, x, names.dense, word_embeddings(b).columns, true);
    x = layer_norm(b, op_activate(b, x, names.activate), names.norm, names.epsilon);
    set_words(b, x, names.decoder, tensor_vector(b, bias, NULL, b->spec->traits.vocabulary));
}

bool add_encoder_heads(builder *b, value_id states, const char *last_layer, word_head words) {
    static const char *const others[] = {"cls.*",
                                         "lm_head.*",
                                         "predictions.*",
                                         "vocab_*",
                                         "qa_outputs.*",
                                         "sop_classifier.*",
                                         "generator_*",
                                         "discriminator_*",
                                         "lm_predictions.*",
                                         "mask_predictions.*"};
    head_kind kind = published_head(b, last_layer, words.dense);
    set_head(b, HEAD_HIDDEN, states, ROWS_ALL);
    if (kind == HEAD_TOKEN_CLASSES || kind == HEAD_SPANS) set_token_head(b, kind, states);
    if (kind == HEAD_WORDS) add_word_head(b, states, words);
    for (size_t i = 0; i < COUNT_OF(others); i++) tensors_skip_head(b, others[i]);
    if (kind == HEAD_CLASSES) return true;
    tensors_ignore(b, "*pooler.*");
    if (class_ends_with(b, "ForTokenClassification") || class_ends_with(b, "ForMultipleChoice"))
        tensors_skip_head(b, "*classifier.*");
    return false;
}
