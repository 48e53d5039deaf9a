/* What the readers of tokenizer.json's components share. */
#include "tokenizer/load/load.h"

#include "base/size.h"
#include "base/utf8.h"

#include <stdarg.h>
#include <stdio.h>

lq_status read_kept_string(lq_tokenizer *tokenizer, const json *object, const char *key,
                           span *value, lq_error *error) {
    span found = {0};
    TRY(json_read_string(object, key, &found, error));
    if (!found.data) return LQ_OK;
    if (found.size > MAX_TOKEN_SIZE)
        return fail(error, LQ_ERROR_UNSUPPORTED, "%s is longer than %d bytes", key, MAX_TOKEN_SIZE);
    *value = (span){arena_string(&tokenizer->memory, found), found.size};
    return value->data ? LQ_OK : fail_memory(error);
}

lq_status need_string(lq_tokenizer *tokenizer, const json *object, const char *key, span *value,
                      lq_error *error) {
    TRY(json_expect(json_get(object, key), JSON_STRING, key, error));
    return read_kept_string(tokenizer, object, key, value, error);
}

lq_status need_character(lq_tokenizer *tokenizer, const json *object, const char *key, span *value,
                         lq_error *error) {
    TRY(need_string(tokenizer, object, key, value, error));
    if (utf8_count(*value) == 1) return LQ_OK;
    return fail(error, LQ_ERROR_FORMAT, "%s must be one character", key);
}

lq_status need_count(const json *object, const char *key, size_t *value, lq_error *error) {
    const json *number = json_get(object, key);
    TRY(json_expect(number, JSON_INTEGER, key, error));
    if (number->integer < 0) return fail(error, LQ_ERROR_FORMAT, "%s is negative", key);
    *value = (size_t)number->integer;
    return LQ_OK;
}

lq_status need_pattern(lq_tokenizer *tokenizer, const json *object, pattern *sought,
                       lq_error *error) {
    const json *choice = json_get(object, "pattern");
    bool is_regex = json_get(choice, "Regex");
    if (!is_regex && !json_get(choice, "String"))
        return fail(error, LQ_ERROR_FORMAT, "pattern must hold a String or a Regex");
    span text = {0};
    TRY(need_string(tokenizer, choice, is_regex ? "Regex" : "String", &text, error));
    pattern_from_string(sought, text);
    return is_regex ? in_context(error, pattern_from_regex(sought, text, error), "pattern") : LQ_OK;
}

lq_status read_mark_scheme(const json *metaspace, mark_scheme *scheme, lq_error *error) {
    static const char *const names[] = {"always", "first", "never"};
    bool adds = true;
    TRY(json_read_bool(metaspace, "add_prefix_space", &adds, error));
    span name = adds ? SPAN("always") : SPAN("never");
    TRY(json_read_string(metaspace, "prepend_scheme", &name, error));
    for (*scheme = MARK_ALWAYS; !span_is(name, names[*scheme]); ++*scheme)
        if (*scheme == MARK_NEVER)
            return fail(error, LQ_ERROR_UNSUPPORTED, "unknown prepend_scheme \"%.*s\"",
                        SPAN_ARGS(name));
    if (adds || *scheme == MARK_NEVER) return LQ_OK;
    return fail(error, LQ_ERROR_FORMAT, "add_prefix_space contradicts prepend_scheme");
}

lq_status read_added_token(const json *object, bool special, span *text, added_flags *is,
                           lq_error *error) {
    TRY(json_expect(json_get(object, "content"), JSON_STRING, "content", error));
    *text = json_get(object, "content")->string;
    *is = (added_flags){0};
    TRY(json_read_bool(object, "special", &is->special, error));
    is->special |= special;
    is->normalized = !is->special;
    TRY(json_read_bool(object, "normalized", &is->normalized, error));
    TRY(json_read_bool(object, "single_word", &is->single_word, error));
    TRY(json_read_bool(object, "lstrip", &is->lstrip, error));
    return json_read_bool(object, "rstrip", &is->rstrip, error);
}

static int base64_digit(char c) {
    if (c >= 'A' && c <= 'Z') return c - 'A';
    if (c >= 'a' && c <= 'z') return c - 'a' + 26;
    if (c >= '0' && c <= '9') return c - '0' + 52;
    return c == '+' ? 62 : c == '/' ? 63 : -1;
}

bool decode_base64(span text, buffer *out) {
    while (span_ends_with(text, SPAN("="))) text.size--;
    char *end = buffer_reserve(out, text.size);
    uint32_t bits = 0;
    for (size_t i = 0; end && i < text.size; i++) {
        int digit = base64_digit(text.data[i]);
        if (digit < 0) return false;
        bits = bits << 6 | (uint32_t)digit;
        if (i % 4) out->data[out->size++] = (char)(bits >> (6 - 2 * (i % 4)));
    }
    return text.size % 4 != 1;
}

static lq_status read_component(lq_tokenizer *tokenizer, const component_family *family,
                                const json *settings, lq_error *error) {
    const json *type = json_get(settings, "type");
    TRY(json_expect(type, JSON_STRING, "type", error));
    if (span_is(type->string, "Sequence")) {
        const json *list = json_get(settings, family->list_key);
        TRY(json_expect(list, JSON_ARRAY, family->list_key, error));
        for (size_t i = 0; i < list->count; i++)
            TRY(in_context(error, read_component(tokenizer, family, &list->items[i], error),
                           "%s[%zu]", family->list_key, i));
        return LQ_OK;
    }
    for (size_t i = 0; i < family->count; i++) {
        const component *member = &family->members[i];
        if (span_is(type->string, member->type))
            return in_context(error, member->read(tokenizer, settings, error), "%s", member->type);
    }
    return fail(error, LQ_ERROR_UNSUPPORTED, "unknown type \"%.*s\"", SPAN_ARGS(type->string));
}

lq_status read_stages(lq_tokenizer *tokenizer, const json *object, lq_error *error) {
    static const char *const keys[] = {"normalizer", "pre_tokenizer", "post_processor", "decoder"};
    static const component_family *const families[] = {&normalizer_family, &pre_tokenizer_family,
                                                       &post_processor_family, &decoder_family};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const json *settings = json_get(object, keys[i]);
        if (!settings) continue;
        TRY(json_expect(settings, JSON_OBJECT, keys[i], error));
        if (families[i] == &post_processor_family)
            tokenizer->layout.single.count = tokenizer->layout.pair.count = 0;
        TRY(in_context(error, read_component(tokenizer, families[i], settings, error), "%s",
                       keys[i]));
    }
    return LQ_OK;
}

lq_status tokenizer_add_stages(lq_tokenizer *tokenizer, lq_error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = NULL;
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (size < 0) return fail_memory(error);
    arena memory = {0};
    const json *stages = NULL;
    lq_status status = json_parse(&memory, span_from(text), &stages, error);
    if (status == LQ_OK) status = read_stages(tokenizer, stages, error);
    arena_free(&memory);
    free(text);
    return status;
}
