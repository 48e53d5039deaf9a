/* White space and case as Python's str has them. A byte that is not UTF-8 passes through. */
#pragma once

#include "base/buffer.h"

/* Reads the character at `*at` and moves past it. A stray byte reads as U+FFFD. */
uint32_t unicode_next(span text, size_t *at);
/* Reads the character before `*at` and moves to its start. */
uint32_t unicode_previous(span text, size_t *at);

bool unicode_is_space(uint32_t code);
bool unicode_is_letter(uint32_t code);
bool unicode_is_number(uint32_t code);
bool unicode_is_decimal(uint32_t code);
bool unicode_is_printable(uint32_t code);
bool unicode_is_lower(uint32_t code);
bool unicode_is_upper(uint32_t code);
bool unicode_is_cased(uint32_t code);

/* Without white space at the start, at the end, or at either. */
span unicode_strip_left(span text);
span unicode_strip_right(span text);
span unicode_strip(span text);
/* Takes the next run of other characters than white space off `*rest`. Empty if none is left. */
span unicode_next_word(span *rest);

/* The full mappings, by which "ß" gives "SS" and a word's last "Σ" gives "ς". */
void unicode_append_lower(buffer *out, span text);
void unicode_append_upper(buffer *out, span text);
/* The first character in upper case, and the rest in lower. */
void unicode_append_capitalized(buffer *out, span text);
