#include "formats/checkpoint.h"

#include "base/file.h"
#include "base/gguf_names.h"
#include "base/model_files.h"
#include "base/size.h"
#include "formats/foreign.h"
#include "formats/quantized/saved.h"
#include "formats/safetensors.h"
#include "formats/torch/torch.h"

#include <sys/mman.h>

typedef struct watched_file {
    const char *path; /* as its tensors name it */
    file_watch watch;
} watched_file;

struct checkpoint {
    arena memory;
    ARRAY(watched_file) watched;
    mapping_list files;
    tensor_list tensors;
    tensor_list packed;
    const char *path;
    const pickle *saved; // the object in a single PyTorch file; otherwise NULL
    bool is_gguf;
    gguf_file metadata; // of its first part
};

static bool name_ends_with(const char *name, const char *ending) {
    return span_ends_with(span_from(name), span_from(ending));
}

static lq_status parse_gguf(checkpoint *weights, const char *path, span contents, lq_error *error) {
    gguf_file later = {0}, *file = weights->files.count == 1 ? &weights->metadata : &later;
    lq_status status = gguf_read_metadata(contents, file, error);
    if (status == LQ_OK) status = gguf_check_part(file, path, error);
    if (status == LQ_OK)
        status = gguf_read_tensors(file, &weights->memory, &weights->tensors, error);
    gguf_free(&later);
    return status;
}

static lq_status parse_file(checkpoint *weights, const char *path, span contents, lq_error *error) {
    if (weights->is_gguf) return parse_gguf(weights, path, contents, error);
    TRY(refuse_foreign_file(path_name(path), contents, error));
    if (contents.size == 0)
        return fail(error, LQ_ERROR_FORMAT, "the file is empty: download or copy it again");
    if (torch_recognise(contents))
        return torch_parse(&weights->memory, contents, &weights->files, &weights->tensors,
                           &weights->saved, error);
    return safetensors_parse(&weights->memory, contents, &weights->tensors, error);
}

static lq_status add_file(checkpoint *weights, const char *path, lq_error *error) {
    if (!path || !array_reserve(&weights->files, weights->files.count + 1))
        return fail_memory(error);
    watched_file file = {.path = path};
    TRY(file_watch_start(&weights->memory, path, &file.watch, error));
    if (!array_push(&weights->watched, file)) return fail_memory(error);
    span contents;
    TRY(file_map(path, &contents, error));
    weights->files.items[weights->files.count++] = contents;
    size_t first = checkpoint_count(weights);
    TRY(in_context(error, parse_file(weights, path, contents, error), "%s", path));
    for (size_t i = first; i < checkpoint_count(weights); i++)
        weights->tensors.views.items[i].file = path;
    return LQ_OK;
}

static lq_status add_listed_shards(checkpoint *weights, const char *index_path, const json *places,
                                   map *opened, lq_error *error) {
    const char *folder = path_parent(&weights->memory, index_path);
    if (!folder) return fail_memory(error);
    for (size_t i = 0; i < places->count; i++) {
        const json *shard = &places->items[i];
        if (!json_is(shard, JSON_STRING) || !path_stays_inside(shard->string))
            return fail(error, LQ_ERROR_FORMAT,
                        "%s: the shard of tensor %.*s is not a file in this folder", index_path,
                        SPAN_ARGS(shard->key));
        if (map_get(opened, shard->string) == NOT_FOUND) {
            if (opened->count == CHECKPOINT_MAX_SHARDS)
                return fail(error, LQ_ERROR_FORMAT, "%s: past the limit of %d shards", index_path,
                            CHECKPOINT_MAX_SHARDS);
            if (!map_put(opened, shard->string, i)) return fail_memory(error);
            TRY(add_file(weights, path_join(&weights->memory, folder, shard->string.data), error));
        }
    }
    for (size_t i = 0; i < places->count; i++)
        if (checkpoint_find(weights, places->items[i].key.data) == NOT_FOUND)
            return fail(error, LQ_ERROR_FORMAT, "%s: tensor %.*s is listed, but %.*s lacks it",
                        index_path, SPAN_ARGS(places->items[i].key),
                        SPAN_ARGS(places->items[i].string));
    return LQ_OK;
}

static lq_status add_shards(checkpoint *weights, arena *scratch, const char *index_path,
                            lq_error *error) {
    const json *index = NULL;
    TRY(json_load(scratch, index_path, &index, error));
    const json *places = json_get(index, "weight_map");
    TRY(in_context(error, json_expect(places, JSON_OBJECT, "weight_map", error), "%s", index_path));
    map opened = {0};
    lq_status status = add_listed_shards(weights, index_path, places, &opened, error);
    map_free(&opened);
    weights->saved = NULL;
    return status;
}

/* Any part's name stands for them all. */
static lq_status add_gguf_parts(checkpoint *weights, const char *path, lq_error *error) {
    size_t count = gguf_part_of(path, &(size_t){0});
    weights->is_gguf = true;
    if (count > CHECKPOINT_MAX_SHARDS)
        return fail(error, LQ_ERROR_FORMAT, "%s: past the limit of %d parts", path,
                    CHECKPOINT_MAX_SHARDS);
    for (size_t i = 0; i < count; i++)
        TRY(add_file(weights, gguf_part_path(&weights->memory, path, i), error));
    return in_context(error, gguf_check_whole(&weights->metadata, checkpoint_count(weights), error),
                      "%s", path);
}

static lq_status explain_no_weights(const char **names, size_t count, lq_error *error) {
    for (size_t i = 0; i < count; i++)
        if (model_file_kind(names[i]) == FILE_SHARD)
            return fail(error, LQ_ERROR_IO,
                        "there are shards such as %s, but their index is missing", names[i]);
    for (size_t i = 0; i < count; i++)
        TRY(in_context(error, refuse_foreign_file(names[i], SPAN(""), error), "%s", names[i]));
    return fail(error, LQ_ERROR_IO,
                "this folder has no model.safetensors, pytorch_model.bin or index of shards");
}

static lq_status find_weights(arena *scratch, const char *folder, const char **name,
                              lq_error *error) {
    const json *config = NULL; // it explains a quantized model better than its files would
    TRY(json_load_optional(scratch, folder, "config.json", &config, error));
    TRY(in_context(error, quantization_read(config, folder, &(quantization){0}, error), "%s",
                   folder));
    TRY(in_context(error, model_files_named_weights(config, name, error), "%s/config.json",
                   folder));
    if (*name) return LQ_OK;
    const char **names = NULL;
    size_t count = 0;
    TRY(folder_list(scratch, folder, &names, &count, error));
    // Broken links are listed too, so that opening one says what is wrong.
    file_list list = {.files = arena_new(scratch, model_file, count + 1), .count = count};
    if (!list.files) return fail_memory(error);
    for (size_t i = 0; i < count; i++) list.files[i].name = names[i];
    const model_file *found = model_files_weights(list);
    if (!found) return in_context(error, explain_no_weights(names, count, error), "%s", folder);
    *name = found->name;
    return LQ_OK;
}

static lq_status load(checkpoint *weights, arena *scratch, const char *path, lq_error *error) {
    const char *name = NULL;
    if (path_is_folder(path)) TRY(find_weights(scratch, path, &name, error));
    const char *file = name ? path_join(&weights->memory, path, name)
                            : arena_string(&weights->memory, span_from(path));
    if (!file) return fail_memory(error);
    weights->path = file;
    if (!name && gguf_at(file)) return add_gguf_parts(weights, file, error);
    TRY(name_ends_with(file, ".index.json") ? add_shards(weights, scratch, file, error)
                                            : add_file(weights, file, error));
    return in_context(error, refuse_foreign_tensors(&weights->tensors, error), "%s", file);
}

lq_status checkpoint_open(const char *path, checkpoint **opened, lq_error *error) {
    *opened = calloc(1, sizeof **opened);
    if (!*opened) return fail_memory(error);
    arena scratch = {0};
    lq_status status = load(*opened, &scratch, path, error);
    arena_free(&scratch);
    if (status == LQ_OK) return LQ_OK;
    checkpoint_close(*opened);
    *opened = NULL;
    return status;
}

lq_status checkpoint_open_file(const char *path, checkpoint **opened, lq_error *error) {
    checkpoint *weights = *opened = calloc(1, sizeof **opened);
    if (!weights) return fail_memory(error);
    weights->path = arena_string(&weights->memory, span_from(path));
    lq_status status = add_file(weights, weights->path, error);
    if (status == LQ_OK) return LQ_OK;
    checkpoint_close(weights);
    *opened = NULL;
    return status;
}

void checkpoint_close(checkpoint *weights) {
    if (!weights) return;
    for (size_t i = 0; i < weights->files.count; i++) file_unmap(weights->files.items[i]);
    array_free(&weights->files);
    array_free(&weights->watched);
    gguf_free(&weights->metadata);
    tensor_list_free(&weights->tensors);
    tensor_list_free(&weights->packed);
    arena_free(&weights->memory);
    free(weights);
}

lq_status checkpoint_decode(checkpoint *weights, const quantization *settings, lq_error *error) {
    if (settings->method != METHOD_SAVED)
        return quantization_apply(settings, &weights->tensors, &weights->memory, error);
    return in_context(
        error, saved_apply(settings, &weights->tensors, &weights->packed, &weights->memory, error),
        "%s", weights->path);
}

const tensor_list *checkpoint_packed(const checkpoint *weights) {
    return &weights->packed;
}

size_t checkpoint_count(const checkpoint *weights) {
    return weights->tensors.views.count;
}

const tensor *checkpoint_tensor(const checkpoint *weights, size_t index) {
    return &weights->tensors.views.items[index];
}

size_t checkpoint_find(const checkpoint *weights, const char *name) {
    return map_get(&weights->tensors.by_name, span_from(name));
}

const gguf_file *checkpoint_gguf(const checkpoint *weights) {
    return weights->is_gguf ? &weights->metadata : NULL;
}

void *checkpoint_alloc(checkpoint *weights, size_t size) {
    if (!array_reserve(&weights->files, weights->files.count + 1)) return NULL;
    void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) return NULL;
    weights->files.items[weights->files.count++] = (span){data, size};
    return data;
}

void checkpoint_replace(checkpoint *weights, tensor_list *tensors) {
    tensor_list former = weights->tensors;
    weights->tensors = *tensors;
    *tensors = former;
}

static const watched_file *find_file(const checkpoint *weights, const char *path) {
    for (size_t i = 0; i < weights->watched.count; i++)
        if (weights->watched.items[i].path == path) return &weights->watched.items[i];
    return NULL;
}

lq_status checkpoint_put(checkpoint *weights, const tensor *view, const checkpoint *owner,
                         lq_error *error) {
    if (!find_file(weights, view->file) &&
        !array_push(&weights->watched, *find_file(owner, view->file)))
        return fail_memory(error);
    size_t index = checkpoint_find(weights, view->name);
    if (index == NOT_FOUND)
        return tensor_list_add(&weights->tensors, &weights->memory, span_from(view->name), view,
                               error);
    tensor *place = &weights->tensors.views.items[index];
    const char *name = place->name;
    *place = *view;
    place->name = name;
    return LQ_OK;
}

const file_watch *checkpoint_watch(const checkpoint *weights, size_t index) {
    return &find_file(weights, checkpoint_tensor(weights, index)->file)->watch;
}

lq_status checkpoint_check_unchanged(const checkpoint *weights, lq_error *error) {
    for (size_t i = 0; weights && i < weights->watched.count; i++)
        TRY(file_watch_check(&weights->watched.items[i].watch, error));
    return LQ_OK;
}

lq_status checkpoint_entry(const checkpoint *weights, const char *key, arena *memory,
                           const json **entry, lq_error *error) {
    const pickle *value = key ? pickle_member(weights->saved, key) : weights->saved;
    *entry = NULL;
    if (!value) return LQ_OK;
    return in_context(error, torch_to_json(memory, value, false, entry, error), "%s",
                      weights->path);
}

lq_status checkpoint_outline(const checkpoint *weights, arena *memory, const json **outline,
                             lq_error *error) {
    *outline = NULL;
    if (weights->is_gguf) return gguf_outline(&weights->metadata, memory, outline, error);
    if (!weights->saved) return LQ_OK;
    return in_context(error, torch_to_json(memory, weights->saved, true, outline, error), "%s",
                      weights->path);
}
