/* The entry for what is published: a Hugging Face folder, or a tokenizer's one file. */
#include "tokenizer/load/folder.h"

#include "base/file.h"
#include "base/size.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>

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

/* Whether a folder has just one SentencePiece model or rank file. It allocates nothing itself, so
 * that a lack of memory can't pass for an answer. */
static bool find_lone_file(const char *path, char found[PATH_MAX]) {
    DIR *listing = opendir(path);
    size_t matches = 0;
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        const char *name = entry->d_name;
        if (*name == '.' || !(ends_in(name, ".model") || ends_in(name, ".tiktoken"))) continue;
        matches += snprintf(found, PATH_MAX, "%s/%s", path, name) < PATH_MAX;
    }
    if (listing) closedir(listing);
    return matches == 1;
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
    char lone[PATH_MAX];
    if (find_lone_file(path, lone)) return load_file(tokenizer, lone, memory, error);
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

static lq_status holds(const char *path, bool *found, lq_error *error) {
    (void)error;
    static const char *const names[] = {"tokenizer.json", "tokenizer_config.json", "merges.txt",
                                        "vocab.txt", "source.spm"};
    *found =
        path_is_folder(path) ? find_lone_file(path, (char[PATH_MAX]){0}) : is_whole_tokenizer(path);
    for (size_t i = 0; i < COUNT_OF(names); i++) *found |= folder_has(path, names[i]);
    return LQ_OK;
}

const tokenizer_source published_source = {holds, load};
