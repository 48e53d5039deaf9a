/* What the tokenizers library takes each character to be. It draws on several Unicode versions at
 * once, so these flags are its own answers and not the system's. */
#pragma once

#include "base/span.h"

enum {
    CHAR_UPPER = 1 << 0, /* a letter without case is both upper and lower */
    CHAR_LOWER = 1 << 1,
    CHAR_MARK = 1 << 2,
    CHAR_NUMBER = 1 << 3,
    CHAR_SPACE = 1 << 4,
    CHAR_WORD = 1 << 5,
    CHAR_DIGIT = 1 << 6, /* as the Digits pre-tokenizer has it */
    CHAR_PUNCTUATION = 1 << 7,
    CHAR_CONTROL = 1 << 8, /* this and the next two are as BertNormalizer has them */
    CHAR_CHINESE = 1 << 9,
    CHAR_NONSPACING = 1 << 10,
    CHAR_ACCENT = 1 << 11, /* StripAccents removes it */
    CHAR_LOWERS = 1 << 12,
    CHAR_SCRIPTED = 1 << 13,
    CHAR_ORDERED = 1 << 14,    /* it has a combining class */
    CHAR_DECOMPOSES = 1 << 15, /* NFD changes it */
    CHAR_COMPATIBLE = 1 << 16, /* NFKD differs from NFD */
    CHAR_RECOMPOSES = 1 << 17, /* NFC changes it, or may join it to what comes before */
    CHAR_NEWER_FORM = 1 << 18, /* Python normalizes it, and the tokenizers library does not */

    CHAR_LETTER = CHAR_UPPER | CHAR_LOWER,
    CHAR_ANY_FORM =
        CHAR_ORDERED | CHAR_DECOMPOSES | CHAR_COMPATIBLE | CHAR_RECOMPOSES | CHAR_NEWER_FORM
};

enum { TABLED = 0x20000 /* the first two planes */ };

typedef struct character {
    uint32_t code;
    uint32_t size;
} character;

typedef struct character_table {
    uint32_t flags[256];
    uint8_t kinds[TABLED];
} character_table;

extern character_table characters;

/* Fills the table. Call it before any other function here, from any thread. */
void characters_prepare(void);
uint32_t untabled_flags(uint32_t code);
/* The simple lower-case mapping. */
uint32_t lower_case_of(uint32_t code);

static inline uint32_t flags_of(uint32_t code) {
    return code < TABLED ? characters.flags[characters.kinds[code]] : untabled_flags(code);
}

/* Reads a character of text that is known to be valid UTF-8. */
static inline character character_at(const char *text) {
    const uint8_t *bytes = (const uint8_t *)text;
    uint32_t lead = bytes[0];
    if (lead < 0x80) return (character){lead, 1};
    uint32_t two = (lead & 0x1F) << 6 | (bytes[1] & 0x3F);
    if (lead < 0xE0) return (character){two, 2};
    uint32_t three = two << 6 | (bytes[2] & 0x3F);
    if (lead < 0xF0) return (character){three, 3};
    return (character){(three & 0x7FFF) << 6 | (bytes[3] & 0x3F), 4};
}

/* The start of the character that ends at `at`, in valid UTF-8. */
static inline size_t character_before(const char *text, size_t at) {
    do at--;
    while ((text[at] & 0xC0) == 0x80);
    return at;
}

/* The end of the run of characters from `at` that have any of the flags. */
static inline size_t skip_flagged(span text, size_t at, uint32_t flags) {
    while (at < text.size) {
        character next = character_at(text.data + at);
        if (!(flags_of(next.code) & flags)) break;
        at += next.size;
    }
    return at;
}
