/* A double-array trie over bytes, where a step is one addition and one load. */
#pragma once

#include "base/array.h"
#include "base/error.h"
#include "base/span.h"

enum { TRIE_LABEL_BITS = 9 };

typedef struct trie_node {
    uint32_t link; /* where its children are, above the byte that leads here plus one */
    int32_t value; /* negative unless a key ends here */
} trie_node;

typedef struct trie {
    ARRAY(trie_node) nodes; /* the root is the first */
} trie;

typedef struct trie_key {
    span text;
    int32_t value;
} trie_key;

/* Replaces the trie's contents and reorders `keys`. Of equal keys, the first one's value stays. */
lq_status trie_build(trie *tree, trie_key *keys, size_t count, lq_error *error);

static inline void trie_free(trie *tree) {
    array_free(&tree->nodes);
}

/* Moves `node` to its child. If there is none, it returns false and `node` means nothing. */
static inline bool trie_step(const trie_node *nodes, trie_node *node, char byte) {
    *node = nodes[(node->link >> TRIE_LABEL_BITS) + (uint8_t)byte];
    return (node->link & ((1U << TRIE_LABEL_BITS) - 1)) == (uint8_t)byte + 1U;
}

/* The size of the longest key below `node` that begins the text, or 0. */
static inline size_t trie_longest(const trie_node *nodes, trie_node node, span text,
                                  int32_t *value) {
    size_t size = 0;
    int32_t found = -1;
    for (size_t at = 0; at < text.size && trie_step(nodes, &node, text.data[at]);) {
        at++;
        size = node.value < 0 ? size : at;
        found = node.value < 0 ? found : node.value;
    }
    *value = found;
    return size;
}
