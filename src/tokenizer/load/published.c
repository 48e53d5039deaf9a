/* The entry for what is published: a Hugging Face folder, or a tokenizer's one file. */
#include "tokenizer/load/folder.h"

#include "base/file.h"
#include "base/size.h"

static bool ends_in(const char *path, const char *ending) {
    return span_ends_with(span_from(path), span_from(ending));
}

static bool is_whole_tokenizer(const char *path) {
    return ends_in(path, ".json") || ends_in(path, ".model") || ends_in(path, ".tiktoken");
}

static lq_status load_file(lq_tokenizer *tokenizer, const char *path, arena *memory,
                           lq_error *error) {
    if (ends_in(path, ".tiktoken")) return load_tiktoken(tokenizer, path, error);
    if (ends_in(path, ".model")) return tokenizer_use_sentencepiece(tokenizer, path, false, error);
    const json *file = NULL;
    TRY(json_load(memory, path, &file, error));
    return in_context(error, read_tokenizer_json(tokenizer, file, error), "%s", path);
}

/* The only SentencePiece model or rank file in a folder, or NULL. */
static lq_status find_lone_file(arena *memory, const char *path, const char **found,
                                lq_error *error) {
    const char **names = NULL;
    size_t count = 0;
    size_t matches = 0;
    TRY(folder_list(memory, path, &names, &count, error));
    for (size_t i = 0; i < count; i++) {
        if (*names[i] == '.' || !(ends_in(names[i], ".model") || ends_in(names[i], ".tiktoken")))
            continue;
        *found = path_join(memory, path, names[i]);
        if (!*found) return fail_memory(error);
        matches++;
    }
    if (matches != 1) *found = NULL;
    return LQ_OK;
}

static lq_status load_path(lq_tokenizer *tokenizer, const char *path,
                           const lq_tokenizer_options *options, arena *memory, lq_error *error) {
    if (!path_exists(path)) return fail(error, LQ_ERROR_IO, "%s: no such file or folder", path);
    bool is_folder = path_is_folder(path);
    arena *kept = &tokenizer->memory;
    tokenizer->folder = is_folder ? arena_string(kept, span_from(path)) : path_parent(kept, path);
    if (!tokenizer->folder) return fail_memory(error);
    bool has_options = options->class_name || options->overrides.size > strlen("{}");
    if (!is_folder && !has_options && is_whole_tokenizer(path))
        return load_file(tokenizer, path, memory, error);
    if (!is_folder)
        return fail(error, LQ_ERROR_UNSUPPORTED, "%s: %s: name its folder", path,
                    has_options ? "a class or settings can't apply to one file"
                                : "not a .json, .model or .tiktoken file");

    bool has_class = false;
    TRY(load_folder(tokenizer, options, &has_class, error));
    if (has_class) return LQ_OK;
    const char *lone = NULL;
    TRY(find_lone_file(memory, path, &lone, error));
    if (lone) return load_file(tokenizer, lone, memory, error);
    if (folder_has(path, "vocab.txt"))
        return fail(error, LQ_ERROR_FORMAT,
                    "%s: vocab.txt does not say how to split text: add a tokenizer_config.json "
                    "with tokenizer_class and do_lower_case",
                    path);
    return fail(error, LQ_ERROR_IO,
                "%s: no tokenizer: looked for tokenizer.json, merges.txt, vocab.txt, and one "
                ".model or .tiktoken file",
                path);
}

static lq_status load(lq_tokenizer *tokenizer, const char *path,
                      const lq_tokenizer_options *options, lq_error *error) {
    arena memory = {0};
    lq_status status = load_path(tokenizer, path, options, &memory, error);
    arena_free(&memory);
    return status;
}

static bool holds(const char *path) {
    static const char *const names[] = {"tokenizer.json", "tokenizer_config.json", "merges.txt",
                                        "vocab.txt"};
    if (!path_is_folder(path)) return is_whole_tokenizer(path);
    arena memory = {0};
    const char *found = NULL;
    bool holds_one = find_lone_file(&memory, path, &found, NULL) == LQ_ERROR_MEMORY || found;
    for (size_t i = 0; i < COUNT_OF(names); i++) holds_one |= folder_has(path, names[i]);
    arena_free(&memory);
    return holds_one;
}

const tokenizer_source published_source = {holds, load};
