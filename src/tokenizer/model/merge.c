/* Merging: again and again, the best pair of neighbours becomes one symbol. */
#include "tokenizer/model/model.h"

#include "tokenizer/scan/scan.h"

enum { NO_RANK = MAX_MERGES, SHORT_WORD = 64 };

static size_t home_of(const model *words, int32_t left, int32_t right) {
    return (((uint64_t)left << 32 | (uint32_t)right) * 0x9E3779B97F4A7C15U) >> words->pair_shift;
}

/* The pair's merge, or an empty slot, whose rank is NO_RANK. */
static inline merge *find_pair(const model *words, int32_t left, int32_t right) {
    size_t mask = SIZE_MAX >> words->pair_shift;
    for (size_t at = home_of(words, left, right);; at = (at + 1) & mask) {
        merge *slot = &words->pairs[at];
        if (((slot->left == left) & (slot->right == right)) | (slot->rank == NO_RANK)) return slot;
    }
}

lq_status bpe_index_pairs(model *words, lq_error *error) {
    if (words->merges.count >= MAX_MERGES)
        return fail(error, LQ_ERROR_UNSUPPORTED, "%d merges or more", MAX_MERGES);
    size_t bits = 1;
    while ((size_t)1 << bits < 2 * words->merges.count + 1) bits++;
    free(words->pairs);
    words->pairs = malloc(sizeof(merge) << bits);
    if (!words->pairs) return fail_memory(error);
    words->pair_shift = 64 - bits;
    for (size_t i = 0; i < (size_t)1 << bits; i++) words->pairs[i] = (merge){.rank = NO_RANK};
    for (size_t i = 0; i < words->merges.count; i++) {
        merge next = words->merges.items[i];
        *find_pair(words, next.left, next.right) = next;
    }
    return LQ_OK;
}

/* A short word searches all its pairs for the best. A bit tells which symbols are left. */
static void merge_short(const model *words, model_scratch *scratch) {
    int32_t *ids = scratch->ids.items;
    uint32_t *ends = scratch->ends.items;
    size_t count = scratch->count;
    uint32_t offers[SHORT_WORD]; // the rank of merging each symbol with the next, then its place
    int32_t results[SHORT_WORD];
    const uint32_t no_offer = NO_RANK * SHORT_WORD;
    for (size_t i = 0; i + 1 < count; i++) {
        const merge *pair = find_pair(words, ids[i], ids[i + 1]);
        offers[i] = pair->rank * SHORT_WORD + (uint32_t)i;
        results[i] = pair->result;
    }
    uint64_t left = low_bits(count);
    for (;;) {
        uint32_t best = no_offer;
        for (size_t i = 0; i + 1 < count; i++) best = offers[i] < best ? offers[i] : best;
        if (best == no_offer) break;
        size_t at = best % SHORT_WORD;
        uint64_t after = left & ~low_bits(at + 1);
        uint64_t before = left & low_bits(at);
        size_t gone = lowest_bit(after);
        after &= after - 1;
        left ^= (uint64_t)1 << gone;
        ids[at] = results[at];
        ends[at] = ends[gone];
        offers[at] = offers[gone] = no_offer;
        if (after) {
            const merge *pair = find_pair(words, ids[at], ids[lowest_bit(after)]);
            offers[at] = pair->rank * SHORT_WORD + (uint32_t)at;
            results[at] = pair->result;
        }
        if (before) {
            size_t previous = highest_bit(before);
            const merge *pair = find_pair(words, ids[previous], ids[at]);
            offers[previous] = pair->rank * SHORT_WORD + (uint32_t)previous;
            results[previous] = pair->result;
        }
    }
    for (scratch->count = 0; left; left &= left - 1)
        emit_token(scratch, ids[lowest_bit(left)], ends[lowest_bit(left)]);
}

/* A long word keeps its offers in a tournament, where each node holds the best of its two. */
typedef struct long_word {
    const model *words;
    const int32_t *ids;
    size_t count;
    uint64_t *tree; // the root is at 1, and symbol i at count + i
    uint64_t *next;
    uint64_t *previous;
} long_word;

static uint64_t offer_of(const long_word *word, size_t at) {
    size_t next = word->next[at];
    if (next == word->count) return UINT64_MAX;
    uint64_t rank = find_pair(word->words, word->ids[at], word->ids[next])->rank;
    return rank == NO_RANK ? UINT64_MAX : rank << 32 | at;
}

static uint64_t best_below(const uint64_t *tree, size_t node) {
    return tree[2 * node] < tree[2 * node + 1] ? tree[2 * node] : tree[2 * node + 1];
}

static void set_offer(long_word *word, size_t at, uint64_t offer) {
    size_t node = word->count + at;
    for (word->tree[node] = offer; (node /= 2) > 0; word->tree[node] = offer) {
        offer = best_below(word->tree, node);
        if (word->tree[node] == offer) break;
    }
}

static void merge_long(const model *words, model_scratch *scratch) {
    int32_t *ids = scratch->ids.items;
    size_t count = scratch->count;
    uint64_t *work = scratch->work.items;
    long_word word = {words, ids, count, work, work + 2 * count, work + 3 * count};
    for (size_t at = 0; at < count; at++) {
        word.next[at] = at + 1;
        word.previous[at] = at - 1;
        word.tree[count + at] = offer_of(&word, at);
    }
    for (size_t node = count - 1; node > 0; node--) word.tree[node] = best_below(word.tree, node);

    while (word.tree[1] != UINT64_MAX) {
        size_t at = (uint32_t)word.tree[1];
        size_t gone = word.next[at];
        ids[at] = find_pair(words, ids[at], ids[gone])->result;
        scratch->ends.items[at] = scratch->ends.items[gone];
        word.next[at] = word.next[gone];
        if (word.next[at] < count) word.previous[word.next[at]] = at;
        set_offer(&word, gone, UINT64_MAX);
        if (at > 0) set_offer(&word, word.previous[at], offer_of(&word, word.previous[at]));
        set_offer(&word, at, offer_of(&word, at));
    }
    scratch->count = 0;
    for (size_t at = 0; at < count; at = word.next[at])
        emit_token(scratch, ids[at], scratch->ends.items[at]);
}

lq_status bpe_merge_symbols(const model *words, model_scratch *scratch, lq_error *error) {
    if (scratch->count <= SHORT_WORD) {
        merge_short(words, scratch);
        return LQ_OK;
    }
    if (!array_reserve(&scratch->work, 4 * scratch->count)) return fail_memory(error);
    merge_long(words, scratch);
    return LQ_OK;
}
