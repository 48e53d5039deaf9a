/* Saving a tokenizer: its files as they are, under a tokenizer_config.json that says the rest. */
#include "tokenizer/pipeline.h"

#include "base/file.h"
#include "base/model_files.h"
#include "base/output.h"
#include "tokenizer/pickled/pickled.h"

#define CONFIG "tokenizer_config.json"
#define ADDITIONAL "additional_special_tokens"

static void write_flag(buffer *out, const char *key, bool is_set) {
    json_write_key(out, key);
    buffer_append_string(out, is_set ? "true" : "false");
}

static void write_added_tokens(buffer *out, const added_tokens *added) {
    json_write_key(out, "added_tokens_decoder");
    buffer_append_byte(out, '{');
    const char *separator = "";
    for (size_t i = 0; i < added->list.count; i++) {
        const added_token *token = &added->list.items[i];
        if (token->is_symbol && !token->is.special) continue; // its own file has it
        buffer_printf(out, "%s\"%d\": {", separator, token->id);
        json_write_member(out, "content", token->text);
        write_flag(out, "lstrip", token->is.lstrip);
        write_flag(out, "normalized", token->is.normalized);
        write_flag(out, "rstrip", token->is.rstrip);
        write_flag(out, "single_word", token->is.single_word);
        write_flag(out, "special", token->is.special);
        buffer_append_byte(out, '}');
        separator = ", ";
    }
    buffer_append_byte(out, '}');
}

static void write_setting(buffer *out, const json *member) {
    buffer_append_string(out, ", ");
    json_write_string(out, member->key);
    buffer_append_string(out, ": ");
    json_write(out, member);
}

/* Beside added_tokens_decoder no reader looks at special_tokens_map.json, so the config takes over
 * what that says. */
static lq_status write_config(const lq_tokenizer *tokenizer, arena *memory, buffer *out,
                              lq_error *error) {
    const json *config = tokenizer->config, *roles = tokenizer->roles, *older = NULL;
    if (!json_get(config, "added_tokens_decoder") && !json_get(config, ADDITIONAL))
        TRY(json_load_optional(memory, tokenizer->folder, "special_tokens_map.json", &older,
                               error));
    const json *additional = json_get(older, ADDITIONAL);
    buffer_append_byte(out, '{');
    json_write_member(out, "tokenizer_class", tokenizer->class_name);
    for (const json *each = config->items; each < config->items + config->count; each++) {
        bool is_replaced = json_member(config, each->key) != each ||
                           json_member(roles, each->key) || span_is(each->key, "tokenizer_class") ||
                           span_is(each->key, "added_tokens_decoder") ||
                           (additional && span_is(each->key, ADDITIONAL));
        if (!is_replaced) write_setting(out, each);
    }
    for (size_t i = 0; i < roles->count; i++) write_setting(out, &roles->items[i]);
    if (additional) write_setting(out, additional);
    write_added_tokens(out, &tokenizer->added);
    buffer_append_string(out, "}\n");
    return buffer_status(out, error);
}

static lq_status copy_files(arena *memory, const char *from, const char *to, lq_error *error) {
    file_list list;
    TRY(model_files_list(memory, from, &list, error));
    for (const model_file *file = list.files; file < list.files + list.count; file++) {
        file_kind kind = model_file_kind(file->name);
        if ((kind != FILE_TOKENIZER_CONFIG && kind != FILE_VOCABULARY) ||
            strcmp(file->name, CONFIG) == 0 || strcmp(file->name, FORK_ARGUMENTS_FILE) == 0)
            continue;
        const char *source = path_join(memory, from, file->name);
        span contents;
        TRY(source ? file_map(source, &contents, error) : fail_memory(error));
        lq_status status = file_replace(memory, path_join(memory, to, file->name), contents, error);
        file_unmap(contents);
        TRY(status);
    }
    return LQ_OK;
}

lq_status lq_tokenizer_save(const lq_tokenizer *tokenizer, const char *folder, lq_error *error) {
    if (!tokenizer->class_name.data || tokenizer->wrapper)
        return fail(error, LQ_ERROR_UNSUPPORTED,
                    "only a tokenizer that a Hugging Face folder describes can be saved");
    arena memory = {0};
    buffer config = {0};
    lq_status status = write_config(tokenizer, &memory, &config, error);
    if (status == LQ_OK) status = copy_files(&memory, tokenizer->folder, folder, error);
    if (status == LQ_OK)
        status =
            file_replace(&memory, path_join(&memory, folder, CONFIG), buffer_span(&config), error);
    buffer_free(&config);
    arena_free(&memory);
    return status;
}
