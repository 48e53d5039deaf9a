/* Merging: again and again, the best pair of neighbours becomes one symbol. */
#include "tokenizer/model/model.h"

#include "base/huge.h"
#include "tokenizer/scan/scan.h"

enum { NO_RANK = MAX_MERGES, PLACES = 64, FEW_SYMBOLS = PLACES - 2, AHEAD = 16 };
enum { NO_OFFER = NO_RANK * PLACES, SEARCHED_AT_ONCE = 16 };

/* No symbol has this id, not even an unknown one. */
#define NOBODY INT32_MIN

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

static void put_pair(model *words, const merge *pair) {
    for (merge *bucket = bpe_pair_home(words, pair->left, pair->right);;
         bucket = bpe_next_bucket(words, bucket))
        for (merge *slot = bucket; slot < bucket + PAIR_BUCKET; slot++) {
            if (slot->rank != NO_RANK && pair_key(slot) != pair_key(pair)) continue;
            *slot = *pair;
            return;
        }
}

lq_status bpe_index_pairs(model *words, lq_error *error) {
    if (words->merges.count >= MAX_MERGES)
        return fail(error, LQ_ERROR_UNSUPPORTED, "%d merges or more", MAX_MERGES);
    size_t bits = 1;
    while ((size_t)PAIR_BUCKET << bits < 2 * words->merges.count + 1) bits++;
    free(words->pairs);
    words->pairs = huge_alloc(PAIR_BUCKET * sizeof(merge) << bits);
    if (!words->pairs) return fail_memory(error);
    words->pair_shift = 64 - bits;
    for (size_t i = 0; i < (size_t)PAIR_BUCKET << bits; i++)
        words->pairs[i] = (merge){.left = NOBODY, .right = NOBODY + 1, .rank = NO_RANK};
    for (size_t i = 0; i < words->merges.count; i++) {
        const merge *later = &words->merges.items[min_size(i + AHEAD, words->merges.count - 1)];
        __builtin_prefetch(bpe_pair_home(words, later->left, later->right), 1);
        put_pair(words, &words->merges.items[i]);
    }
    return index_byte_pairs(words, error);
}

/* A short word searches all its pairs for the best. Its symbols have the places from 1, and nobody
 * stands at each end, so that a merge there needs no branch. */
typedef struct short_word {
    size_t count;
    uint64_t left;          // a bit for each place that is still held
    size_t previous, at;    // the places of the two pairs that the last merge made,
    int32_t following;      // and the second one's other symbol
    int32_t offers[PLACES]; // the rank of merging each symbol with the next, then its place
    int32_t results[PLACES];
    int32_t ids[PLACES];
} short_word;

static inline void make_offer(short_word *word, size_t at, uint32_t rank, int32_t result) {
    word->offers[at] = (int32_t)((size_t)rank * PLACES + at);
    word->results[at] = result;
}

static inline void offer_pair(const model *words, short_word *word, size_t at, int32_t following) {
    const merge *pair = bpe_pair(words, word->ids[at], following);
    make_offer(word, at, pair->rank, pair->result);
}

static void open_short(short_word *word, size_t count) {
    word->count = count;
    word->left = low_bits(count + 2);
    word->ids[0] = word->ids[count + 1] = NOBODY;
    for (size_t first = 0; first < count; first += SEARCHED_AT_ONCE)
        for (size_t i = 0; i < SEARCHED_AT_ONCE; i++) word->offers[first + i] = NO_OFFER;
}

/* Each byte must be a symbol. */
static void open_bytes(const model *words, span text, short_word *word) {
    const uint8_t *bytes = (const uint8_t *)text.data;
    open_short(word, text.size);
    for (size_t i = 1; i < text.size; i++) {
        byte_merge first = words->byte_pairs[bytes[i - 1]][bytes[i]];
        make_offer(word, i, first.rank, first.result);
        word->ids[i] = words->byte_ids[0][bytes[i - 1]];
    }
    word->ids[text.size] = words->byte_ids[0][bytes[text.size - 1]];
}

/* False if no pair merges. Otherwise it starts to fetch the two new pairs. */
static inline bool merge_best(const model *words, short_word *word) {
    int32_t best = NO_OFFER;
    for (const int32_t *some = word->offers; some < word->offers + word->count;
         some += SEARCHED_AT_ONCE)
        for (size_t i = 0; i < SEARCHED_AT_ONCE; i++) best = some[i] < best ? some[i] : best;
    if (best == NO_OFFER) return false;
    size_t at = word->at = (size_t)best % PLACES;
    uint64_t after = word->left & (UINT64_MAX - 1) << at;
    word->previous = highest_bit(word->left & ~(UINT64_MAX << at));
    word->following = word->ids[lowest_bit(after & (after - 1))];
    word->left ^= after & -after;
    word->offers[lowest_bit(after)] = NO_OFFER;
    word->ids[at] = word->results[at];
    __builtin_prefetch(bpe_pair_home(words, word->ids[word->previous], word->ids[at]));
    __builtin_prefetch(bpe_pair_home(words, word->ids[at], word->following));
    return true;
}

/* Each merge waits for memory to tell of the next. Words that take turns wait together. */
static void merge_in_turns(const model *words, short_word **group, size_t count) {
    while (count) {
        size_t going = 0;
        for (size_t i = 0; i < count; i++)
            if (merge_best(words, group[i])) group[going++] = group[i];
        count = going;
        for (size_t i = 0; i < count; i++) {
            offer_pair(words, group[i], group[i]->previous, group[i]->ids[group[i]->at]);
            offer_pair(words, group[i], group[i]->at, group[i]->following);
        }
    }
}

void bpe_merge_new_words(const model *words, new_word *given, size_t count) {
    short_word all[MOST_NEW_WORDS], *group[MOST_NEW_WORDS];
    for (size_t i = 0; i < count; i++) open_bytes(words, given[i].text, group[i] = &all[i]);
    merge_in_turns(words, group, count);
    for (size_t i = 0; i < count; i++) {
        size_t made = 0;
        for (uint64_t left = all[i].left - 1; left & (left - 1); left &= left - 1)
            given[i].ids[made++] = all[i].ids[lowest_bit(left)];
        given[i].count = made;
    }
}

static void merge_short(const model *words, const char *bytes, model_scratch *scratch) {
    short_word word, *alone = &word;
    if (bytes) {
        open_bytes(words, (span){bytes, scratch->count}, &word);
    } else {
        open_short(&word, scratch->count);
        memcpy(word.ids + 1, scratch->ids.items, word.count * sizeof *word.ids);
        for (size_t i = 1; i < word.count; i++) offer_pair(words, &word, i, word.ids[i + 1]);
    }
    merge_in_turns(words, &alone, 1);
    scratch->count = 0;
    for (uint64_t left = word.left - 1; left & (left - 1); left &= left - 1) {
        size_t next = lowest_bit(left & (left - 1));
        emit_token(scratch, word.ids[lowest_bit(left)], scratch->ends.items[next - 2]);
    }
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
    if (scratch->count < 2) return LQ_OK;
    if (scratch->count <= FEW_SYMBOLS) {
        merge_short(words, bytes, scratch);
        return LQ_OK;
    }
    if (!array_reserve(&scratch->work, 4 * scratch->count)) return fail_memory(error);
    merge_long(words, scratch);
    return LQ_OK;
}
