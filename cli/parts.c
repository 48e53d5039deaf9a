#include "parts.h"

#include "base/array.h"
#include "base/file.h"
#include "base/json.h"
#include "base/size.h"

#include <fnmatch.h>

/* Each string is a set of patterns with a space between them. */
static const char SETTINGS[] = "config.json generation_config.json loquo_export.json "
                               "adapter_config.json modules.json sentence_*_config.json "
                               "config_sentence_transformers.json [0-9]*_*/config.json";
static const char TOKENIZER_SETTINGS[] =
    "tokenizer_config.json special_tokens_map.json added_tokens.json chat_template.jinja "
    "chat_template.json additional_chat_templates/*.jinja";
static const char MODULE_FOLDERS[] = "[0-9]*_* additional_chat_templates";
static const char SINGLE_FILES[] = "*.pth *.pt";

/* Of each of these, the first set that a model has is the one that is read. */
static const char *const VOCABULARIES[] = {
    "tokenizer.json",
    "vocab.json merges.txt vocab.txt *.model *.tiktoken training_args.bin",
    NULL,
};
static const char *const WEIGHTS[] = {
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
    NULL,
};
static const char *const MODULE_WEIGHTS[] = {
    "[0-9]*_*/model.safetensors",
    "[0-9]*_*/pytorch_model.bin",
    NULL,
};

static bool matches(const char *patterns, const char *name) {
    while (*patterns) {
        char pattern[64] = "";
        size_t size = strcspn(patterns, " ");
        memcpy(pattern, patterns, min_size(size, sizeof pattern - 1));
        if (fnmatch(pattern, name, FNM_PATHNAME | FNM_PERIOD) == 0) return true;
        patterns += size + (patterns[size] == ' ');
    }
    return false;
}

static void mark(model_file *file, unsigned part) {
    file->needed = true;
    file->part = part;
}

/* Returns the last file that matched, or NULL. */
static const model_file *mark_set(file_list list, const char *patterns, unsigned part) {
    const model_file *last = NULL;
    for (size_t i = 0; i < list.count; i++) {
        if (!matches(patterns, list.files[i].name)) continue;
        mark(&list.files[i], part);
        last = &list.files[i];
    }
    return last;
}

static const model_file *mark_first_set(file_list list, const char *const *sets, unsigned part) {
    const model_file *found = NULL;
    for (; *sets && !found; sets++) found = mark_set(list, *sets, part);
    return found;
}

static lq_status mark_shards(arena *memory, file_list list, const char *folder, const char *name,
                             lq_error *error) {
    const json *index = NULL;
    TRY(json_load_optional(memory, folder, name, &index, error));
    const json *shards = json_get(index, "weight_map");
    if (!json_is(shards, JSON_OBJECT)) return LQ_OK; // opening the model says what is wrong
    span last = {0};
    for (const json *shard = shards->items; shard < shards->items + shards->count; shard++) {
        if (shard->type != JSON_STRING || span_equal(shard->string, last)) continue;
        last = shard->string;
        for (size_t i = 0; i < list.count; i++)
            if (span_is(last, list.files[i].name)) mark(&list.files[i], PART_WEIGHTS);
    }
    return LQ_OK;
}

const model_file *parts_single_file(file_list list) {
    const model_file *found = NULL;
    for (size_t i = 0; i < list.count; i++) {
        bool candidate = matches(SINGLE_FILES, list.files[i].name);
        if ((candidate && found) || strcmp(list.files[i].name, "config.json") == 0) return NULL;
        if (candidate) found = &list.files[i];
    }
    return found;
}

lq_status parts_choose(file_list list, unsigned parts, const char *folder, lq_error *error) {
    if (parts_single_file(list)) {
        mark_set(list, SINGLE_FILES, PART_TOKENIZER | PART_WEIGHTS);
        return LQ_OK;
    }
    mark_set(list, SETTINGS, 0);
    if (parts & PART_TOKENIZER) {
        mark_set(list, TOKENIZER_SETTINGS, 0);
        mark_first_set(list, VOCABULARIES, PART_TOKENIZER);
    }
    if (!(parts & PART_WEIGHTS)) return LQ_OK;
    mark_first_set(list, MODULE_WEIGHTS, 0);
    const model_file *weights = mark_first_set(list, WEIGHTS, PART_WEIGHTS);
    if (!weights || !matches("*.index.json", weights->name)) return LQ_OK;
    arena memory = {0};
    lq_status status = mark_shards(&memory, list, folder, weights->name, error);
    arena_free(&memory);
    return status;
}

bool parts_have(file_list list, unsigned part) {
    for (size_t i = 0; i < list.count; i++)
        if (list.files[i].part & part) return true;
    return false;
}

typedef ARRAY(model_file) file_array;

static lq_status add_files(arena *memory, const char *root, const char *inside, file_array *found,
                           lq_error *error) {
    const char *folder = path_join(memory, root, inside), **names = NULL;
    if (!folder) return fail_memory(error);
    size_t count = 0;
    TRY(folder_list(memory, folder, &names, &count, error));
    for (size_t i = 0; i < count; i++) {
        const char *path = path_join(memory, folder, names[i]);
        const char *name = path_join(memory, inside, names[i]);
        if (!path || !name || (path_is_file(path) && !array_push(found, (model_file){name})))
            return fail_memory(error);
        if (matches(MODULE_FOLDERS, name) && path_is_folder(path))
            TRY(add_files(memory, root, name, found, error));
    }
    return LQ_OK;
}

lq_status parts_list_folder(arena *memory, const char *folder, file_list *list, lq_error *error) {
    file_array found = {0};
    lq_status status = add_files(memory, folder, "", &found, error);
    *list =
        (file_list){arena_copy(memory, found.items, found.count, sizeof *found.items), found.count};
    array_free(&found);
    TRY(status);
    return list->files ? LQ_OK : fail_memory(error);
}
