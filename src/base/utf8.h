/* UTF-8, strictly: no overlong form, no surrogate, nothing past U+10FFFF. */
#pragma once

#include "base/buffer.h"

enum { UTF8_MAX = 4, REPLACEMENT_CHARACTER = 0xFFFD };

static inline bool utf8_is_continuation(char byte) {
    return ((uint8_t)byte & 0xC0) == 0x80;
}

/* Reads the first character and returns its size, or 0 if the text is empty or invalid there. */
size_t utf8_decode(span text, uint32_t *code);
/* Writes a character and returns its size. */
size_t utf8_encode(uint32_t code, char out[UTF8_MAX]);
void utf8_append(buffer *out, uint32_t code);

/* The size of the longest valid prefix. */
size_t utf8_valid_prefix(span text);
/* Fails with `status`, naming the first bad byte and its offset. */
lq_status utf8_check(span text, lq_status status, lq_error *error);
/* The size of a last character that more bytes could still complete, or 0. */
size_t utf8_unfinished_tail(span text);
/* Appends text with U+FFFD for each maximal invalid part, as Python and Rust do. */
void utf8_append_lossy(buffer *out, span text);
/* The number of characters in valid text. */
size_t utf8_count(span text);
