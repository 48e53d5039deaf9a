#include "base/adapter_folder.h"

#include "base/file.h"
#include "base/model_files.h"

static bool has_any(const char *folder, const char *const *names) {
    for (; *names; names++)
        if (folder_has(folder, *names)) return true;
    return false;
}

static bool holds_model(const char *folder) {
    static const char *const weights[] = {"model.safetensors", "model.safetensors.index.json",
                                          "pytorch_model.bin", "pytorch_model.bin.index.json",
                                          NULL};
    return folder_has(folder, "config.json") && has_any(folder, weights);
}

lq_status adapter_folder_of(arena *memory, const char *path, const char **folder, lq_error *error) {
    static const char *const weights[] = {"adapter_model.safetensors", "adapter_model.bin", NULL};
    *folder = NULL;
    if (path_is_folder(path)) {
        if (folder_has(path, ADAPTER_CONFIG) || (has_any(path, weights) && !holds_model(path)))
            *folder = path;
        return LQ_OK;
    }
    file_kind kind = model_file_kind(path_name(path));
    if (!path_exists(path) || (kind != FILE_ADAPTER_CONFIG && kind != FILE_ADAPTER_WEIGHTS))
        return LQ_OK;
    *folder = path_parent(memory, path);
    return *folder ? LQ_OK : fail_memory(error);
}

bool adapter_folder_has_tokenizer(const char *folder) {
    static const char *const vocabularies[] = {"tokenizer.json",
                                               "tokenizer.model",
                                               "spiece.model",
                                               "sentencepiece.bpe.model",
                                               "spm.model",
                                               "source.spm",
                                               "vocab.json",
                                               "vocab.txt",
                                               NULL};
    return has_any(folder, vocabularies);
}

static lq_status read_base(const json *config, adapter_base *base, lq_error *error) {
    span name = {0}, revision = {0};
    TRY(json_expect(config, JSON_OBJECT, "the config", error));
    TRY(json_read_string(config, "base_model_name_or_path", &name, error));
    TRY(json_read_string(config, "revision", &revision, error));
    *base = (adapter_base){.name = name.data, .revision = revision.size ? revision.data : NULL};
    if (name.size && strlen(name.data) == name.size) return LQ_OK;
    return fail(error, LQ_ERROR_FORMAT,
                "base_model_name_or_path names no model: open the base, with this as its "
                "`adapter_path`");
}

lq_status adapter_folder_base(arena *memory, const char *folder, adapter_base *base,
                              lq_error *error) {
    *base = (adapter_base){.name = folder};
    if (holds_model(folder)) return LQ_OK;
    const char *path = path_join(memory, folder, ADAPTER_CONFIG);
    const json *config = NULL;
    TRY(path ? json_load(memory, path, &config, error) : fail_memory(error));
    TRY(in_context(error, read_base(config, base, error), "%s", path));
    if (path_exists(base->name) || *base->name == '/') return LQ_OK;
    const char *beside = path_join(memory, folder, base->name);
    if (path_exists(beside)) base->name = beside;
    return beside ? LQ_OK : fail_memory(error);
}
