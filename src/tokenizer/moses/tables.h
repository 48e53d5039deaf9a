/* What Moses knows about characters and abbreviations. */
#pragma once

#include "tokenizer/moses/moses.h"

typedef bool character_class(uint32_t code);

character_class moses_is_letter, moses_is_number, moses_is_alphanumeric, moses_is_lower;
character_class moses_is_currency, moses_is_cjk;

bool moses_all(character_class *belongs, span text);
bool moses_any(character_class *belongs, span text);

typedef enum prefix_kind {
    PREFIX_NONE,
    PREFIX_ALWAYS,       /* keeps its full stop, as "Dr." does */
    PREFIX_BEFORE_NUMBER /* as "No." does */
} prefix_kind;

prefix_kind moses_prefix(moses_language language, span stem);

typedef struct moses_escape {
    char character;
    const char *entity;
} moses_escape;

/* Ends with a zeroed one. The first for a character is written; the rest are only read. */
extern const moses_escape moses_escapes[];
