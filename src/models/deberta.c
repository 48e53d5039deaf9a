/* DeBERTa 2 and 3: BERT with disentangled attention. A table holds an embedding for each bucket of
 * distances, of which every layer makes keys K and queries Q. For the bucket i,
 *
 *   score = (q · k + q · K[i] + k · Q[i]) / √(3 · head size)
 *
 * No input changes K and Q, so they are made here, and become weights. */
#include "base/elementary.h"
#include "models/common/bert_family.h"

#include <strings.h>

enum { BLOCK = 32 /* buckets, whose sums stay in registers */, MOST_BUCKETS = 1 << 14 };

static const char *const names[BERT_MODULES] = {"attention.self.query_proj",
                                                "attention.self.key_proj",
                                                "attention.self.value_proj",
                                                "attention.output.dense",
                                                "attention.output.LayerNorm",
                                                "intermediate.dense",
                                                "output.dense",
                                                "output.LayerNorm"};

typedef struct distances {
    size_t count;      /* of buckets */
    const float *rows; /* their embeddings, as [block][channel][bucket in the block] */
    attention options;
} distances;

/* Near distances have a bucket each, and the rest grow geometrically. The reference works in
 * float32, which decides the distances that lie on a boundary. */
static int64_t bucket_of(size_t distance, size_t buckets, size_t reach) {
    size_t exact = buckets / 2;
    if (distance <= exact) return (int64_t)distance;
    float growth = (float)exact_log((float)distance / (float)exact) /
                   (float)exact_log((float)((double)(reach - 1) / (double)exact));
    return (int64_t)exact + (int64_t)ceilf(growth * (float)(exact - 1));
}

static void list_buckets(builder *b, distances *out) {
    size_t context = b->spec->traits.context;
    size_t reach = config_integer(b, "max_relative_positions", -1) < 1
                       ? context
                       : config_size(b, "max_relative_positions", REQUIRED);
    bool grows = config_integer(b, "position_buckets", -1) > 0;
    size_t each_way = grows ? config_size(b, "position_buckets", REQUIRED) : reach;
    if (each_way > MOST_BUCKETS || (grows && (each_way < 2 || reach <= each_way / 2 + 1)))
        config_refuse(b,
                      "position_buckets must be from 2 to %d, and max_relative_positions over "
                      "half of it",
                      MOST_BUCKETS);
    int32_t *buckets = builder_alloc(b, 2 * context + 1, sizeof *buckets);
    FOR_EACH_INDEX(b, i, context + 1) {
        size_t far = grows ? (size_t)bucket_of(i, each_way, reach) : i;
        buckets[context + i] = (int32_t)(each_way - min_size(far, each_way));
        buckets[context - i] = (int32_t)(each_way + min_size(far, each_way - 1));
    }
    out->count = 2 * each_way;
    out->options.buckets = buckets;
    out->options.reach = context;
}

static void normalize_rows(builder *b, const bert *model, float *rows, size_t count) {
    size_t width = model->width;
    const float *gain = read_floats(b, tensor_vector(b, "LayerNorm", "weight", width));
    const float *bias = read_floats(b, tensor_vector(b, "LayerNorm", "bias", width));
    FOR_EACH_INDEX(b, i, count) {
        float *row = rows + i * width;
        double mean = 0, squares = 0;
        for (size_t k = 0; k < width; k++) mean += row[k];
        mean /= (double)width;
        for (size_t k = 0; k < width; k++) squares += (row[k] - mean) * (row[k] - mean);
        double deviation = sqrt(squares / (double)width + model->epsilon);
        for (size_t k = 0; k < width; k++)
            row[k] = (float)((row[k] - mean) / deviation * gain[k] + bias[k]);
    }
}

/* Whether a list, or words between bars, has this one. */
static bool config_names(builder *b, const char *key, const char *word) {
    const json *given = config_get(b, key);
    const json *items = json_is(given, JSON_ARRAY) ? given->items : given;
    for (size_t i = 0; given && i < (given->type == JSON_ARRAY ? given->count : 1); i++)
        if (items[i].type == JSON_STRING && strcasestr(items[i].string.data, word)) return true;
    return false;
}

static distances read_distances(builder *b, const bert *model) {
    distances out = {.options = scaled_attention(model->head_size)};
    out.options.scale = 1 / sqrtf(3 * (float)model->head_size);
    if (!config_flag(b, "relative_attention", false) || !config_names(b, "pos_att_type", "c2p") ||
        !config_names(b, "pos_att_type", "p2c"))
        config_refuse(b, "relative_attention must be true, and pos_att_type have p2c and c2p");
    list_buckets(b, &out);
    size_t width = model->width;
    tensors_scope(b, "encoder.");
    float *rows = read_floats(b, tensor_matrix(b, "rel_embeddings", "weight", out.count, width));
    if (config_names(b, "norm_rel_ebd", "layer_norm")) normalize_rows(b, model, rows, out.count);
    float *blocks = builder_alloc(b, round_up(out.count, BLOCK) * width, sizeof *blocks);
    FOR_EACH_INDEX(b, i, out.count) {
        for (size_t k = 0; k < width; k++)
            blocks[(i / BLOCK * width + k) * BLOCK + i % BLOCK] = rows[i * width + k];
    }
    out.rows = blocks;
    return out;
}

static void multiply_block(const float *block, const float *row, size_t depth, float bias,
                           float *out) {
    float sums[BLOCK] = {0};
    for (size_t k = 0; k < depth; k++) {
#pragma GCC unroll 32
        for (size_t i = 0; i < BLOCK; i++) sums[i] += row[k] * block[k * BLOCK + i];
    }
    for (size_t i = 0; i < BLOCK; i++) out[i] = sums[i] + bias;
}

/* The embeddings through a linear layer, as a matrix of buckets × head size for each head. */
static weight project_distances(builder *b, const bert *model, const distances *from, weight matrix,
                                weight bias) {
    size_t width = model->width, stride = round_up(from->count, BLOCK);
    float *channels = builder_alloc(b, width * stride, sizeof *channels);
    float *row = builder_alloc(b, width, sizeof *row);
    const float *biases = read_floats(b, bias);
    tensor_note_computed(b, matrix);
    FOR_EACH_INDEX(b, channel, width) {
        weight_read_row(&matrix, channel, row);
        for (size_t first = 0; first < stride; first += BLOCK)
            multiply_block(from->rows + first * width, row, width, biases[channel],
                           channels + channel * stride + first);
    }
    char *name = builder_alloc(b, MAX_TENSOR_NAME + sizeof ".positions", 1);
    if (!name) return NO_WEIGHT;
    strcpy(stpncpy(name, matrix.name, strnlen(matrix.name, MAX_TENSOR_NAME)), ".positions");
    weight view = constant_vector(b, name, channels, from->count);
    view.rows = view.run = width;
    view.row_stride = stride;
    return weight_transposed(weight_stacked(view, width / model->head_size));
}

/* Each head of x times its matrix of the buckets' keys or queries. */
static value_id position_products(builder *b, const bert *model, const bert_layer *layer,
                                  const distances *from, value_id x, bert_module which) {
    weight matrix = layer->weights[which], bias = layer->biases[which];
    if (!config_flag(b, "share_att_key", false)) {
        const char *own =
            which == BERT_KEY ? "attention.self.pos_key_proj" : "attention.self.pos_query_proj";
        matrix = tensor_matrix(b, own, "weight", model->width, model->width);
        bias = tensor_vector(b, own, "bias", model->width);
    }
    return op_grouped_linear(b, x, 0, project_distances(b, model, from, matrix, bias), NO_WEIGHT);
}

static value_id encode(builder *b, bert *model) {
    if (config_optional_size(b, "conv_kernel_size", 0))
        config_refuse(b, "conv_kernel_size is not supported");
    if (config_size(b, "embedding_size", model->width) != model->width ||
        config_size(b, "attention_head_size", model->head_size) != model->head_size)
        config_refuse(b, "embedding_size and attention_head_size must follow from hidden_size");
    if (!config_flag(b, "position_biased_input", true)) model->positions = 0;
    tensors_base(b, "deberta.");
    tensors_ignore(b, "*embeddings.position_embeddings.*");
    tensors_ignore(b, "*embeddings.word_embeddings._weight"); // the generator's, from pretraining
    distances relative = read_distances(b, model);
    value_id x = bert_embed(b, model, model->width);
    FOR_EACH_LAYER(b, i, model->layers) {
        tensors_scope(b, "encoder.layer.%zu.", i);
        bert_layer layer = bert_read_layer(b, model, names);
        projections in = bert_project(b, &layer, x);
        value_id by_query = position_products(b, model, &layer, &relative, in.queries, BERT_KEY);
        value_id by_key = position_products(b, model, &layer, &relative, in.keys, BERT_QUERY);
        value_id attended = op_attend_disentangled(b, in, relative.options, by_query, by_key);
        x = bert_finish_layer(b, model, &layer, x, attended);
    }
    return x;
}

static void build(builder *b) {
    bert model = bert_read(b, (bert_defaults){.vocabulary = 128100,
                                              .width = 1536,
                                              .inner = 6144,
                                              .heads = 24,
                                              .layers = 24,
                                              .epsilon = 1e-7,
                                              .activation = "gelu",
                                              .untyped = true});
    value_id x = encode(b, &model);
    word_head words = bert_word_head(&model);
    if (!config_flag(b, "legacy", true)) {
        words.dense = "lm_predictions.lm_head.dense";
        words.norm = "lm_predictions.lm_head.LayerNorm";
        words.decoder = "lm_predictions.lm_head";
    }
    if (!add_encoder_heads(b, x, "classifier", words)) return;
    x = dense(b, x, "pooler.dense", model.width, true);
    set_classes(b, op_activate(b, x, config_activation(b, "pooler_hidden_act", "gelu")),
                "classifier");
}

const architecture deberta_architectures[] = {ENCODER("deberta-v2", build), {0}};
