/* The entry for what is published: a Hugging Face folder, or a tokenizer's one file. */
#include "tokenizer/load/load.h"

#include "base/file.h"
#include "base/size.h"

static const char *const role_names[] = {"bos_token", "eos_token", "pad_token", "unk_token"};

const char *tokenizer_class_name(size_t index) {
    return index == 0 ? "PreTrainedTokenizer" : NULL;
}

static lq_status read_tokenizer_json(lq_tokenizer *tokenizer, const json *root, lq_error *error) {
    TRY(json_expect(json_get(root, "model"), JSON_OBJECT, "model", error));
    TRY(in_context(error, read_model(tokenizer, json_get(root, "model"), error), "model"));
    TRY(read_stages(tokenizer, root, error));
    const json *added = json_get(root, "added_tokens");
    for (size_t i = 0; json_is(added, JSON_ARRAY) && i < added->count; i++) {
        span text;
        added_flags is;
        TRY(read_added_token(&added->items[i], false, &text, &is, error));
        TRY(add_token(tokenizer, text, NO_TOKEN, is, error));
    }
    return LQ_OK;
}

static lq_status apply_config(lq_tokenizer *tokenizer, lq_error *error) {
    const json *config = NULL;
    TRY(json_load_optional(&tokenizer->memory, tokenizer->folder, "tokenizer_config.json", &config,
                           error));
    if (config) tokenizer->config = config;
    json *roles = arena_new(&tokenizer->memory, json, COUNT_OF(role_names) + 1);
    if (!roles) return fail_memory(error);
    *roles = (json){JSON_OBJECT, .items = roles + 1};
    lq_tokenizer_info *info = &tokenizer->info;
    int32_t *ids[] = {&info->bos_id, &info->eos_id, &info->pad_id, &info->unknown_id};
    for (size_t i = 0; i < COUNT_OF(role_names); i++) {
        const json *token = json_get(config, role_names[i]);
        if (json_is(token, JSON_OBJECT)) token = json_get(token, "content");
        if (!json_is(token, JSON_STRING)) continue;
        roles[++roles->count] =
            (json){JSON_STRING, span_from(role_names[i]), .string = token->string};
        *ids[i] = lq_token_to_id(tokenizer, token->string);
    }
    tokenizer->roles = roles;
    return LQ_OK;
}

static lq_status load(lq_tokenizer *tokenizer, const char *path,
                      const lq_tokenizer_options *options, lq_error *error) {
    (void)options;
    if (span_ends_with(span_from(path), SPAN(".tiktoken")))
        return load_tiktoken(tokenizer, path, error);
    if (span_ends_with(span_from(path), SPAN(".model")))
        return tokenizer_use_sentencepiece(tokenizer, path, false, error);
    arena *kept = &tokenizer->memory;
    bool is_folder = path_is_folder(path);
    tokenizer->folder = is_folder ? arena_string(kept, span_from(path)) : path_parent(kept, path);
    if (is_folder) path = path_join(kept, path, "tokenizer.json");
    if (!tokenizer->folder || !path) return fail_memory(error);
    arena memory = {0};
    const json *root = NULL;
    lq_status status = json_load(&memory, path, &root, error);
    if (status == LQ_OK)
        status = in_context(error, read_tokenizer_json(tokenizer, root, error), "%s", path);
    arena_free(&memory);
    return status == LQ_OK && is_folder ? apply_config(tokenizer, error) : status;
}

static bool holds(const char *path) {
    arena memory = {0};
    bool found = path_is_file(path_join(&memory, path, "tokenizer.json"));
    arena_free(&memory);
    return found || span_ends_with(span_from(path), SPAN(".json")) ||
           span_ends_with(span_from(path), SPAN(".model")) ||
           span_ends_with(span_from(path), SPAN(".tiktoken"));
}

const tokenizer_source published_source = {holds, load};
