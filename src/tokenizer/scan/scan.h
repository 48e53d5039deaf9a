/* The loops that look at every byte of a text, 64 at a time, once for each instruction set. Each
 * may read SCAN_SLACK bytes past the text's end, and write as many list items past a list's. */
#pragma once

#include "base/machine.h"
#include "tokenizer/split/word_rules.h"

enum { SCAN_BLOCK = 64, SCAN_SLACK = 2 * SCAN_BLOCK };

/* Laid out for a vector table look-up: by the top bit, the low four, and then the other three. */
typedef struct byte_set {
    uint8_t rows[2][16];
} byte_set;

static inline void byte_set_add(byte_set *set, size_t first, size_t last) {
    for (size_t byte = first; byte <= last; byte++)
        set->rows[byte >> 7][byte & 15] |= (uint8_t)(1 << (byte >> 4 & 7));
}

static inline bool byte_set_has(const byte_set *set, char byte) {
    return set->rows[(uint8_t)byte >> 7][byte & 15] >> (byte >> 4 & 7) & 1;
}

/* A byte of one set followed by a byte of another. */
typedef struct byte_pair {
    byte_set first;
    byte_set second;
} byte_pair;

/* The characters with any of some flags, and one more. */
typedef struct character_class {
    uint32_t flags;
    uint32_t code; /* 0 if there is none, or if it is ASCII */
    byte_set ascii;
} character_class;

/* What becomes of the text that a splitter matches. */
typedef enum split_behavior {
    SPLIT_REMOVED,
    SPLIT_ISOLATED,
    SPLIT_MERGED_WITH_PREVIOUS,
    SPLIT_MERGED_WITH_NEXT,
    SPLIT_CONTIGUOUS
} split_behavior;

typedef struct scanner {
    bool (*is_utf8)(span text);
    /* The first place from `at` that holds a byte of the set, or the text's size. */
    size_t (*find)(span text, size_t at, const byte_set *set);
    /* The same for a pair, whose second byte may lie past the end. */
    size_t (*find_pair)(span text, size_t at, const byte_pair *pair);

    /* The rest work on maps with a bit for each byte. In `cuts`, it marks where a word begins. */

    /* Fills `members` with the bytes of the class's characters. */
    void (*mark_class)(span text, const character_class *class, uint64_t *members);
    /* Cuts between the two bytes of each pair. */
    void (*cut_pairs)(span text, const byte_pair *pair, uint64_t *cuts);
    /* Cuts the text from `at` to its end as the pattern does. */
    void (*cut_words)(span text, size_t at, const word_rules *rules, uint64_t *cuts);
    /* Lists `base` plus the place of each set bit, and returns their count. */
    size_t (*list_bits)(const uint64_t *bits, size_t blocks, uint32_t base, uint32_t *places);
} scanner;

extern const scanner portable_scanner, avx2_scanner, avx512_scanner, neon_scanner;

/* The set must be available. */
const scanner *scanner_for(isa set);

/* The bits below `count`, which may be 64 or more. */
static inline uint64_t low_bits(size_t count) {
    return count < 64 ? ((uint64_t)1 << count) - 1 : UINT64_MAX;
}

static inline size_t lowest_bit(uint64_t bits) {
    return (size_t)__builtin_ctzll(bits);
}

static inline size_t highest_bit(uint64_t bits) {
    return 63 - (size_t)__builtin_clzll(bits);
}

static inline void set_bit(uint64_t *bits, size_t at) {
    bits[at / 64] |= (uint64_t)1 << at % 64;
}

static inline bool has_bit(const uint64_t *bits, size_t at) {
    return bits[at / 64] >> at % 64 & 1;
}
