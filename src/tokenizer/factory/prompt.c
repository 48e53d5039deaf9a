#include "tokenizer/factory/prompt.h"

static lq_status find_entry(const factory_config *config, const json **entry, lq_error *error) {
    const json *file = NULL;
    span id = SPAN("hyv-llm-encode-video");
    TRY(factory_load(config, "template_file_path", &file, error));
    TRY(json_read_string(config->object, "template_id", &id, error));
    *entry = json_member(file, id);
    if (*entry && json_get(*entry, "template")) return LQ_OK;
    if (*entry) return fail(error, LQ_ERROR_FORMAT, "'%.*s' has no template", SPAN_ARGS(id));
    buffer known = {0};
    for (size_t i = 0; i < file->count; i++)
        buffer_printf(&known, "%s%.*s", i ? ", " : "", SPAN_ARGS(file->items[i].key));
    error_set(error, LQ_ERROR_FORMAT,
              "template_id '%.*s' is not in the template file, which has %s", SPAN_ARGS(id),
              file->count ? buffer_string(&known) : "none");
    buffer_free(&known);
    return LQ_ERROR_FORMAT;
}

lq_status prompt_open(const factory_config *config, size_t length, lq_tokenizer **tokenizer,
                      const json **layout, lq_error *error) {
    const json *entry = NULL;
    int64_t crop_start = 0;
    TRY(find_entry(config, &entry, error));
    TRY(json_read_integer(entry, "crop_start", &crop_start, error));
    if (crop_start > 1 << 24) return fail(error, LQ_ERROR_FORMAT, "crop_start is too large");
    TRY(factory_length(config, "model_max_length", 1, &length, error));
    TRY(factory_open_base(config, NULL, tokenizer, error));
    lq_tokenizer_info *info = tokenizer_edit_info(*tokenizer);
    info->max_length = length;
    info->crop_start = crop_start > 0 ? (size_t)crop_start : 0;
    info->has_crop_start = true;

    buffer copy = {0};
    json_write(&copy, json_get(entry, "template"));
    lq_status status = buffer_status(&copy, error);
    if (status == LQ_OK)
        status = json_parse(tokenizer_memory(*tokenizer), buffer_span(&copy), layout, error);
    buffer_free(&copy);
    return status;
}

lq_status prompt_substitute(span format, span prompt, buffer *out, lq_error *error) {
    size_t automatic = 0, numbered = 0;
    for (size_t size = 0; format.size; format = span_after(format, size)) {
        bool literal = span_starts_with(format, SPAN("{{")) || span_starts_with(format, SPAN("}}"));
        if (literal || (format.data[0] != '{' && format.data[0] != '}')) {
            buffer_append_byte(out, format.data[0]);
            size = 1 + literal;
            continue;
        }
        size = span_starts_with(format, SPAN("{}")) ? 2 : 3 * span_starts_with(format, SPAN("{0}"));
        ++*(size == 2 ? &automatic : &numbered);
        if (!size || (automatic && automatic + numbered > 1))
            return fail(error, LQ_ERROR_FORMAT,
                        "a template's only field is one {} or any number of {0}: write other "
                        "braces as {{ and }}");
        buffer_append(out, prompt);
    }
    return buffer_status(out, error);
}

lq_status prompt_check(const json *format, lq_error *error) {
    TRY(json_expect(format, JSON_STRING, "a template's text", error));
    buffer trial = {0};
    lq_status status = prompt_substitute(format->string, SPAN(""), &trial, error);
    buffer_free(&trial);
    return status;
}

lq_status prompt_adjust(const char *name, size_t length, lq_encode_options *options,
                        lq_error *error) {
    if (!options->max_length) options->max_length = length;
    if (options->padding == LQ_PADDING_DEFAULT) options->padding = LQ_PADDING_MAX_LENGTH;
    if (options->plain_text)
        return fail(error, LQ_ERROR_ARGUMENT,
                    "%s has no plain-text mode: its template is made of special tokens", name);
    if (options->with & (LQ_WITH_BYTE_OFFSETS | LQ_WITH_CHARACTER_OFFSETS))
        return fail(error, LQ_ERROR_ARGUMENT, "%s gives no offsets: it rewrites the text", name);
    return LQ_OK;
}
