#include "base/elementary.h"
#include "models/common/builder.h"

#include <stdio.h>

value_id dense(builder *b, value_id x, const char *name, size_t outputs, bool biased) {
    weight matrix = tensor_matrix(b, name, "weight", outputs, width_of(b, x));
    return op_linear(b, x, matrix, biased ? tensor_vector(b, name, "bias", outputs) : NO_WEIGHT);
}

fused_layer fused_dense(builder *b, value_id x, const char *name, size_t outputs, bool biased) {
    fused_layer layer = {.matrix = tensor_matrix(b, name, "weight", outputs, width_of(b, x))};
    if (biased) layer.bias = weight_transposed(tensor_vector(b, name, "bias", outputs));
    return layer;
}

value_id fused_part(builder *b, value_id x, fused_layer layer, size_t first, size_t count) {
    return op_linear(b, x, weight_rows(layer.matrix, first, count),
                     weight_rows(layer.bias, first, count));
}

value_id fused_head_part(builder *b, value_id x, fused_layer layer, size_t first, size_t count,
                         size_t period) {
    return op_linear(b, x, weight_interleaved(layer.matrix, first, count, period),
                     weight_interleaved(layer.bias, first, count, period));
}

value_id layer_norm(builder *b, value_id x, const char *name, double epsilon) {
    weight gain = tensor_vector(b, name, "weight", width_of(b, x));
    return op_norm(b, x, gain, tensor_vector(b, name, "bias", width_of(b, x)), true, epsilon);
}

value_id rms_norm(builder *b, value_id x, const char *name, size_t size, double epsilon) {
    return op_norm(b, x, tensor_vector(b, name, "weight", size), NO_WEIGHT, false, epsilon);
}

bool has_weight(builder *b, const char *module) {
    char name[MAX_TENSOR_NAME];
    snprintf(name, sizeof name, "%s.weight", module);
    return tensor_peek(b, name);
}

/* Either a larger model or its text part may say so. */
static bool is_tied(builder *b, bool by_default) {
    const json *section = b->section;
    b->section = NULL;
    bool tied = config_flag(b, "tie_word_embeddings", by_default);
    b->section = section;
    return tied || config_flag(b, "tie_word_embeddings", false);
}

/* The module that holds a language model's head, at the top scope. */
static const char *head_module(builder *b) {
    static const char *const heads[] = {
        "lm_head",         "language_model.lm_head",  "embed_out",
        "lm_head.decoder", "cls.predictions.decoder", "predictions.decoder",
        "vocab_projector"};
    for (size_t i = 0; i < COUNT_OF(heads); i++)
        if (has_weight(b, heads[i])) return heads[i];
    return heads[0];
}

weight input_embeddings(builder *b, const char *name, size_t width, bool tied_by_default) {
    size_t words = b->spec->traits.vocabulary;
    if (has_weight(b, name) || !is_tied(b, tied_by_default))
        return tensor_matrix(b, name, "weight", words, width);
    char scope[sizeof b->scope];
    memcpy(scope, b->scope, sizeof scope);
    tensors_top(b);
    const char *head = head_module(b);
    weight table = has_weight(b, head) ? tensor_matrix(b, head, "weight", words, width) : NO_WEIGHT;
    memcpy(b->scope, scope, sizeof scope);
    return table.data ? table : tensor_matrix(b, name, "weight", words, width);
}

weight tied_matrix(builder *b, const char *name, weight original) {
    if (!has_weight(b, name)) return original;
    size_t parameters = b->spec->parameters;
    weight own = tensor_matrix(b, name, "weight", original.rows, original.columns);
    if (b->status != LQ_OK || !weight_equal(&own, &original)) return own;
    b->spec->parameters = parameters;
    tensor_note_computed(b, own); // the graph was shaped by their being equal
    return original;
}

weight output_embeddings(builder *b, weight embeddings, bool tied_by_default) {
    tensors_top(b);
    if (is_tied(b, tied_by_default)) return tied_matrix(b, head_module(b), embeddings);
    b->headless = !has_weight(b, head_module(b)) &&
                  !graph_has(&b->spec->network, HEAD_CROSS_CACHE) &&
                  (class_ends_with(b, "ForSequenceClassification") ||
                   (class_ends_with(b, "Model") && !class_ends_with(b, "HeadModel")));
    if (b->headless) return embeddings;
    return tensor_matrix(b, head_module(b), "weight", embeddings.rows, embeddings.columns);
}

attention scaled_attention(size_t head_size) {
    return (attention){.head_size = head_size,
                       .value_size = head_size,
                       .scale = (float)(1 / sqrt((double)head_size))};
}

/* Half of the buckets hold one distance each, and the rest grow geometrically up to the reach. The
 * reference works in float32, which decides the distances that lie on a boundary. */
static int32_t bucket_of(size_t distance, size_t buckets, size_t reach) {
    size_t exact = buckets / 2;
    if (distance < exact) return (int32_t)distance;
    float growth = (float)exact_log((float)distance / (float)exact) /
                   (float)exact_log((double)reach / (double)exact);
    return (int32_t)min_size(exact + (size_t)(growth * (float)(buckets - exact)), buckets - 1);
}

const int32_t *relative_buckets(builder *b, size_t count, size_t reach, bool both_ways) {
    int32_t *buckets = builder_alloc(b, 2 * reach + 1, sizeof *buckets);
    size_t each_way = both_ways ? count / 2 : count;
    for (size_t distance = 1; buckets && distance <= reach; distance++) {
        buckets[reach - distance] = bucket_of(distance, each_way, reach);
        if (both_ways) buckets[reach + distance] = (int32_t)each_way + buckets[reach - distance];
    }
    return buckets;
}

value_id cached_attention(builder *b, value_id queries, value_id keys, value_id values,
                          attention options, weight bias) {
    keys = op_cache(b, keys, CONTENT_KEYS, options.head_size, options.mask.before);
    values = op_cache(b, values, CONTENT_VALUES, options.value_size, options.mask.before);
    return op_attend(b, queries, keys, values, options, bias, NO_WEIGHT);
}
