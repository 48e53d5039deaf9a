/* A tokenizer's tokens as bytes, laid out for finding all that a grammar allows. Immutable.
 *
 * Most tokens are plain: whole characters that a JSON string holds without an escape. Most of the
 * time a grammar allows all of those up to some length, so they have ready-made masks, and a trie
 * of their own that need not be walked. Special tokens are in neither trie. */
#pragma once

#include "base/array.h"
#include "base/buffer.h"

enum { LONGEST_SLICE = 32 /* characters */ };

typedef struct trie_node {
    uint32_t token;    /* the id that ends here; if none does, a bit past the vocabulary's */
    uint32_t children; /* the first of them, which lie together by ascending byte */
    uint16_t child_count;
    uint8_t byte;
    uint8_t reach; /* the most characters of a plain token here or below, up to 255 */
} trie_node;

/* A token that has the bytes of an earlier one. */
typedef struct token_twin {
    uint32_t id, first;
} token_twin;

typedef struct token_trie {
    size_t vocabulary;
    size_t words; /* of a mask, with that spare bit */
    buffer bytes;
    uint32_t *starts; /* of each token's bytes, and the end of the last */
    ARRAY(trie_node) nodes;
    ARRAY(token_twin) twins;
    /* The masks of the plain tokens of up to 0, 1 ... LONGEST_SLICE characters, and then of all. */
    uint32_t *slices;
} token_trie;

enum { PLAIN_ROOT, OTHER_ROOT };

/* `vocabulary` is the model's, which may be larger or smaller than the tokenizer's. */
lq_status token_trie_open(const lq_tokenizer *tokenizer, size_t vocabulary, token_trie **opened,
                          lq_error *error);
void token_trie_close(token_trie *self);

/* What the token adds in the middle of a text. For a special token, its name. */
static inline span token_trie_bytes(const token_trie *self, int32_t id) {
    return span_slice(buffer_span(&self->bytes), self->starts[id], self->starts[id + 1]);
}

static inline bool mask_has(const uint32_t *mask, size_t id) {
    return mask[id / 32] >> id % 32 & 1;
}

static inline void mask_put(uint32_t *mask, size_t id, bool allowed) {
    mask[id / 32] = (mask[id / 32] & ~(1U << id % 32)) | (uint32_t)allowed << id % 32;
}
