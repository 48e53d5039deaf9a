/* Where BPE may join two characters. No merge crosses any other place, so the text on each side can
 * be merged, and cached, alone. That gives words to text that has none: Chinese, or anything under
 * a SentencePiece model. */
#pragma once

#include "tokenizer/scan/scan.h"

struct model;

typedef struct junctions {
    /* By the two bytes that meet: a bit for each pair of sizes that merges show of the characters
     * on the two sides, which may be cut short. NULL if nothing can be ruled out. */
    uint16_t (*shapes)[256];
    uint64_t *filter; /* a bit for the hash of each such pair of characters */
} junctions;

lq_status junctions_build(const struct model *words, junctions *built, lq_error *error);
void junctions_free(junctions *joints);

/* Follows `cuts[0]` with up to `most` places that no merge crosses, of which the word's size is the
 * last, and returns how many. It reads a few bytes past the word. */
size_t junctions_cut(const junctions *joints, span word, uint32_t *cuts, size_t most);
/* Fills the pair's empty set with the ASCII bytes that no merge joins to any of the other set. If
 * the first is the empty one, it gets bytes of other characters too. */
void junctions_complete(const junctions *joints, byte_pair *pair);
