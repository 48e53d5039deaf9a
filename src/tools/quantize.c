/* Saves a model's packed weights: see formats/quantized/saved.h. */
#include "backends/cpu/cpu.h"
#include "base/file.h"
#include "base/half.h"
#include "base/json_merge.h"
#include "base/model_files.h"
#include "base/names.h"
#include "base/staging.h"
#include "formats/quantized/saved.h"
#include "tasks/export/companions.h"
#include "tasks/export/exported.h"
#include "tasks/saved.h"

/* What the folder keeps of a tensor. Each overrules those before it. */
typedef enum keeping { KEEP_NOTHING, KEEP_SHAPE, KEEP_VALUES } keeping;

typedef struct saving {
    lq_quantize_options options;
    model_spec spec;
    arena memory;
    keeping *kept; /* for each tensor */
    buffer settings;
    staging stage;
    safetensors_writer writer;
} saving;

static void keep(saving *self, const weight *view, keeping wanted) {
    for (size_t i = 0; i < (view->members ? view->stack : 1); i++) {
        const char *name = view->members ? view->members[i].name : view->name;
        size_t index = name ? checkpoint_find(self->spec.source.weights, name) : NOT_FOUND;
        if (index != NOT_FOUND && self->kept[index] < wanted) self->kept[index] = wanted;
    }
}

/* The tensor that the graph has in place of an equal one, or NULL. */
static const tensor *find_twin(const saving *self, const tensor *unnamed, keeping least) {
    const checkpoint *weights = self->spec.source.weights;
    weight wanted = weight_of(unnamed);
    for (size_t i = 0; i < checkpoint_count(weights); i++) {
        const tensor *other = checkpoint_tensor(weights, i);
        weight view = weight_of(other);
        if (self->kept[i] >= least && other->rank == unnamed->rank && weight_equal(&view, &wanted))
            return other;
    }
    return NULL;
}

/* Also writes the quantization_config, which lists the tied tensors. */
static lq_status choose_tensors(saving *self, lq_error *error) {
    const graph *network = &self->spec.network;
    const checkpoint *weights = self->spec.source.weights;
    self->kept = arena_new(&self->memory, keeping, checkpoint_count(weights) + 1);
    if (!self->kept) return fail_memory(error);
    for (value_id x = 1; x < network->nodes.count; x++) {
        const graph_node *subject = &network->nodes.items[x];
        for (size_t k = 0; k < NODE_WEIGHTS; k++)
            keep(self, &network->weights.items[subject->weights[k]],
                 k == 0 && op_traits_of(subject->kind)->multiplies ? KEEP_SHAPE : KEEP_VALUES);
    }
    buffer *out = &self->settings;
    buffer_printf(out,
                  "{\"quantization_config\": {\"quant_method\": \"" SAVED_METHOD
                  "\", \"version\": %d, \"precision\": \"%s\", \"tied\": {",
                  SAVED_VERSION, precision_names[self->options.precision]);
    for (size_t i = 0; i < checkpoint_count(weights); i++) {
        const tensor *view = checkpoint_tensor(weights, i);
        tensor_use use = self->spec.uses[i];
        keeping least = use == TENSOR_COMPUTED ? KEEP_VALUES : KEEP_SHAPE;
        bool is_unnamed = use >= TENSOR_USED && !self->kept[i];
        const tensor *twin = is_unnamed && view->rank == 2 ? find_twin(self, view, least) : NULL;
        if (twin)
            json_write_member(out, view->name, span_from(twin->name));
        else if (use == TENSOR_COMPUTED ||
                 (use == TENSOR_USED && (!self->kept[i] || view->rank < 2)))
            self->kept[i] = KEEP_VALUES;
    }
    buffer_append_string(out, "}}}");
    return buffer_status(out, error);
}

static size_t header_bytes(const saving *self) {
    const checkpoint *weights = self->spec.source.weights;
    size_t bytes = cpu_saved_header_bytes(&self->spec.network);
    for (size_t i = 0; i < checkpoint_count(weights); i++)
        if (self->kept[i])
            bytes += safetensors_entry_bytes(strlen(checkpoint_tensor(weights, i)->name));
    return bytes;
}

static void store_row(dtype type, const float *values, size_t count, char *out) {
    if (type == DTYPE_F32) memcpy(out, values, count * sizeof *values);
    for (size_t i = 0; type != DTYPE_F32 && i < count; i++) {
        uint16_t half =
            type == DTYPE_F16 ? narrow_f16(values[i]) : (uint16_t)(float_bits(values[i]) >> 16);
        memcpy(out + i * sizeof half, &half, sizeof half);
    }
}

/* In the type that holds them exactly. */
static lq_status write_values(saving *self, tensor view, lq_error *error) {
    enum { ROWS_AT_ONCE = 1024 };
    weight all = weight_of(&view);
    view.type = weight_value_type(&all);
    TRY(safetensors_announce(&self->writer, view, error));
    float *values = arena_new(&self->memory, float, all.columns);
    if (!values) return fail_memory(error);
    for (size_t i = 0; i < weight_matrices(&all); i++) {
        weight one = weight_from_stack(all, i);
        for (size_t row = 0; row < one.rows; row++) {
            char *place = NULL;
            TRY(writer_extend(&self->writer.file, one.columns * dtype_size(view.type), &place,
                              error));
            weight_read_row(&one, row, values);
            store_row(view.type, values, one.columns, place);
            if ((row + 1) % ROWS_AT_ONCE == 0 || row + 1 == one.rows)
                weight_release_rows(&one, row - row % ROWS_AT_ONCE, row % ROWS_AT_ONCE + 1);
        }
    }
    return LQ_OK;
}

static lq_status write_placeholder(saving *self, const tensor *view, lq_error *error) {
    tensor empty = {.name = view->name, .type = DTYPE_U8, .rank = view->rank + 1};
    memcpy(empty.shape + 1, view->shape, view->rank * sizeof *view->shape);
    return safetensors_announce(&self->writer, empty, error);
}

static lq_status write_weights(saving *self, lq_error *error) {
    const checkpoint *weights = self->spec.source.weights;
    const char *path = path_join(&self->memory, self->stage.path, "model.safetensors");
    TRY(path ? safetensors_begin(&self->writer, path, header_bytes(self), error)
             : fail_memory(error));
    engine_options settings = {.precision = self->options.precision,
                               .threads = self->options.threads};
    TRY(cpu_save(&self->spec.network, &settings, &self->writer, error));
    for (size_t i = 0; i < checkpoint_count(weights); i++) {
        const tensor *view = checkpoint_tensor(weights, i);
        if (self->kept[i] == KEEP_VALUES) TRY(write_values(self, *view, error));
        if (self->kept[i] == KEEP_SHAPE) TRY(write_placeholder(self, view, error));
    }
    TRY(checkpoint_check_unchanged(weights, error));
    return safetensors_finish(&self->writer, error);
}

static lq_status write_companions(saving *self, lq_error *error) {
    const char *folder = self->stage.path, *tokenizer = ".";
    TRY(companions_copy(&self->spec, self->options.tokenizer_path, self->options.prefix_dir, folder,
                        &tokenizer, error));
    if (strcmp(tokenizer, ".") != 0 && model_file_kind(tokenizer) != FILE_VOCABULARY)
        return fail(error, LQ_ERROR_ARGUMENT,
                    "a folder's tokenizer is not sought under the name %s: give `tokenizer_path` "
                    "whenever the model is run instead",
                    tokenizer);
    const json *settings = NULL;
    TRY(json_parse(&self->memory, buffer_span(&self->settings), &settings, error));
    const json *config = json_merged(&self->memory, self->spec.source.config, settings);
    return config ? companions_write_config(&self->memory, config, folder, error)
                  : fail_memory(error);
}

static bool owns(const void *context, const char *name, bool is_folder) {
    (void)context;
    return is_folder ? model_files_in_folder(name) : model_file_kind(name) != FILE_UNREAD;
}

/* A published checkpoint has the same files, and is never replaced. */
static lq_status check_destination(saving *self, const char *folder, lq_error *error) {
    file_list list = {0};
    const json *config = NULL;
    quantization settings = {0};
    if (!path_is_folder(folder)) return LQ_OK;
    TRY(model_files_list(&self->memory, folder, &list, error));
    TRY(json_load_optional(&self->memory, folder, "config.json", &config, error));
    quantization_read(config, folder, &settings, NULL);
    for (size_t i = 0; settings.method != METHOD_SAVED && i < list.count; i++)
        if (owns(NULL, list.files[i].name, false))
            return fail(error, LQ_ERROR_ARGUMENT,
                        "%s holds another model's %s: choose a new folder", folder,
                        list.files[i].name);
    return LQ_OK;
}

static lq_status check_opens(const saving *self, lq_error *error) {
    lq_model_options options = LQ_MODEL_OPTIONS_INIT;
    lq_model *model = NULL;
    lq_status status = lq_model_open(self->stage.path, &options, &model, error);
    lq_model_close(model);
    return status;
}

static lq_status save(saving *self, const char *path, const char *folder, lq_error *error) {
    if ((size_t)self->options.precision >= PRECISION_COUNT)
        return fail(error, LQ_ERROR_ARGUMENT, "unknown precision %d", (int)self->options.precision);
    if (exported_at(path, &(lq_model_options)LQ_MODEL_OPTIONS_INIT))
        return fail(error, LQ_ERROR_UNSUPPORTED,
                    "%s is an export: give the checkpoint that it was made from", path);
    TRY(model_spec_open(path, false, &self->spec, error));
    TRY(refuse_saved(&self->spec, "quantize", error));
    if (self->spec.adapter)
        return fail(error, LQ_ERROR_UNSUPPORTED,
                    "%s is an adapter: quantize its base, and run that with `adapter_path`", path);
    TRY(choose_tensors(self, error));
    TRY(check_destination(self, folder, error));
    staging_rules rules = {
        .owns = owns, .keystone = "config.json", .overwrite = self->options.overwrite};
    TRY(staging_open(&self->stage, folder, &rules, error));
    TRY(write_companions(self, error));
    TRY(write_weights(self, error));
    TRY(check_opens(self, error));
    return staging_publish(&self->stage, error);
}

lq_status lq_quantize(const char *path, const char *folder, const lq_quantize_options *options,
                      lq_error *error) {
    saving self = {.options = LQ_QUANTIZE_OPTIONS_INIT};
    lq_status status = options_merge(&self.options, options, error);
    if (status == LQ_OK) status = save(&self, path, folder, error);
    safetensors_close(&self.writer);
    staging_close(&self.stage);
    buffer_free(&self.settings);
    model_spec_close(&self.spec);
    arena_free(&self.memory);
    return status;
}
