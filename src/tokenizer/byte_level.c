#include "tokenizer/byte_level.h"

#include "base/size.h"
#include "base/utf8.h"
#include "tokenizer/characters.h"

/* The unprintable bytes take the code points from 256 on, in order. They form three runs. */
enum { CONTROLS = 0x100, HIGH_CONTROLS = 0x121, SOFT_HYPHEN = 0x143 };

static uint32_t spelling_of(uint32_t byte) {
    if (byte <= ' ') return CONTROLS + byte;
    if (byte >= 0x7F && byte <= 0xA0) return HIGH_CONTROLS + (byte - 0x7F);
    return byte == 0xAD ? SOFT_HYPHEN : byte;
}

static uint32_t byte_of(uint32_t code) {
    if (code < CONTROLS) return code;
    if (code < HIGH_CONTROLS) return code - CONTROLS;
    return code < SOFT_HYPHEN ? code - HIGH_CONTROLS + 0x7F : 0xAD;
}

void spell_bytes(buffer *out, span bytes) {
    char *end = buffer_reserve(out, checked_multiply(bytes.size, 2));
    if (!end) return;
    for (size_t i = 0; i < bytes.size; i++) {
        uint32_t code = spelling_of((uint8_t)bytes.data[i]);
        if (code >= 0x80) *end++ = (char)(0xC0 | code >> 6);
        *end++ = (char)(code < 0x80 ? code : 0x80 | (code & 0x3F));
    }
    out->size = (size_t)(end - out->data);
}

size_t unspell_bytes(span spelling, char *out) {
    size_t count = 0;
    for (size_t at = 0; at < spelling.size;) {
        character next = character_at(spelling.data + at);
        uint32_t byte = byte_of(next.code);
        if (spelling_of(byte) != next.code) return NOT_FOUND;
        out[count++] = (char)byte;
        at += next.size;
    }
    return count;
}

static int hex_digit(char c) {
    if (c >= '0' && c <= '9') return c - '0';
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'f' ? (c | 0x20) - 'a' + 10 : -1;
}

int fallback_byte(span token) {
    if (token.size != 6 || !span_starts_with(token, SPAN("<0x")) || token.data[5] != '>') return -1;
    int high = hex_digit(token.data[3]);
    int low = hex_digit(token.data[4]);
    return high < 0 || low < 0 ? -1 : high * 16 + low;
}
