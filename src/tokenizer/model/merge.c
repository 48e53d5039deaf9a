/* Merging: again and again, the best pair of neighbours becomes one symbol. */
#include "tokenizer/model/model.h"

#include "base/huge.h"
#include "tokenizer/scan/scan.h"

enum { NO_RANK = MAX_MERGES, FEW_SYMBOLS = 64, AHEAD = 16 };

static lq_status index_byte_pairs(model *words, lq_error *error) {
    if (!words->byte_pairs) words->byte_pairs = malloc(256 * sizeof *words->byte_pairs);
    if (!words->byte_pairs) return fail_memory(error);
    const int32_t *ids = words->byte_ids[0];
    for (size_t left = 0; left < 256; left++)
        for (size_t right = 0; ids[left] != NO_TOKEN && right < 256; right++) {
            const merge *pair = bpe_pair(words, ids[left], ids[right]);
            words->byte_pairs[left][right] = (byte_merge){pair->result, pair->rank};
        }
    return LQ_OK;
}

lq_status bpe_index_pairs(model *words, lq_error *error) {
    if (words->merges.count >= MAX_MERGES)
        return fail(error, LQ_ERROR_UNSUPPORTED, "%d merges or more", MAX_MERGES);
    size_t bits = 1;
    while ((size_t)1 << bits < 2 * words->merges.count + 1) bits++;
    free(words->pairs);
    words->pairs = huge_alloc(sizeof(merge) << bits);
    if (!words->pairs) return fail_memory(error);
    words->pair_shift = 64 - bits;
    for (size_t i = 0; i < (size_t)1 << bits; i++) words->pairs[i] = (merge){.rank = NO_RANK};
    for (size_t i = 0; i < words->merges.count; i++) {
        const merge *later = &words->merges.items[min_size(i + AHEAD, words->merges.count - 1)];
        __builtin_prefetch(bpe_pair_home(words, later->left, later->right), 1);
        merge next = words->merges.items[i];
        *bpe_pair(words, next.left, next.right) = next;
    }
    return index_byte_pairs(words, error);
}

/* A short word searches all its pairs for the best. A bit tells which symbols are left. */
static void merge_short(const model *words, const char *bytes, model_scratch *scratch) {
    int32_t *ids = scratch->ids.items;
    uint32_t *ends = scratch->ends.items;
    size_t count = scratch->count;
    uint32_t offers[FEW_SYMBOLS]; // the rank of merging each symbol with the next, then its place
    int32_t results[FEW_SYMBOLS];
    const uint32_t no_offer = NO_RANK * FEW_SYMBOLS;
    for (size_t i = 0; i + 1 < count; i++) {
        const merge *pair = bytes ? NULL : bpe_pair(words, ids[i], ids[i + 1]);
        byte_merge first = bytes ? words->byte_pairs[(uint8_t)bytes[i]][(uint8_t)bytes[i + 1]]
                                 : (byte_merge){pair->result, pair->rank};
        offers[i] = first.rank * FEW_SYMBOLS + (uint32_t)i;
        results[i] = first.result;
    }
    uint64_t left = low_bits(count);
    for (;;) {
        uint32_t best = no_offer;
        for (size_t i = 0; i + 1 < count; i++) best = offers[i] < best ? offers[i] : best;
        if (best == no_offer) break;
        size_t at = best % FEW_SYMBOLS;
        uint64_t after = left & ~low_bits(at + 1);
        uint64_t before = left & low_bits(at);
        size_t gone = lowest_bit(after);
        after &= after - 1;
        left ^= (uint64_t)1 << gone;
        ids[at] = results[at];
        ends[at] = ends[gone];
        offers[at] = offers[gone] = no_offer;
        if (after) {
            const merge *pair = bpe_pair(words, ids[at], ids[lowest_bit(after)]);
            offers[at] = pair->rank * FEW_SYMBOLS + (uint32_t)at;
            results[at] = pair->result;
        }
        if (before) {
            size_t previous = highest_bit(before);
            const merge *pair = bpe_pair(words, ids[previous], ids[at]);
            offers[previous] = pair->rank * FEW_SYMBOLS + (uint32_t)previous;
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
    uint64_t rank = bpe_pair(word->words, word->ids[at], word->ids[next])->rank;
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
        ids[at] = bpe_pair(words, ids[at], ids[gone])->result;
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

lq_status bpe_merge_symbols(const model *words, const char *bytes, model_scratch *scratch,
                            lq_error *error) {
    if (scratch->count <= FEW_SYMBOLS) {
        merge_short(words, bytes, scratch);
        return LQ_OK;
    }
    if (!array_reserve(&scratch->work, 4 * scratch->count)) return fail_memory(error);
    merge_long(words, scratch);
    return LQ_OK;
}
