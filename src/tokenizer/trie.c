#include "tokenizer/trie.h"

#include "base/size.h"

enum {
    FAN_OUT = 256,
    MAX_NODES = 1 << (32 - TRIE_LABEL_BITS),
    FEW_KEYS = 24, /* up to here, insertion beats counting */
    SEARCH = 2048  /* how far back a node looks for room */
};

/* A node, and the keys that pass through it. */
typedef struct branch {
    uint32_t node;
    uint32_t depth;
    uint32_t begin;
    uint32_t end;
} branch;

typedef struct builder {
    trie *tree;
    trie_key *keys;
    trie_key *spare;
    ARRAY(branch) pending;
    ARRAY(uint64_t) taken_nodes;
    ARRAY(uint64_t) taken_bases; // no two nodes share one, so that a label names its parent
    size_t first_free;
    size_t end;
} builder;

/* 0 where the key ends, otherwise its next byte plus one. */
static size_t label_of(const trie_key *key, size_t depth) {
    return depth < key->text.size ? (uint8_t)key->text.data[depth] + 1U : 0;
}

/* Stable, so that the first of equal keys stays first. */
static void sort_by_label(trie_key *keys, size_t count, size_t depth, trie_key *spare) {
    if (count <= FEW_KEYS) {
        for (size_t i = 1; i < count; i++) {
            trie_key key = keys[i];
            size_t at = i;
            for (; at && label_of(&keys[at - 1], depth) > label_of(&key, depth); at--)
                keys[at] = keys[at - 1];
            keys[at] = key;
        }
        return;
    }
    uint32_t places[FAN_OUT + 2] = {0};
    for (size_t i = 0; i < count; i++) places[label_of(&keys[i], depth) + 1]++;
    for (size_t label = 1; label <= FAN_OUT; label++) places[label] += places[label - 1];
    for (size_t i = 0; i < count; i++) spare[places[label_of(&keys[i], depth)]++] = keys[i];
    memcpy(keys, spare, count * sizeof *keys);
}

static bool grow_to(builder *b, size_t count) {
    size_t words = count / 64 + 4;
    if (!array_reserve(&b->tree->nodes, count) || !array_reserve(&b->taken_nodes, words) ||
        !array_reserve(&b->taken_bases, words))
        return false;
    while (b->tree->nodes.count < count)
        b->tree->nodes.items[b->tree->nodes.count++] = (trie_node){0, -1};
    for (; b->taken_nodes.count < words; b->taken_nodes.count++)
        b->taken_nodes.items[b->taken_nodes.count] = b->taken_bases.items[b->taken_nodes.count] = 0;
    return true;
}

static uint64_t bits_from(const uint64_t *bits, size_t at) {
    return bits[at / 64] >> at % 64 | bits[at / 64 + 1] << 1 << (63 - at % 64);
}

static void take(uint64_t *bits, size_t at) {
    bits[at / 64] |= (uint64_t)1 << at % 64;
}

/* The first base at which every child has room, tried 64 at a time. */
static size_t find_base(builder *b, const uint8_t *bytes, size_t count) {
    if (b->first_free + SEARCH < b->end) b->first_free = b->end - SEARCH;
    while (bits_from(b->taken_nodes.items, b->first_free) & 1) b->first_free++;
    for (size_t base = b->first_free > bytes[0] ? b->first_free - bytes[0] : 0;; base += 64) {
        uint64_t taken = bits_from(b->taken_bases.items, base);
        for (size_t i = 0; i < count && ~taken; i++)
            taken |= bits_from(b->taken_nodes.items, base + bytes[i]);
        if (~taken) return base + (size_t)__builtin_ctzll(~taken);
    }
}

static lq_status place_children(builder *b, branch parent, lq_error *error) {
    if (b->end + 3 * FAN_OUT > MAX_NODES)
        return fail(error, LQ_ERROR_UNSUPPORTED, "the tokens have over %d prefixes", MAX_NODES);
    if (!grow_to(b, b->end + 3 * FAN_OUT) ||
        !array_reserve(&b->pending, b->pending.count + FAN_OUT))
        return fail_memory(error);
    trie_node *nodes = b->tree->nodes.items;
    sort_by_label(b->keys + parent.begin, parent.end - parent.begin, parent.depth, b->spare);

    uint8_t bytes[FAN_OUT];
    branch *children = b->pending.items + b->pending.count;
    size_t count = 0;
    for (uint32_t begin = parent.begin, end = begin; begin < parent.end; begin = end) {
        size_t label = label_of(&b->keys[begin], parent.depth);
        while (end < parent.end && label_of(&b->keys[end], parent.depth) == label) end++;
        if (label == 0) {
            nodes[parent.node].value = b->keys[begin].value;
            continue;
        }
        bytes[count] = (uint8_t)(label - 1);
        children[count++] = (branch){0, parent.depth + 1, begin, end};
    }
    if (count == 0) return LQ_OK;

    size_t base = find_base(b, bytes, count);
    take(b->taken_bases.items, base);
    nodes[parent.node].link |= (uint32_t)base << TRIE_LABEL_BITS;
    for (size_t i = 0; i < count; i++) {
        children[i].node = (uint32_t)(base + bytes[i]);
        take(b->taken_nodes.items, children[i].node);
        nodes[children[i].node].link = bytes[i] + 1U;
    }
    b->end = max_size(b->end, base + bytes[count - 1] + 1);
    b->pending.count += count;
    return LQ_OK;
}

static lq_status build(builder *b, size_t count, lq_error *error) {
    if (!b->spare || !grow_to(b, FAN_OUT)) return fail_memory(error);
    take(b->taken_nodes.items, 0);
    take(b->taken_bases.items, 0); // a leaf's, where no label matches
    TRY(place_children(b, (branch){.end = (uint32_t)count}, error));
    while (b->pending.count) TRY(place_children(b, b->pending.items[--b->pending.count], error));
    return LQ_OK;
}

lq_status trie_build(trie *tree, trie_key *keys, size_t count, lq_error *error) {
    tree->nodes.count = 0;
    builder b = {.tree = tree, .keys = keys, .spare = calloc(count + 1, sizeof *keys), .end = 1};
    lq_status status = build(&b, count, error);
    free(b.spare);
    array_free(&b.pending);
    array_free(&b.taken_nodes);
    array_free(&b.taken_bases);
    return status;
}
