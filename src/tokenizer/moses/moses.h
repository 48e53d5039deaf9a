/* Moses tokenizing and detokenizing as sacremoses 0.0.19 does them, with XML escaping. */
#pragma once

#include "base/buffer.h"

typedef enum moses_language { MOSES_ENGLISH, MOSES_GERMAN } moses_language;

/* Takes "en" or "de", and refuses any other code. */
lq_status moses_language_of(span code, moses_language *language, lq_error *error);

/* Appends the tokens of valid UTF-8, with a space between them. */
lq_status moses_tokenize(moses_language language, span text, buffer *out, lq_error *error);
/* Appends the text of tokens that have white space between them. */
lq_status moses_detokenize(moses_language language, span tokens, buffer *out, lq_error *error);
