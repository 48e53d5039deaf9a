/* A passage's words, as two bits for each byte, so that most splitters are arithmetic on bits. */
#pragma once

#include "tokenizer/passage.h"

typedef ARRAY(uint64_t) bit_map;

typedef struct word_map {
    passage text; /* begins with a dropped space, which the first word may take as its prefix */
    size_t blocks;
    bit_map cuts;    /* a word or a dropped stretch begins here */
    bit_map dropped; /* the byte is in no word; so is the one after the text */
    bit_map marks;   /* this and the next are for any splitter's use */
    bit_map spare;
} word_map;

/* Makes the text one word. */
lq_status word_map_open(word_map *words, passage text, lq_error *error);
void word_map_free(word_map *words);

/* Moves to the first word at or after `word->end`, which starts as 0. False if there is none. */
bool word_map_next(const word_map *words, lq_offsets *word);
void word_map_drop(word_map *words, size_t begin, size_t end);

/* A block of the map, moved so that each bit is that of the byte before. */
static inline uint64_t bits_before(const bit_map *bits, size_t block) {
    return bits->items[block] << 1 | (block ? bits->items[block - 1] >> 63 : 0);
}

static inline uint64_t word_begins(const word_map *words, size_t block) {
    return words->cuts.items[block] & ~words->dropped.items[block];
}

static inline uint64_t word_ends(const word_map *words, size_t block) {
    return words->cuts.items[block] & ~(bits_before(&words->dropped, block) | (block == 0));
}

/* Reads out the words a batch at a time. Zero the first three members to start. */
enum { BATCH_BLOCKS = 32, BATCH_WORDS = BATCH_BLOCKS * SCAN_BLOCK + SCAN_SLACK };

typedef struct word_batch {
    size_t block;
    size_t count;
    bool unfinished; /* whether the word after the last has begun */
    uint32_t begins[BATCH_WORDS];
    uint32_t ends[BATCH_WORDS];
} word_batch;

/* False at the end. A batch may be empty. */
bool word_batch_next(const word_map *words, const scanner *scan, word_batch *batch);
