#include "formats/model_source.h"

#include "base/file.h"
#include "base/json_merge.h"
#include "formats/foreign.h"
#include "formats/gguf/gguf.h"

lq_status model_source_locate(model_source *source, const char *path, lq_error *error) {
    arena *memory = &source->memory;
    source->path = arena_string(memory, span_from(path));
    source->folder = path_is_file(path) ? path_parent(memory, path) : source->path;
    if (source->folder) source->config_path = path_join(memory, source->folder, "config.json");
    return source->path && source->config_path ? LQ_OK : fail_memory(error);
}

lq_status model_source_read_config(model_source *source, lq_error *error) {
    if (!path_exists(source->config_path)) return LQ_OK;
    TRY(json_load(&source->memory, source->config_path, &source->config, error));
    TRY(json_expect(source->config, JSON_OBJECT, source->config_path, error));
    // As in transformers, a larger model takes what it does not say from its text part.
    const json *text = json_get(source->config, "text_config");
    if (json_is(text, JSON_OBJECT))
        source->config = json_merged(&source->memory, text, source->config);
    return source->config ? LQ_OK : fail_memory(error);
}

static lq_status decode_quantized(model_source *source, lq_error *error) {
    quantization settings;
    TRY(in_context(error, quantization_read(source->config, source->folder, &settings, error), "%s",
                   source->config_path));
    if (!source->weights) return LQ_OK;
    TRY(checkpoint_decode(source->weights, &settings, error));
    if (settings.method == METHOD_SAVED) source->packed = checkpoint_packed(source->weights);
    source->packed_precision = settings.precision;
    return LQ_OK;
}

static lq_status open_gguf(model_source *source, bool with_weights, lq_error *error) {
    source->config_path = source->path;
    TRY(checkpoint_open(source->path, &source->gguf, error));
    if (with_weights) source->weights = source->gguf;
    return in_context(error, gguf_translate(source->gguf, &source->memory, &source->config, error),
                      "%s", source->path);
}

lq_status model_source_open(model_source *source, const char *path, bool with_weights,
                            lq_error *error) {
    TRY(model_source_locate(source, path, error));
    source->tokenizer_path = source->path;
    if (gguf_at(path)) return open_gguf(source, with_weights, error);
    if (with_weights)
        TRY(checkpoint_open(path, &source->weights, error));
    else if (path_is_file(path))
        source->config_path = source->path;
    TRY(model_source_read_config(source, error));
    return decode_quantized(source, error);
}

void model_source_close(model_source *source) {
    checkpoint_close(source->gguf ? source->gguf : source->weights);
    arena_free(&source->memory);
    *source = (model_source){0};
}

lq_status model_source_config_from_entry(model_source *source, const char *entry, lq_error *error) {
    if (source->packed) return LQ_OK; // the entry was saved as its config
    source->config_path = source->path;
    TRY(checkpoint_entry(source->weights, entry, &source->memory, &source->config, error));
    return in_context(error, json_expect(source->config, JSON_OBJECT, entry, error), "%s",
                      source->path);
}

/* As in transformers, the config holds the defaults only if there is no file for them, or an empty
 * one. */
lq_status model_source_generation(model_source *source, const json **defaults, const char **origin,
                                  lq_error *error) {
    *defaults = source->config;
    *origin = source->config_path;
    if (source->gguf)
        return in_context(
            error, gguf_generation(checkpoint_gguf(source->gguf), &source->memory, defaults, error),
            "%s", source->path);
    const char *path = path_join(&source->memory, source->folder, "generation_config.json");
    if (!path) return fail_memory(error);
    span text = SPAN("");
    if (path_exists(path)) TRY(file_read_text(&source->memory, path, JSON_MAX_FILE, &text, error));
    if (!span_trim(text).size) return LQ_OK;
    *origin = path;
    TRY(in_context(error, json_parse(&source->memory, text, defaults, error), "%s", path));
    return json_expect(*defaults, JSON_OBJECT, path, error);
}
