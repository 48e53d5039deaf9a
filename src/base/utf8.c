#include "base/utf8.h"

#include "base/size.h"

static size_t announced_size(uint8_t lead) {
    if (lead < 0x80) return 1;
    if (lead < 0xC2 || lead > 0xF4) return 0;
    return lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
}

/* How many bytes of non-empty text could be the start of one character. */
static size_t plausible_size(span text) {
    const uint8_t *bytes = (const uint8_t *)text.data;
    size_t limit = min_size(announced_size(bytes[0]), text.size);
    if (limit < 2) return limit;
    uint8_t low = bytes[0] == 0xE0 ? 0xA0 : bytes[0] == 0xF0 ? 0x90 : 0x80;
    uint8_t high = bytes[0] == 0xED ? 0x9F : bytes[0] == 0xF4 ? 0x8F : 0xBF;
    if (bytes[1] < low || bytes[1] > high) return 1;
    size_t size = 2;
    while (size < limit && utf8_is_continuation(text.data[size])) size++;
    return size;
}

size_t utf8_decode(span text, uint32_t *code) {
    if (text.size == 0) return 0;
    const uint8_t *bytes = (const uint8_t *)text.data;
    size_t size = announced_size(bytes[0]);
    if (size == 0 || plausible_size(text) != size) return 0;
    *code = size == 1 ? bytes[0] : bytes[0] & (0x7FU >> size);
    for (size_t i = 1; i < size; i++) *code = *code << 6 | (bytes[i] & 0x3FU);
    return size;
}

size_t utf8_encode(uint32_t code, char out[UTF8_MAX]) {
    static const uint8_t lead[] = {0, 0, 0xC0, 0xE0, 0xF0};
    size_t size = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (size_t i = size - 1; i > 0; i--, code >>= 6) out[i] = (char)(0x80 | (code & 0x3F));
    out[0] = (char)(lead[size] | code);
    return size;
}

void utf8_append(buffer *out, uint32_t code) {
    char bytes[UTF8_MAX];
    buffer_append(out, (span){bytes, utf8_encode(code, bytes)});
}

size_t utf8_valid_prefix(span text) {
    size_t at = 0;
    while (at < text.size) {
        uint64_t words[2];
        if (at + sizeof words <= text.size) {
            memcpy(words, text.data + at, sizeof words);
            if (!((words[0] | words[1]) & 0x8080808080808080U)) {
                at += sizeof words;
                continue;
            }
        }
        for (size_t end = min_size(at + sizeof words, text.size); at < end;) {
            size_t size = announced_size((uint8_t)text.data[at]);
            if (size != 1 && (size == 0 || plausible_size(span_after(text, at)) != size)) return at;
            at += size;
        }
    }
    return at;
}

lq_status utf8_check(span text, lq_status status, lq_error *error) {
    size_t valid = utf8_valid_prefix(text);
    if (valid == text.size) return LQ_OK;
    return fail(error, status, "invalid UTF-8 at byte %zu (0x%02X)", valid,
                (uint8_t)text.data[valid]);
}

size_t utf8_unfinished_tail(span text) {
    for (size_t size = 1; size < UTF8_MAX && size <= text.size; size++) {
        span tail = span_after(text, text.size - size);
        if (utf8_is_continuation(tail.data[0])) continue;
        return announced_size((uint8_t)tail.data[0]) > size && plausible_size(tail) == size ? size
                                                                                            : 0;
    }
    return 0;
}

void utf8_append_lossy(buffer *out, span text) {
    while (text.size) {
        size_t valid = utf8_valid_prefix(text);
        buffer_append(out, span_slice(text, 0, valid));
        text = span_after(text, valid);
        if (text.size == 0) break;
        utf8_append(out, REPLACEMENT_CHARACTER);
        text = span_after(text, max_size(plausible_size(text), 1));
    }
}

size_t utf8_count(span text) {
    size_t count = 0;
    for (size_t i = 0; i < text.size; i++) count += !utf8_is_continuation(text.data[i]);
    return count;
}
