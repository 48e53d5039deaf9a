/* Finds an architecture's tensors in the checkpoint, and checks their shapes. */
#include "models/common/builder.h"
#include "models/common/random_weights.h"

#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>

static size_t tensor_count(const builder *b) {
    return b->spec->source.weights ? checkpoint_count(b->spec->source.weights) : 0;
}

static const char *tensor_name(const builder *b, size_t index) {
    return checkpoint_tensor(b->spec->source.weights, index)->name;
}

void tensors_base_among(builder *b, const char *const *prefixes) {
    for (b->base = NULL; *prefixes && !b->base; prefixes++)
        for (size_t i = 0; i < tensor_count(b) && !b->base; i++)
            if (span_starts_with(span_from(tensor_name(b, i)), span_from(*prefixes)))
                b->base = *prefixes;
    tensors_at_base(b);
}

void tensors_base(builder *b, const char *prefix) {
    tensors_base_among(b, (const char *[]){prefix, NULL});
}

void tensors_scope(builder *b, const char *format, ...) {
    size_t used = (size_t)snprintf(b->scope, sizeof b->scope, "%s", b->base ? b->base : "");
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(b->scope + used, sizeof b->scope - used, format, arguments);
    va_end(arguments);
}

void tensors_enter(builder *b, const char *module) {
    size_t used = strlen(b->scope);
    snprintf(b->scope + used, sizeof b->scope - used, "%s.", module);
}

void tensors_leave(builder *b) {
    size_t length = strlen(b->scope) - 1;
    while (length && b->scope[length - 1] != '.') length--;
    b->scope[length] = '\0';
}

void tensors_at_base(builder *b) {
    tensors_scope(b, "%s", "");
}

void tensors_top(builder *b) {
    b->scope[0] = '\0';
}

void tensors_ignore(builder *b, const char *pattern) {
    for (size_t i = 0; i < tensor_count(b); i++)
        if (b->uses[i] == TENSOR_UNUSED && fnmatch(pattern, tensor_name(b, i), 0) == 0)
            b->uses[i] = TENSOR_IGNORED;
}

static span top_module(const builder *b, size_t index) {
    const char *name = tensor_name(b, index);
    return (span){name, strcspn(name, ".")};
}

/* Adds a tensor's top-level module to a list of them, unless it is there or the list is long. */
static void list_module(builder *b, size_t index, const char **list) {
    span module = top_module(b, index);
    const char *rest = *list ? *list : "";
    if (b->status != LQ_OK || strlen(rest) > MAX_TENSOR_NAME) return;
    for (size_t size = 0; *rest; rest += size + strspn(rest + size, ", ")) {
        size = strcspn(rest, ",");
        if (span_equal(module, (span){rest, size})) return;
    }
    *list = arena_printf(&b->spec->network.memory, "%s%s%.*s", *list ? *list : "",
                         *list ? ", " : "", SPAN_ARGS(module));
    if (!*list) b->status = fail_memory(b->error);
}

void tensors_skip_head(builder *b, const char *pattern) {
    for (size_t i = 0; i < tensor_count(b); i++)
        if (b->uses[i] == TENSOR_UNUSED && fnmatch(pattern, tensor_name(b, i), 0) == 0)
            list_module(b, i, &b->spec->skipped_heads);
    tensors_ignore(b, pattern);
}

/* AutoGPTQ gives every layer that it quantizes a bias, of zeros if the model has none. */
static bool is_filler(const checkpoint *weights, const tensor *unused) {
    span name = span_from(unused->name);
    if (!span_ends_with(name, SPAN(".bias"))) return false;
    char matrix[TENSOR_MAX_NAME + sizeof "weight"];
    snprintf(matrix, sizeof matrix, "%.*sweight", (int)(name.size - strlen("bias")), name.data);
    size_t index = checkpoint_find(weights, matrix);
    const tensor_encoding *stored =
        index == NOT_FOUND ? NULL : checkpoint_tensor(weights, index)->encoding;
    if (!stored || tensor_elements(unused) != stored->rows) return false;
    for (size_t i = 0; i < stored->rows; i++)
        if (tensor_read(unused, i) != 0) return false;
    return true;
}

void check_unused_tensors(builder *b) {
    map used_modules = {0};
    for (size_t i = 0; i < tensor_count(b) && b->status == LQ_OK; i++)
        if (b->uses[i] >= TENSOR_USED && !map_put(&used_modules, top_module(b, i), i))
            b->status = fail_memory(b->error);
    for (size_t i = 0; i < tensor_count(b) && b->status == LQ_OK; i++) {
        const tensor *unused = checkpoint_tensor(b->spec->source.weights, i);
        if (b->uses[i] != TENSOR_UNUSED || is_filler(b->spec->source.weights, unused)) continue;
        list_module(b, i, &b->spec->unknown_heads);
        list_module(b, i, &b->spec->skipped_heads);
        if (map_get(&used_modules, top_module(b, i)) == NOT_FOUND) continue;
        b->status = fail(b->error, LQ_ERROR_UNSUPPORTED,
                         "%s: tensor %s is no part of the %s model that the config describes",
                         unused->file, unused->name, b->spec->traits.architecture);
    }
    map_free(&used_modules);
}

typedef struct full_name {
    char text[2 * MAX_TENSOR_NAME];
} full_name;

static full_name name_in_scope(const builder *b, const char *name, const char *suffix) {
    full_name full;
    snprintf(full.text, sizeof full.text, "%s%s%s%s", b->scope, name, suffix ? "." : "",
             suffix ? suffix : "");
    return full;
}

/* Checkpoints that began in TensorFlow call a norm's weight and bias gamma and beta. */
static size_t find_tensor(const builder *b, const char *name, const char *suffix) {
    if (!b->spec->source.weights) return NOT_FOUND;
    size_t index = checkpoint_find(b->spec->source.weights, name_in_scope(b, name, suffix).text);
    if (index != NOT_FOUND || !suffix) return index;
    const char *older = strcmp(suffix, "weight") == 0 ? "gamma"
                        : strcmp(suffix, "bias") == 0 ? "beta"
                                                      : suffix;
    return checkpoint_find(b->spec->source.weights, name_in_scope(b, name, older).text);
}

const tensor *tensor_peek(builder *b, const char *name) {
    size_t index = find_tensor(b, name, NULL);
    return index == NOT_FOUND ? NULL : checkpoint_tensor(b->spec->source.weights, index);
}

static lq_status check_tensor(const tensor *found, const tensor *wanted, lq_error *error) {
    if (!found->encoding && !dtype_is_float(found->type))
        return fail(error, LQ_ERROR_UNSUPPORTED, "%s: tensor %s is of type %s, not a float",
                    found->file, found->name, dtype_name(found->type));
    if (found->rank == wanted->rank &&
        memcmp(found->shape, wanted->shape, wanted->rank * sizeof *wanted->shape) == 0)
        return LQ_OK;
    buffer shapes = {0};
    tensor_write_shape(&shapes, found);
    buffer_append_string(&shapes, ", but the config implies ");
    tensor_write_shape(&shapes, wanted);
    error_set(error, LQ_ERROR_FORMAT, "%s: tensor %s has shape %s", found->file, found->name,
              buffer_string(&shapes));
    buffer_free(&shapes);
    return LQ_ERROR_FORMAT;
}

static weight take_tensor(builder *b, const char *name, const char *suffix, tensor wanted) {
    if (b->status != LQ_OK) return NO_WEIGHT;
    full_name full = name_in_scope(b, name, suffix);
    if (!b->spec->source.weights) {
        if (max_size(wanted.shape[0], max_size(wanted.shape[1], wanted.shape[2])) >
                MAX_CONFIG_SIZE ||
            tensor_elements(&wanted) > (size_t)MAX_CONFIG_SIZE * MAX_CONFIG_SIZE)
            config_refuse(b, "tensor %s would be too large", full.text);
        b->spec->parameters += tensor_elements(&wanted);
        return random_weight(b, full.text, &wanted,
                             wanted.rank == 1 && suffix && strcmp(suffix, "weight") == 0);
    }
    size_t index = find_tensor(b, name, suffix);
    if (index == NOT_FOUND) {
        b->status = fail(b->error, LQ_ERROR_FORMAT, "%s: tensor %s is missing",
                         b->spec->source.path, full.text);
        return NO_WEIGHT;
    }
    const tensor *found = checkpoint_tensor(b->spec->source.weights, index);
    b->status = check_tensor(found, &wanted, b->error);
    if (b->status != LQ_OK) return NO_WEIGHT;
    if (b->uses[index] < TENSOR_USED) {
        b->spec->parameters += tensor_elements(found);
        b->uses[index] = TENSOR_USED;
    }
    return weight_of(found);
}

weight tensor_matrix(builder *b, const char *name, const char *suffix, size_t rows,
                     size_t columns) {
    return take_tensor(b, name, suffix, (tensor){.rank = 2, .shape = {rows, columns}});
}

weight tensor_vector(builder *b, const char *name, const char *suffix, size_t size) {
    return take_tensor(b, name, suffix, (tensor){.rank = 1, .shape = {size}});
}

weight tensor_stack(builder *b, const char *name, const char *suffix, size_t count, size_t rows,
                    size_t columns) {
    return take_tensor(b, name, suffix, (tensor){.rank = 3, .shape = {count, rows, columns}});
}

weight tensor_taps(builder *b, const char *name, size_t channels, size_t taps) {
    weight view = tensor_stack(b, name, "weight", channels, 1, taps);
    view.rows = view.run = view.stack;
    view.row_stride = view.stack_stride;
    view.stack = view.stack_stride = 0;
    return weight_transposed(view);
}

void tensor_note_computed(builder *b, weight view) {
    const checkpoint *weights = b->spec->source.weights;
    size_t index = weights && view.name ? checkpoint_find(weights, view.name) : NOT_FOUND;
    if (index != NOT_FOUND) b->uses[index] = TENSOR_COMPUTED;
}

float *read_floats(builder *b, weight view) {
    tensor_note_computed(b, view);
    float *values = builder_alloc(b, view.rows * view.columns, sizeof *values);
    if (values) weight_read(&view, values);
    return values;
}

weight constant_vector(builder *b, const char *name, const float *values, size_t size) {
    if (b->status != LQ_OK) return NO_WEIGHT;
    return (weight){.name = name,
                    .data = (const char *)values,
                    .type = DTYPE_F32,
                    .rows = 1,
                    .columns = size,
                    .column_stride = 1,
                    .run = 1};
}

weight uniform_vector(builder *b, size_t size, double value) {
    if (size > MAX_CONFIG_SIZE) config_refuse(b, "a norm of %zu channels would be too large", size);
    float *values = builder_alloc(b, size, sizeof *values);
    FOR_EACH_INDEX(b, i, size) values[i] = (float)value;
    return constant_vector(b, "uniform", values, size);
}

weight affine_vector(builder *b, weight view, float scale, float offset) {
    float *values = read_floats(b, view);
    FOR_EACH_INDEX(b, i, view.rows * view.columns) values[i] = values[i] * scale + offset;
    return constant_vector(b, view.name, values, view.rows * view.columns);
}
