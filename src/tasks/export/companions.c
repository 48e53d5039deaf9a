#include "tasks/export/companions.h"

#include "base/file.h"
#include "base/model_files.h"
#include "base/output.h"
#include "tokenizer/gguf/gguf.h"
#include "tokenizer/pickled/pickled.h"
#include "tokenizer/tokenizer.h"

typedef bool (*file_filter)(const char *name);

static bool is_config(const char *name) {
    return model_file_kind(name) == FILE_CONFIG;
}

/* Other tools read an export too, so it takes every form of the vocabulary. Training arguments are
 * a tokenizer only where pickled_save has written them. */
static bool is_tokenizer_file(const char *name) {
    file_kind kind = model_file_kind(name);
    return kind == FILE_TOKENIZER_CONFIG ||
           (kind == FILE_VOCABULARY && strcmp(name, FORK_ARGUMENTS_FILE) != 0);
}

/* A module's folder is laid out like a model's. */
static bool is_module_file(const char *name) {
    return is_config(name) || model_file_kind(name) == FILE_WEIGHTS;
}

static lq_status copy_file(const char *from, const char *to, lq_error *error) {
    span contents;
    TRY(file_map(from, &contents, error));
    lq_status status = file_write(to, contents, error);
    file_unmap(contents);
    return status;
}

static lq_status copy_matching(arena *memory, const char *from, file_filter wanted, const char *to,
                               lq_error *error) {
    file_list list;
    TRY(from && to ? model_files_list(memory, from, &list, error) : fail_memory(error));
    for (size_t i = 0; i < list.count; i++) {
        if (!wanted(list.files[i].name)) continue;
        const char *source = path_join(memory, from, list.files[i].name);
        const char *target = path_join(memory, to, list.files[i].name);
        const char *folder = target ? path_parent(memory, target) : NULL;
        if (!source || !folder) return fail_memory(error);
        TRY(folder_create(folder, error));
        TRY(copy_file(source, target, error));
    }
    return LQ_OK;
}

static lq_status copy_modules(arena *memory, const char *from, const char *to, lq_error *error) {
    const char *list = path_join(memory, from, "modules.json");
    const json *modules = NULL;
    if (!list) return fail_memory(error);
    if (!path_exists(list)) return LQ_OK;
    TRY(json_load(memory, list, &modules, error));
    TRY(json_expect(modules, JSON_ARRAY, list, error));
    for (size_t i = 1; i < modules->count; i++) { // the first is the model itself
        span path = {0};
        json_read_string(&modules->items[i], "path", &path, NULL);
        if (!path.size || !path_stays_inside(path)) continue;
        const char *source = path_join(memory, from, path.data);
        if (source && !path_is_folder(source)) continue;
        TRY(copy_matching(memory, source, is_module_file, path_join(memory, to, path.data), error));
    }
    return LQ_OK;
}

static lq_status copy_tokenizer(arena *memory, const char *from, const char *prefix_dir,
                                const char *to, const char **name, lq_error *error) {
    bool saved = false;
    *name = ".";
    if (gguf_at(from)) return gguf_save_tokenizer(memory, from, to, error);
    TRY(pickled_save(from, prefix_dir, to, &saved, error));
    if (saved) return LQ_OK;
    if (path_is_folder(from)) return copy_matching(memory, from, is_tokenizer_file, to, error);
    *name = path_name(from);
    const char *target = path_join(memory, to, *name);
    return target ? copy_file(from, target, error) : fail_memory(error);
}

static lq_status write_json(arena *memory, const json *value, const char *to, const char *name,
                            lq_error *error) {
    span text;
    TRY(json_to_text(memory, value, &text, error));
    const char *path = path_join(memory, to, name);
    return path ? file_write(path, text, error) : fail_memory(error);
}

static lq_status write_configs(arena *memory, model_source *source, const char *to,
                               lq_error *error) {
    const json *generation = NULL;
    TRY(model_source_generation(source, &generation, &(const char *){NULL}, error));
    TRY(write_json(memory, source->config, to, "config.json", error));
    return write_json(memory, generation, to, "generation_config.json", error);
}

static lq_status list_files(arena *memory, const char *root, const char *inside, name_list *found,
                            lq_error *error) {
    const char *folder = path_join(memory, root, inside), **names = NULL;
    size_t count = 0;
    TRY(folder ? folder_list(memory, folder, &names, &count, error) : fail_memory(error));
    for (size_t i = 0; i < count; i++) {
        const char *name = path_join(memory, inside, names[i]);
        const char *path = path_join(memory, folder, names[i]);
        if (!name || !path) return fail_memory(error);
        if (path_is_folder(path))
            TRY(list_files(memory, root, name, found, error));
        else if (!name_add(found, name))
            return fail_memory(error);
    }
    return LQ_OK;
}

lq_status companions_list(arena *memory, const char *folder, name_list *found, lq_error *error) {
    return list_files(memory, folder, "", found, error);
}

lq_status companions_write_config(arena *memory, const json *config, const char *to,
                                  lq_error *error) {
    return write_json(memory, config, to, "config.json", error);
}

lq_status companions_copy(model_spec *spec, const char *tokenizer_path, const char *prefix_dir,
                          const char *to, const char **tokenizer, lq_error *error) {
    arena *memory = &spec->network.memory;
    const char *from = tokenizer_path ? tokenizer_path : spec->source.tokenizer_path;
    const tokenizer_source *found = NULL;
    TRY(tokenizer_source_of(from, &found, error));
    if (!found && tokenizer_path) return fail(error, LQ_ERROR_IO, "%s holds no tokenizer", from);
    // A model that brings its own settings has nothing to do with the files beside it.
    if (spec->source.gguf) {
        TRY(write_configs(memory, &spec->source, to, error));
    } else if (!spec->traits.generation) {
        TRY(copy_matching(memory, spec->source.folder, is_config, to, error));
        TRY(copy_modules(memory, spec->source.folder, to, error));
    }
    // An adapter may have changed the labels or the vocabulary.
    if (spec->adapter) TRY(companions_write_config(memory, spec->source.config, to, error));
    return found ? copy_tokenizer(memory, from, prefix_dir, to, tokenizer, error) : LQ_OK;
}
