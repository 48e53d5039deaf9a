/* The modules that follow the Transformer. */
#include "tasks/encoders/modules.h"

#include "base/file.h"
#include "base/size.h"
#include "kernels/kernels.h"

enum { MOST_MODULES = 64 };

lq_status read_module_config(recipe_reader *self, const char *folder, const char *name,
                             config_reader *read, lq_error *error) {
    const json *config = NULL;
    TRY(json_load_optional(self->memory, folder, name, &config, error));
    return in_context(error, read(self, config, folder, error), "%s/%s", folder, name);
}

lq_status read_count(const json *config, const char *key, size_t *count, lq_error *error) {
    int64_t number = 0;
    TRY(json_read_integer(config, key, &number, error));
    if (!json_get(config, key)) return LQ_OK;
    if (number < 1) return fail(error, LQ_ERROR_FORMAT, "%s must be at least 1", key);
    *count = (size_t)number;
    return LQ_OK;
}

lq_status only_text(const json *config, const char *key, const char *supported, lq_error *error) {
    span text = span_from(supported);
    TRY(json_read_string(config, key, &text, error));
    if (span_is(text, supported)) return LQ_OK;
    return fail(error, LQ_ERROR_UNSUPPORTED, "%s \"%.*s\" is not supported, only \"%s\"", key,
                SPAN_ARGS(text), supported);
}

static const struct {
    const char *name, *switch_key;
} pooler_names[POOLERS] = {
    {"cls", "pooling_mode_cls_token"},
    {"max", "pooling_mode_max_tokens"},
    {"mean", "pooling_mode_mean_tokens"},
    {"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"},
    {"weightedmean", "pooling_mode_weightedmean_tokens"},
    {"lasttoken", "pooling_mode_lasttoken"},
};

lq_status read_named_poolers(recipe *steps, const json *given, lq_error *error) {
    const json *names = given->type == JSON_ARRAY ? given->items : given;
    steps->pooler_count = given->type == JSON_ARRAY ? given->count : 1;
    if (!steps->pooler_count || steps->pooler_count > POOLERS)
        return fail(error, LQ_ERROR_FORMAT, "pooling_mode must name from 1 to %d modes", POOLERS);
    for (size_t i = 0; i < steps->pooler_count; i++) {
        TRY(json_expect(&names[i], JSON_STRING, "pooling_mode", error));
        pooler kind = 0;
        while (kind < POOLERS && !span_is(names[i].string, pooler_names[kind].name)) kind++;
        if (kind == POOLERS)
            return fail(error, LQ_ERROR_UNSUPPORTED, "pooling_mode \"%.*s\" is not supported",
                        SPAN_ARGS(names[i].string));
        steps->poolers[i] = kind;
    }
    return LQ_OK;
}

static lq_status read_switched_poolers(recipe *steps, const json *config, lq_error *error) {
    size_t count = 0;
    for (pooler kind = 0; kind < POOLERS; kind++) {
        bool on = false;
        TRY(json_read_bool(config, pooler_names[kind].switch_key, &on, error));
        if (on) steps->poolers[count++] = kind;
    }
    if (count) steps->pooler_count = count;
    return LQ_OK;
}

static lq_status read_pooling(recipe_reader *self, const json *config, const char *folder,
                              lq_error *error) {
    (void)folder;
    recipe *steps = self->steps;
    if (!config) return fail(error, LQ_ERROR_IO, "the file is missing");
    steps->poolers[0] = POOL_MEAN;
    steps->pooler_count = 1;
    const json *named = json_get(config, "pooling_mode");
    TRY(named ? read_named_poolers(steps, named, error)
              : read_switched_poolers(steps, config, error));
    self->width *= steps->pooler_count;
    steps->has_modules = true;
    bool includes_prompt = true;
    TRY(json_read_bool(config, "include_prompt", &includes_prompt, error));
    steps->skips_prompt = !includes_prompt;
    return LQ_OK;
}

/* Only a CrossEncoder's last layer may write its scores. */
static lq_status add_layer(recipe_reader *self, const json *config, vector_op op,
                           vector_layer **added, lq_error *error) {
    recipe *steps = self->steps;
    *added = &steps->layers[steps->layer_count++];
    **added = (vector_layer){.op = op, .inputs = self->width, .outputs = self->width};
    TRY(only_text(config, "module_input_name", "sentence_embedding", error));
    span output = {0};
    TRY(json_read_string(config, "module_output_name", &output, error));
    if (!self->is_cross_encoder || !span_is(output, "scores"))
        return only_text(config, "module_output_name", "sentence_embedding", error);
    steps->scored_by = SCORED_BY_POOLING;
    return LQ_OK;
}

static lq_status read_normalize(recipe_reader *self, const json *config, const char *folder,
                                lq_error *error) {
    (void)folder;
    return add_layer(self, config, VECTOR_TO_UNIT, &(vector_layer *){0}, error);
}

/* The name of a Python class within `package`, without its modules. Otherwise nothing. */
static span class_within(span path, span package) {
    if (!span_starts_with(path, package)) return SPAN("");
    size_t begin = path.size;
    while (path.data[begin - 1] != '.') begin--;
    return span_after(path, begin);
}

lq_status activation_of_class(const char *key, span path, activation *kind, lq_error *error) {
    static const char *const classes[ACTIVATIONS] = {
        [ACTIVATION_NONE] = "Identity", [ACTIVATION_RELU] = "ReLU",
        [ACTIVATION_GELU] = "GELU",     [ACTIVATION_SILU] = "SiLU",
        [ACTIVATION_TANH] = "Tanh",     [ACTIVATION_SIGMOID] = "Sigmoid"};
    for (*kind = 0; *kind < ACTIVATIONS; ++*kind)
        if (classes[*kind] && span_is(class_within(path, SPAN("torch.nn.")), classes[*kind]))
            return LQ_OK;
    return fail(error, LQ_ERROR_UNSUPPORTED, "%s \"%.*s\" is not supported", key, SPAN_ARGS(path));
}

/* Copies a matrix, transposed, or with a `wanted` of rank 1 a vector. */
static lq_status copy_tensor(recipe_reader *self, const checkpoint *weights, const char *name,
                             tensor wanted, const float **copy, lq_error *error) {
    size_t index = checkpoint_find(weights, name);
    if (index == NOT_FOUND) return fail(error, LQ_ERROR_FORMAT, "tensor %s is missing", name);
    const tensor *found = checkpoint_tensor(weights, index);
    if (!dtype_is_float(found->type) || found->rank != wanted.rank ||
        memcmp(found->shape, wanted.shape, wanted.rank * sizeof *wanted.shape) != 0)
        return fail(error, LQ_ERROR_FORMAT,
                    "tensor %s does not hold the floats of a layer from %zu to %zu features", name,
                    self->width, wanted.shape[0]);
    float *values = arena_new(self->memory, float, tensor_elements(found) + LANES);
    if (!values) return fail_memory(error);
    weight view = weight_transposed(weight_of(found));
    weight_read(&view, values);
    *copy = values;
    return LQ_OK;
}

static lq_status copy_layer(recipe_reader *self, const checkpoint *weights, bool biased,
                            vector_layer *layer, lq_error *error) {
    tensor matrix = {.rank = 2, .shape = {layer->outputs, layer->inputs}};
    tensor vector = {.rank = 1, .shape = {layer->outputs}};
    if (layer->op == VECTOR_NORM) {
        TRY(copy_tensor(self, weights, "norm.weight", vector, &layer->matrix, error));
        return copy_tensor(self, weights, "norm.bias", vector, &layer->bias, error);
    }
    TRY(copy_tensor(self, weights, "linear.weight", matrix, &layer->matrix, error));
    if (layer->residual && layer->inputs != layer->outputs)
        TRY(copy_tensor(self, weights, "residual.weight", matrix, &layer->shortcut, error));
    if (biased) return copy_tensor(self, weights, "linear.bias", vector, &layer->bias, error);
    if (checkpoint_find(weights, "linear.bias") == NOT_FOUND) return LQ_OK;
    return fail(error, LQ_ERROR_FORMAT, "bias is false, yet there is a tensor linear.bias");
}

static lq_status read_weights(recipe_reader *self, const char *folder, bool biased,
                              vector_layer *layer, lq_error *error) {
    checkpoint *weights = NULL;
    TRY(checkpoint_open(folder, &weights, error));
    lq_status status = copy_layer(self, weights, biased, layer, error);
    checkpoint_close(weights);
    self->width = layer->outputs;
    return status;
}

static lq_status read_dense(recipe_reader *self, const json *config, const char *folder,
                            lq_error *error) {
    if (!config) return fail(error, LQ_ERROR_IO, "the file is missing");
    vector_layer *layer = NULL;
    TRY(add_layer(self, config, VECTOR_DENSE, &layer, error));
    if (!json_get(config, "out_features"))
        return fail(error, LQ_ERROR_FORMAT, "out_features is missing");
    TRY(read_count(config, "out_features", &layer->outputs, error));
    bool biased = true;
    span function = SPAN("torch.nn.Tanh");
    TRY(json_read_bool(config, "bias", &biased, error));
    TRY(json_read_bool(config, "use_residual", &layer->residual, error));
    TRY(json_read_string(config, "activation_function", &function, error));
    TRY(activation_of_class("activation_function", function, &layer->activate, error));
    return read_weights(self, folder, biased, layer, error);
}

static lq_status read_layer_norm(recipe_reader *self, const json *config, const char *folder,
                                 lq_error *error) {
    vector_layer *layer = NULL;
    TRY(add_layer(self, config, VECTOR_NORM, &layer, error));
    return read_weights(self, folder, true, layer, error);
}

static lq_status read_token(const recipe_reader *self, const json *config, const char *key,
                            int32_t *id, lq_error *error) {
    int64_t number = NO_MARK;
    TRY(json_read_integer(config, key, &number, error));
    *id = (int32_t)number;
    if (number >= 0 && number < (int64_t)self->spec->traits.vocabulary) return LQ_OK;
    return fail(error, LQ_ERROR_FORMAT, "%s must be a token of the model", key);
}

static lq_status read_logit_score(recipe_reader *self, const json *config, const char *folder,
                                  lq_error *error) {
    (void)folder;
    recipe *steps = self->steps;
    if (!config) return fail(error, LQ_ERROR_IO, "the file is missing");
    TRY(only_text(config, "module_input_name", "causal_logits", error));
    steps->scored_by = SCORED_BY_LOGITS;
    steps->false_id = NO_MARK;
    self->width = 1;
    if (json_get(config, "false_token_id"))
        TRY(read_token(self, config, "false_token_id", &steps->false_id, error));
    return read_token(self, config, "true_token_id", &steps->true_id, error);
}

static config_reader *reader_of(const recipe_reader *self, span kind, size_t index) {
    if (index == 1 && span_is(kind, "Pooling")) return read_pooling;
    if (index == 1 && span_is(kind, "LogitScore") && self->is_cross_encoder)
        return read_logit_score;
    if (!self->steps->has_modules || self->steps->scored_by != SCORED_BY_HEAD) return NULL;
    if (span_is(kind, "Dense")) return read_dense;
    if (span_is(kind, "LayerNorm")) return read_layer_norm;
    return span_is(kind, "Normalize") ? read_normalize : NULL;
}

/* Finds a module's reader, or NULL if it has nothing to read, and its folder. */
static lq_status place_module(const recipe_reader *self, const json *module, size_t index,
                              config_reader **read, span *path, lq_error *error) {
    span type = {0};
    TRY(json_read_string(module, "type", &type, error));
    TRY(json_read_string(module, "path", path, error));
    if (!type.data) return fail(error, LQ_ERROR_FORMAT, "module %zu has no type", index);
    span kind = class_within(type, SPAN("sentence_transformers."));
    if (index == 0 && span_is(kind, "Transformer")) {
        if (!path->size || span_is(*path, ".")) return LQ_OK;
        return fail(error, LQ_ERROR_UNSUPPORTED,
                    "the Transformer is in %.*s: move its files up beside this one, and empty its "
                    "path",
                    SPAN_ARGS(*path));
    }
    if (self->steps->has_modules && span_is(kind, "Dropout")) return LQ_OK;
    *read = reader_of(self, kind, index);
    if (!*read)
        return fail(error, LQ_ERROR_UNSUPPORTED,
                    "module %zu, %.*s, is not supported; loquo runs a Transformer, and then either "
                    "a LogitScore, or a Pooling and any Dense, LayerNorm and Normalize",
                    index, SPAN_ARGS(type));
    if (path->size && path_stays_inside(*path)) return LQ_OK;
    return fail(error, LQ_ERROR_FORMAT, "module %zu needs a path inside the folder", index);
}

lq_status read_modules(recipe_reader *self, const char *list, lq_error *error) {
    const json *modules = NULL;
    TRY(json_load(self->memory, list, &modules, error));
    TRY(json_expect(modules, JSON_ARRAY, list, error));
    if (modules->count > MOST_MODULES)
        return fail(error, LQ_ERROR_UNSUPPORTED, "%s: more than %d modules", list, MOST_MODULES);
    self->steps->layers = arena_new(self->memory, vector_layer, modules->count + 1);
    if (!self->steps->layers) return fail_memory(error);
    for (size_t i = 0; i < modules->count; i++) {
        config_reader *read = NULL;
        span path = {0};
        TRY(in_context(error, place_module(self, &modules->items[i], i, &read, &path, error), "%s",
                       list));
        if (!read) continue;
        const char *folder = path_join(self->memory, self->spec->source.folder, path.data);
        TRY(folder ? read_module_config(self, folder, "config.json", read, error)
                   : fail_memory(error));
    }
    return LQ_OK;
}
