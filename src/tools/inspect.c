/* Describes a checkpoint as JSON without loading its weights. */
#include "backends/registry.h"
#include "base/names.h"
#include "base/number.h"
#include "tasks/export/exported.h"
#include "tasks/model.h"
#include "tasks/saved.h"
#include "tokenizer/tokenizer.h"

static void write_count(buffer *out, const char *key, size_t count) {
    json_write_key(out, key);
    append_integer(out, (int64_t)count);
}

static void write_name(buffer *out, const char *key, const char *name) {
    json_write_key(out, key);
    json_write_string(out, span_from(name));
}

/* A folder whose modules are refused is described without them. */
static void write_tasks(buffer *out, model_spec *spec, unsigned heads) {
    recipe_book recipes = {0};
    recipes_read(spec, heads, NULL, &recipes, NULL);
    unsigned tasks = tasks_of(heads, &recipes.classifying);
    recipes_free(&recipes);
    json_write_key(out, "tasks");
    const char *separator = "[";
    for (size_t task = 0; task < TASK_COUNT; task++) {
        if (!(tasks >> task & 1)) continue;
        buffer_printf(out, "%s\"%s\"", separator, task_names[task]);
        separator = ", ";
    }
    buffer_append_byte(out, ']');
}

static lq_status write_memory(buffer *out, const model_spec *spec, const lq_model_options *options,
                              lq_error *error) {
    const backend_entry *entry = NULL;
    engine_options settings;
    TRY(engine_choose(spec, options, &settings, &entry, error));
    json_write_key(out, "memory");
    const char *opening = "[{";
    for (size_t i = 0; i < PRECISION_COUNT; i++) {
        if (settings.packed && i != settings.precision) continue;
        lq_model_info sizes = {0};
        settings.precision = (lq_precision)i;
        TRY(entry->measure(&spec->network, &settings, &sizes, error));
        buffer_append_string(out, opening);
        opening = ", {";
        write_name(out, "precision", precision_names[i]);
        write_count(out, "weight_bytes", sizes.weight_bytes);
        write_count(out, "token_cache_bytes", sizes.cache_bytes_per_token);
        buffer_append_byte(out, '}');
    }
    buffer_append_byte(out, ']');
    return LQ_OK;
}

static void write_traits(buffer *out, model_spec *spec, unsigned heads) {
    write_name(out, "architecture", spec->traits.architecture);
    write_tasks(out, spec, heads);
    write_count(out, "parameters", spec->parameters);
    write_count(out, "vocabulary", spec->traits.vocabulary);
    if (spec->traits.context) write_count(out, "context", spec->traits.context);
    for (size_t i = 0; i < spec->traits.label_count; i++) {
        if (i == 0) json_write_key(out, "labels");
        buffer_append_string(out, i ? ", " : "[");
        json_write_string(out, spec->traits.labels[i]);
    }
    if (spec->traits.label_count) buffer_append_byte(out, ']');
}

static lq_status write_model(buffer *out, model_spec *spec, const lq_model_options *options,
                             lq_error *error) {
    write_traits(out, spec, graph_heads(&spec->network));
    return write_memory(out, spec, options, error);
}

static lq_status write_tokenizer(buffer *out, const model_source *source,
                                 const lq_model_options *options, lq_error *error) {
    lq_tokenizer *tokenizer = NULL;
    TRY(model_open_tokenizer(source, options, &tokenizer, error));
    if (!tokenizer) return LQ_OK;
    const lq_tokenizer_info *info = lq_tokenizer_get_info(tokenizer);
    json_write_key(out, "tokenizer");
    buffer_append_byte(out, '{');
    write_name(out, "algorithm", info->algorithm);
    write_count(out, "vocabulary", info->vocabulary);
    if (info->max_length) write_count(out, "max_length", info->max_length);
    buffer_append_byte(out, '}');
    lq_tokenizer_close(tokenizer);
    return LQ_OK;
}

static lq_status write_checkpoint(buffer *out, model_spec *spec, lq_error *error) {
    const json *outline = NULL;
    TRY(checkpoint_outline(spec->source.weights, &spec->network.memory, &outline, error));
    if (outline) {
        json_write_key(out, "contents");
        json_write(out, outline);
    }
    json_write_key(out, "tensors");
    buffer_append_byte(out, '[');
    for (size_t i = 0; i < checkpoint_count(spec->source.weights); i++) {
        const tensor *listed = checkpoint_tensor(spec->source.weights, i);
        buffer_append_string(out, i ? ", {" : "{");
        write_name(out, "name", listed->name);
        write_name(out, "type", tensor_type_name(listed));
        json_write_key(out, "shape");
        tensor_write_shape(out, listed);
        buffer_append_byte(out, '}');
    }
    buffer_append_byte(out, ']');
    return LQ_OK;
}

static lq_status describe_export(buffer *out, const char *path, const lq_model_options *options,
                                 model_spec *spec, lq_error *error) {
    graph_set chosen = {0};
    TRY(exported_describe(path, options, spec, &chosen, error));
    write_traits(out, spec, graph_set_heads(&chosen));
    json_write_key(out, "export");
    manifest_write_set(&chosen, out);
    return write_tokenizer(out, &spec->source, options, error);
}

/* Whatever can be read is described, with the reason why it can't be run. */
static lq_status describe_checkpoint(buffer *out, const char *path, const lq_model_options *options,
                                     model_spec *spec, lq_error *error) {
    lq_error refusal = {0};
    spec_options wanted = {.random_weights = options->random_weights,
                           .adapter_path = options->adapter_path,
                           .runs_pairs = true};
    lq_status status = model_spec_open_with(path, wanted, spec, &refusal);
    const tokenizer_source *tokenizer_only = NULL;
    if (!spec->source.weights && status != LQ_OK)
        TRY(tokenizer_source_of(path, &tokenizer_only, error));
    if (status == LQ_ERROR_MEMORY || (status != LQ_OK && !spec->source.weights && !tokenizer_only))
        return fail(error, status, "%s", refusal.message);
    if (status == LQ_OK)
        TRY(write_model(out, spec, options, error));
    else
        write_name(out, "not_runnable", refusal.message);
    TRY(write_tokenizer(out, &spec->source, options, error));
    return spec->source.weights ? write_checkpoint(out, spec, error) : LQ_OK;
}

lq_status lq_inspect(const char *path, const lq_model_options *options, char **description,
                     lq_error *error) {
    *description = NULL;
    lq_model_options settings = LQ_MODEL_OPTIONS_INIT;
    TRY(options_merge(&settings, options, error));
    model_spec spec = {0};
    buffer out = {0};
    buffer_append_byte(&out, '{');
    lq_status status = exported_at(path, &settings)
                           ? describe_export(&out, path, &settings, &spec, error)
                           : describe_checkpoint(&out, path, &settings, &spec, error);
    buffer_append_byte(&out, '}');
    buffer_string(&out);
    if (status == LQ_OK) status = buffer_status(&out, error);
    model_spec_close(&spec);
    if (status == LQ_OK)
        *description = out.data;
    else
        buffer_free(&out);
    return status;
}
