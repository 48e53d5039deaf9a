/* GNMT v2, as NVIDIA's training code saves it.
 *
 *   encoder:  a bidirectional LSTM, an LSTM, then residual LSTMs, giving the memory
 *   decoder:  query = LSTM(embedding);  context = additive attention(query, memory)
 *             LSTMs that each also take the context, residual after the first; a classifier */
#include "models/common/builder.h"

#include <stdio.h>

static value_id lstm(builder *b, value_id x, size_t width, bool reverse) {
    weight input = tensor_matrix(b, reverse ? "weight_ih_l0_reverse" : "weight_ih_l0", NULL,
                                 4 * width, width_of(b, x));
    weight input_bias =
        tensor_vector(b, reverse ? "bias_ih_l0_reverse" : "bias_ih_l0", NULL, 4 * width);
    weight hidden =
        tensor_matrix(b, reverse ? "weight_hh_l0_reverse" : "weight_hh_l0", NULL, 4 * width, width);
    weight hidden_bias =
        tensor_vector(b, reverse ? "bias_hh_l0_reverse" : "bias_hh_l0", NULL, 4 * width);
    return op_lstm(b, op_linear(b, x, input, input_bias), hidden, hidden_bias, reverse);
}

static value_id encode(builder *b, size_t vocabulary, size_t width, size_t layers) {
    tensors_top(b);
    value_id x = op_embed(b, SIDE_SOURCE, INPUT_IDS,
                          tensor_matrix(b, "encoder.embedder", "weight", vocabulary, width));
    tensors_scope(b, "encoder.rnn_layers.0.");
    builder_enter_layer(b, 0, layers);
    value_id forward = lstm(b, x, width, false);
    x = op_concat(b, forward, lstm(b, x, width, true));
    FOR_EACH_LAYER_FROM(b, i, 1, layers) {
        tensors_scope(b, "encoder.rnn_layers.%zu.", i);
        value_id output = lstm(b, x, width, false);
        x = i > 1 ? op_add(b, output, x) : output;
    }
    return x;
}

/* The attention's vector is stored as a direction and a length. */
static weight normalized_direction(builder *b, size_t width) {
    weight direction = tensor_vector(b, "linear_att", NULL, width);
    weight length = tensor_vector(b, "normalize_scalar", NULL, 1);
    float *values = builder_alloc(b, width + 1, sizeof *values);
    if (!values) return NO_WEIGHT;
    weight_read(&direction, values);
    weight_read(&length, values + width);
    double squares = 0;
    for (size_t i = 0; i < width; i++) squares += (double)values[i] * values[i];
    for (size_t i = 0; i < width; i++) values[i] = values[i] / (float)sqrt(squares) * values[width];
    return constant_vector(b, "decoder.att_rnn.attn.direction", values, width);
}

static value_id attend(builder *b, value_id query, value_id memory, size_t width) {
    tensors_scope(b, "decoder.att_rnn.attn.");
    weight key_matrix = tensor_matrix(b, "linear_k", "weight", width, width);
    value_id keys =
        op_linear(b, memory, key_matrix, tensor_vector(b, "normalize_bias", NULL, width));
    keys = op_cache(b, keys, CONTENT_FLOATS, width, 0);
    value_id values = op_cache(b, memory, CONTENT_FLOATS, width, 0);
    value_id queries = dense(b, query, "linear_q", width, false);
    return op_attend_additive(b, queries, keys, values, normalized_direction(b, width));
}

static value_id decode(builder *b, value_id memory, size_t vocabulary, size_t width,
                       size_t layers) {
    tensors_top(b);
    value_id x = op_embed(b, SIDE_TARGET, INPUT_IDS,
                          tensor_matrix(b, "decoder.embedder", "weight", vocabulary, width));
    tensors_scope(b, "decoder.att_rnn.rnn.");
    builder_enter_layer(b, 0, layers);
    x = lstm(b, x, width, false);
    value_id context = attend(b, x, memory, width);
    FOR_EACH_LAYER_FROM(b, i, 1, layers) {
        tensors_scope(b, "decoder.rnn_layers.%zu.", i - 1);
        value_id output = lstm(b, op_concat(b, x, context), width, false);
        x = i > 1 ? op_add(b, output, x) : output;
    }
    tensors_top(b);
    return dense(b, x, "decoder.classifier.classifier", vocabulary, true);
}

/* The defaults of NVIDIA's translate command, and the languages of the pickled tokenizer. */
static const char *generation_defaults(builder *b) {
    arena scratch = {0};
    const json *tokenizer = NULL;
    if (b->status == LQ_OK && b->spec->source.weights)
        b->status =
            checkpoint_entry(b->spec->source.weights, "tokenizer", &scratch, &tokenizer, b->error);
    span source = SPAN("en");
    span target = SPAN("de");
    json_read_string(json_get(tokenizer, "lang"), "src", &source, NULL);
    json_read_string(json_get(tokenizer, "lang"), "tgt", &target, NULL);
    char pair[64];
    snprintf(pair, sizeof pair, "translation_%.16s_to_%.16s", source.data, target.data);
    arena_free(&scratch);

    buffer text = {0};
    buffer_append_string(&text, "{\"decoder_start_token_id\": 2, \"eos_token_id\": 3, "
                                "\"max_length\": 80, \"num_beams\": 5, "
                                "\"length_penalty\": 0.6, \"task_specific_params\": {");
    json_write_key(&text, pair);
    buffer_append_string(&text, "{}}}");
    const char *kept =
        text.failed ? NULL : arena_string(&b->spec->network.memory, buffer_span(&text));
    if (!kept && b->status == LQ_OK) b->status = fail_memory(b->error);
    buffer_free(&text);
    return kept;
}

static void build(builder *b) {
    model_traits *traits = &b->spec->traits;
    config_from_checkpoint(b, "model_config");
    size_t width = config_size(b, "hidden_size", 1024);
    size_t layers = config_size(b, "num_layers", 4);
    if (layers < 2) config_refuse(b, "num_layers must be at least 2");
    // The config's vocab_size is not the one that training used: the tokenizer's was.
    const tensor *embeddings = tensor_peek(b, "encoder.embedder.weight");
    traits->vocabulary = embeddings && embeddings->rank == 2 ? max_size(embeddings->shape[0], 1)
                                                             : config_size(b, "vocab_size", 32320);
    traits->scorer = SCORER_GNMT;
    traits->generation = generation_defaults(b);
    value_id memory = encode(b, traits->vocabulary, width, layers);
    set_head(b, HEAD_LOGITS, decode(b, memory, traits->vocabulary, width, layers), ROWS_ALL);
}

/* A config that names it serves for timing with random weights. */
static bool recognizes(builder *b) {
    const json *type = json_get(b->spec->source.config, "model_type");
    return tensor_peek(b, "decoder.att_rnn.attn.linear_att") ||
           (json_is(type, JSON_STRING) && span_is(type->string, "gnmt"));
}

const architecture gnmt_architectures[] = {{.listed = {.name = "gnmt", .tasks = TRANSLATOR_TASKS},
                                            .build = build,
                                            .recognizes = recognizes},
                                           {0}};
