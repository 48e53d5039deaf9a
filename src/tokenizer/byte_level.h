/* GPT-2's alphabet, which spells each byte as one printable character. */
#pragma once

#include "base/buffer.h"

void spell_bytes(buffer *out, span bytes);
/* Writes the bytes that valid UTF-8 spells, at most its own size, and returns their count. Gives
 * NOT_FOUND if a character is outside the alphabet. */
size_t unspell_bytes(span spelling, char *out);
/* The byte that a token such as <0x0A> stands for, or -1. */
int fallback_byte(span token);
