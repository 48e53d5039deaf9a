#include "tokenizer/chat/template.h"

#include "base/unicode.h"

#define MARK '\xFF'

bool guard_prepare(lq_chat_template *chat_template) {
    const lq_tokenizer *tokenizer = chat_template->tokenizer;
    map *prefixes = &chat_template->special_prefixes;
    for (int32_t id = 0; (size_t)id < lq_tokenizer_get_info(tokenizer)->vocabulary; id++) {
        span token = tokenizer_is_special(tokenizer, id) ? lq_id_to_token(tokenizer, id) : SPAN("");
        for (size_t size = 1; size <= token.size; size++) {
            span prefix = span_slice(token, 0, size);
            if (!map_put(prefixes, prefix, size == token.size || map_get(prefixes, prefix) == 1))
                return false;
        }
    }
    return true;
}

/* Whether a special token starts the text, or would if the template joined more text to it. */
static bool may_start_special(const map *prefixes, span text) {
    for (size_t size = 1; size <= text.size; size++) {
        size_t whole = map_get(prefixes, span_slice(text, 0, size));
        if (whole != 0) return whole == 1;
    }
    return true;
}

static bool mark_text(const map *prefixes, arena *memory, span *text) {
    span trimmed = unicode_strip_right(*text); // as the template may leave it
    buffer marked = {0};
    size_t copied = 0;
    for (size_t at = 0, begin = 0; at < trimmed.size; begin = at) {
        unicode_next(trimmed, &at);
        if (!may_start_special(prefixes, span_after(trimmed, begin))) continue;
        buffer_append(&marked, span_slice(*text, copied, at));
        buffer_append_byte(&marked, MARK);
        copied = at;
    }
    if (!copied) return true;
    buffer_append(&marked, span_after(*text, copied));
    *text = (span){marked.failed ? NULL : arena_string(memory, buffer_span(&marked)), marked.size};
    buffer_free(&marked);
    return text->data != NULL;
}

bool guard_mark(const lq_chat_template *chat_template, arena *memory, json *value) {
    const map *prefixes = &chat_template->special_prefixes;
    if (!mark_text(prefixes, memory, &value->key)) return false;
    if (value->type == JSON_STRING) return mark_text(prefixes, memory, &value->string);
    if (value->type != JSON_ARRAY && value->type != JSON_OBJECT) return true;
    json *items = arena_copy(memory, value->items, value->count, sizeof *items);
    value->items = items;
    for (size_t i = 0; items && i < value->count; i++)
        if (!guard_mark(chat_template, memory, &items[i])) return false;
    return items != NULL;
}

bool guard_unmark(buffer *text, offset_list *offsets) {
    size_t kept = 0;
    for (size_t at = 0; at < text->size; at++) {
        if (text->data[at] != MARK)
            text->data[kept++] = text->data[at];
        else if (!array_push(offsets, kept))
            return false;
    }
    text->size = kept;
    return true;
}
