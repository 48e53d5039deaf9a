#include "base/model_files.h"

#include "base/array.h"
#include "base/file.h"
#include "base/json.h"
#include "base/size.h"

#include <fnmatch.h>

typedef struct file_rule {
    file_kind kind;
    const char *patterns; /* of the shell, with spaces between them */
    unsigned rank;        /* of a kind, only the files of the lowest rank that is there are read */
    bool alone;           /* it applies only if it matches one file, and there are no shards */
    bool unknown_to_0_1;
} file_rule;

#define MODULE "[0-9]*_*"
#define TEMPLATES "additional_chat_templates"

/* A name follows the first rule that matches it. Those of one kind are in the order of their ranks.
 * A rule that is added must say `unknown_to_0_1`, or older journals would no longer resume. */
static const file_rule RULES[] = {
    {.kind = FILE_CONFIG,
     .patterns = "config.json generation_config.json modules.json sentence_*_config.json "
                 "config_sentence_transformers.json"},
    {.kind = FILE_CONFIG, .patterns = "hf_quant_config.json", .unknown_to_0_1 = true},
    {.kind = FILE_EXPORT_MANIFEST, .patterns = "loquo_export.json"},
    {.kind = FILE_ADAPTER_CONFIG, .patterns = "adapter_config.json"},
    {.kind = FILE_ADAPTER_WEIGHTS, .patterns = "adapter_model.safetensors"},
    {.kind = FILE_ADAPTER_WEIGHTS, .patterns = "adapter_model.bin", .rank = 1},

    {.kind = FILE_TOKENIZER_CONFIG,
     .patterns = "tokenizer_config.json special_tokens_map.json added_tokens.json "
                 "chat_template.jinja chat_template.json " TEMPLATES "/*.jinja"},
    {.kind = FILE_VOCABULARY, .patterns = "tokenizer.json"},
    {.kind = FILE_VOCABULARY,
     .patterns = "vocab.json merges.txt vocab.txt *.model *.tiktoken training_args.bin",
     .rank = 1},
    {.kind = FILE_VOCABULARY,
     .patterns = "gnmt_tokenizer.json albert_fork.spm source.spm target.spm " GGUF_TOKENIZER_FILE,
     .rank = 1,
     .unknown_to_0_1 = true},

    {.kind = FILE_WEIGHTS, .patterns = "model.safetensors"},
    {.kind = FILE_WEIGHTS, .patterns = "model.safetensors.index.json", .rank = 1},
    {.kind = FILE_WEIGHTS, .patterns = "pytorch_model.bin", .rank = 2},
    {.kind = FILE_WEIGHTS, .patterns = "pytorch_model.bin.index.json", .rank = 3},
    {.kind = FILE_SHARD, .patterns = "*model-0*-of-0*.safetensors *model-0*-of-0*.bin"},
    {.kind = FILE_WEIGHTS,
     .patterns = "*.safetensors",
     .rank = 4,
     .alone = true,
     .unknown_to_0_1 = true},
    {.kind = FILE_WEIGHTS, .patterns = "*.pth", .rank = 5, .alone = true, .unknown_to_0_1 = true},
    {.kind = FILE_WEIGHTS, .patterns = "*.pt", .rank = 6, .alone = true, .unknown_to_0_1 = true},

    {.kind = FILE_MODULE_CONFIG, .patterns = MODULE "/config.json"},
    {.kind = FILE_MODULE_WEIGHTS, .patterns = MODULE "/model.safetensors"},
    {.kind = FILE_MODULE_WEIGHTS, .patterns = MODULE "/pytorch_model.bin", .rank = 1},
};
static const char SUBFOLDERS[] = MODULE " " TEMPLATES;
static const char SINGLE_FILES[] = "*.pth *.pt";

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

static const file_rule *rule_of(const char *name) {
    for (size_t i = 0; i < COUNT_OF(RULES); i++)
        if (matches(RULES[i].patterns, name)) return &RULES[i];
    return NULL;
}

file_kind model_file_kind(const char *name) {
    const file_rule *rule = rule_of(name);
    return rule ? rule->kind : FILE_UNREAD;
}

/* Trying the rule's own patterns first spares most names a walk through the table. */
static bool follows(const model_file *file, const file_rule *rule) {
    return matches(rule->patterns, file->name) && rule_of(file->name) == rule;
}

static size_t count_following(file_list list, const file_rule *rule) {
    size_t count = 0;
    for (size_t i = 0; i < list.count; i++) count += follows(&list.files[i], rule);
    return count;
}

static bool has_shards(file_list list) {
    for (size_t i = 0; i < list.count; i++)
        if (model_file_kind(list.files[i].name) == FILE_SHARD) return true;
    return false;
}

/* The rule of the lowest rank that applies, or NULL. */
static const file_rule *best_rule(file_list list, file_kind kind) {
    for (const file_rule *rule = RULES; rule < RULES + COUNT_OF(RULES); rule++) {
        size_t count = rule->kind == kind ? count_following(list, rule) : 0;
        if (rule->alone ? count == 1 && !has_shards(list) : count > 0) return rule;
    }
    return NULL;
}

const model_file *model_files_weights(file_list list) {
    const file_rule *best = best_rule(list, FILE_WEIGHTS);
    for (size_t i = 0; best && i < list.count; i++)
        if (follows(&list.files[i], best)) return &list.files[i];
    return NULL;
}

static void mark(model_file *file, unsigned part, bool unknown_to_0_1) {
    file->needed = true;
    file->part = part;
    file->unknown_to_0_1 = unknown_to_0_1;
}

static void mark_kind(file_list list, file_kind kind, unsigned part) {
    const file_rule *best = best_rule(list, kind);
    for (const file_rule *rule = best; rule && rule < RULES + COUNT_OF(RULES); rule++) {
        if (rule->kind != kind || rule->rank != best->rank) continue;
        for (size_t i = 0; i < list.count; i++)
            if (follows(&list.files[i], rule)) mark(&list.files[i], part, rule->unknown_to_0_1);
    }
}

static void mark_slow_vocabulary(file_list list) {
    for (model_file *file = list.files; file < list.files + list.count; file++)
        if (!file->needed && model_file_kind(file->name) == FILE_VOCABULARY &&
            strcmp(file->name, "training_args.bin") != 0)
            mark(file, PART_SLOW_TOKENIZER, true);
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
            if (span_is(last, list.files[i].name)) mark(&list.files[i], PART_WEIGHTS, false);
    }
    return LQ_OK;
}

lq_status model_files_named_weights(const json *config, const char **name, lq_error *error) {
    span given = {0};
    TRY(json_read_string(config, "transformers_weights", &given, error));
    *name = given.data;
    if (!*name || (path_stays_inside(given) && !strchr(*name, '/'))) return LQ_OK;
    return fail(error, LQ_ERROR_UNSUPPORTED,
                "transformers_weights must name a file beside the config, not \"%.100s\"", *name);
}

static lq_status mark_weights(arena *memory, file_list list, const char *folder, lq_error *error) {
    const json *config = NULL;
    const char *name = NULL;
    lq_status status = json_load_optional(memory, folder, "config.json", &config, error);
    if (status == LQ_OK) status = model_files_named_weights(config, &name, error);
    if (status == LQ_ERROR_MEMORY) return status;
    if (status != LQ_OK) name = NULL; // opening the model says what is wrong
    const file_rule *rule = name ? rule_of(name) : NULL;
    for (size_t i = 0; name && i < list.count; i++) {
        model_file *file = &list.files[i];
        if (strcmp(file->name, name) == 0) {
            mark(file, PART_WEIGHTS, !rule || rule->unknown_to_0_1);
        } else if (file->part == PART_WEIGHTS) { // chosen before the config was there
            file->needed = false;
            file->part = 0;
        }
    }
    if (!name) mark_kind(list, FILE_WEIGHTS, PART_WEIGHTS);
    if (!name && model_files_weights(list)) name = model_files_weights(list)->name;
    if (!name || !matches("*.index.json", name)) return LQ_OK;
    return mark_shards(memory, list, folder, name, error);
}

const model_file *model_files_single(file_list list) {
    const model_file *found = NULL;
    for (size_t i = 0; i < list.count; i++) {
        bool candidate = matches(SINGLE_FILES, list.files[i].name);
        if ((candidate && found) || matches("config.json adapter_config.json", list.files[i].name))
            return NULL;
        if (candidate) found = &list.files[i];
    }
    return found;
}

lq_status model_files_choose(file_list list, unsigned parts, const char *folder, lq_error *error) {
    const model_file *single = model_files_single(list);
    if (single) {
        mark(&list.files[single - list.files], PART_TOKENIZER | PART_WEIGHTS, false);
        return LQ_OK;
    }
    mark_kind(list, FILE_CONFIG, 0);
    mark_kind(list, FILE_EXPORT_MANIFEST, 0);
    mark_kind(list, FILE_ADAPTER_CONFIG, 0);
    mark_kind(list, FILE_MODULE_CONFIG, 0);
    if (parts & PART_TOKENIZER) {
        mark_kind(list, FILE_TOKENIZER_CONFIG, 0);
        mark_kind(list, FILE_VOCABULARY, PART_TOKENIZER);
    }
    if (parts & PART_SLOW_TOKENIZER) mark_slow_vocabulary(list);
    if (!(parts & (PART_WEIGHTS | PART_ADAPTER))) return LQ_OK;
    mark_kind(list, FILE_MODULE_WEIGHTS, 0);
    bool is_adapter = best_rule(list, FILE_ADAPTER_CONFIG);
    if (is_adapter) mark_kind(list, FILE_ADAPTER_WEIGHTS, PART_ADAPTER);
    // A trainer's rng_state.pth beside an adapter is no model.
    const file_rule *own = best_rule(list, FILE_WEIGHTS);
    if (!(parts & PART_WEIGHTS) || (is_adapter && own && own->alone)) return LQ_OK;
    arena memory = {0};
    lq_status status = mark_weights(&memory, list, folder, error);
    arena_free(&memory);
    return status;
}

bool model_files_have(file_list list, unsigned part) {
    for (size_t i = 0; i < list.count; i++)
        if (list.files[i].part & part) return true;
    return false;
}

bool model_files_in_folder(const char *name) {
    return matches(SUBFOLDERS, name);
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
        if (!path || !name ||
            (path_is_file(path) && !array_push(found, (model_file){.name = name})))
            return fail_memory(error);
        if (model_files_in_folder(name) && path_is_folder(path))
            TRY(add_files(memory, root, name, found, error));
    }
    return LQ_OK;
}

lq_status model_files_list(arena *memory, const char *folder, file_list *list, lq_error *error) {
    file_array found = {0};
    lq_status status = add_files(memory, folder, "", &found, error);
    *list = (file_list){.files = arena_copy(memory, found.items, found.count, sizeof *found.items),
                        .count = found.count};
    array_free(&found);
    TRY(status);
    return list->files ? LQ_OK : fail_memory(error);
}
