#include "tokenizer/model/cache.h"

enum {
    OWN_BITS = 17,
    WORTH_A_TABLE = 4096 /* unkept words */,
    ROUND = 128,
    PROBED = 512,
    USUAL_WORD = 7,
    MOST_COPIED = 2 * SPILL_STEP
};

typedef struct word_list {
    const char *text;
    const uint32_t *begins;
    const uint32_t *ends;
    size_t count;
    bool are_pieces; // of a word: they are merged even where a whole word would be looked up
} word_list;

static lq_status encode_list(word_cache *cache, word_list list, id_list *out, lq_error *error);

static inline lq_status append_ids(id_list *out, const int32_t *ids, size_t count,
                                   lq_error *error) {
    if (!array_reserve(out, out->count + count + 1)) return fail_memory(error);
    int32_t *end = out->items + out->count;
    for (size_t i = 0; i < count; i++) end[i] = ids[i];
    out->count += count;
    return LQ_OK;
}

/* A full table of one's own starts afresh: the common words are soon back. */
static lq_status remember(word_cache *cache, word_key key, span word, const int32_t *ids,
                          size_t count, lq_error *error) {
    if (!cache->own) {
        if (word_table_add(cache->words->known, &cache->shared_claim, key, word, ids, count) ||
            ++cache->unkept < WORTH_A_TABLE)
            return LQ_OK;
        cache->own = word_table_open(OWN_BITS);
        if (!cache->own) return fail_memory(error);
    }
    if (!word_table_add(cache->own, &cache->own_claim, key, word, ids, count))
        word_table_clear(cache->own, &cache->own_claim);
    return LQ_OK;
}

static lq_status check_spelling(word_cache *cache, lq_error *error) {
    if (!cache->scratch.spelling.failed) return LQ_OK;
    buffer_free(&cache->scratch.spelling);
    return fail_memory(error);
}

static lq_status find_unmerged(word_cache *cache, span word, int32_t *id, lq_error *error) {
    *id = NO_TOKEN;
    if (!cache->words->ignore_merges || word.size > MAX_TOKEN_SIZE ||
        !span_ends_with(word, cache->words->whole_ending))
        return LQ_OK;
    *id = model_find(cache->words, word, &cache->scratch.spelling);
    return check_spelling(cache, error);
}

static lq_status run_model(word_cache *cache, span word, id_list *out, lq_error *error) {
    TRY(model_encode(cache->words, word, &cache->scratch, error));
    TRY(check_spelling(cache, error));
    return append_ids(out, cache->scratch.ids.items, cache->scratch.count, error);
}

static lq_status encode_in_pieces(word_cache *cache, span word, id_list *out, lq_error *error) {
    uint32_t cuts[ROUND + 1] = {0};
    for (size_t count = 0; cuts[count] < word.size;) {
        cuts[0] = cuts[count];
        count = junctions_cut(&cache->words->junctions, word, cuts, ROUND);
        if (cuts[0] == 0 && cuts[1] == word.size) return run_model(cache, word, out, error);
        TRY(encode_list(cache, (word_list){word.data, cuts, cuts + 1, count, true}, out, error));
    }
    return LQ_OK;
}

/* A run of ideographs is a clause, which seldom comes again. Its pieces do. */
static bool is_clause(span word) {
    return word.size > 6 && (uint8_t)(word.data[word.size - 3] - 0xE4) <= 0xE9 - 0xE4;
}

static lq_status encode_word(word_cache *cache, span word, bool is_piece, id_list *out,
                             lq_error *error) {
    bool breaks = !is_piece && cache->words->junctions.shapes;
    bool is_kept = word.size <= LONGEST_WORD && !(breaks && is_clause(word));
    word_key key = {0};
    if (is_kept) {
        key = key_of(word);
        size_t count = 0;
        const int32_t *ids = word_table_find(cache->words->known, key, word, &count);
        if (!ids && cache->own) ids = word_table_find(cache->own, key, word, &count);
        if (ids) return append_ids(out, ids, count, error);
    }

    // The tables hold only what is true of a word and a piece alike.
    int32_t whole = NO_TOKEN;
    TRY(find_unmerged(cache, word, &whole, error));
    if (whole != NO_TOKEN && !is_piece) return append_ids(out, &whole, 1, error);
    size_t start = out->count;
    TRY(breaks ? encode_in_pieces(cache, word, out, error) : run_model(cache, word, out, error));
    size_t count = out->count - start;
    if (!is_kept || (whole != NO_TOKEN && (count != 1 || out->items[start] != whole))) return LQ_OK;
    return remember(cache, key, word, out->items + start, count, error);
}

typedef struct probe {
    word_key key;
    const word_slot *slot;
} probe;

static inline bool holds_key(const word_slot *slot, word_key key) {
    uint64_t high = atomic_load_explicit(&slot->high, memory_order_acquire);
    return !((high ^ key.high) |
             (atomic_load_explicit(&slot->low, memory_order_relaxed) ^ key.low));
}

/* Copies out words for as long as each is short and in its first slot. */
static inline const probe *copy_hits(const probe *next, const probe *last, const int32_t *spill,
                                     id_list *out) {
    int32_t *end = out->items + out->count;
    for (; next < last && __builtin_expect(holds_key(next->slot, next->key), true); next++) {
        const word_slot *slot = next->slot;
        size_t count = slot->count;
        if (__builtin_expect(count <= INLINE_IDS, true)) {
            memcpy(end, (const char *)slot + sizeof(word_key), sizeof *slot - sizeof(word_key));
        } else {
            if (count > MOST_COPIED) break;
            for (size_t i = 0; i < count; i += SPILL_STEP)
                memcpy(end + i, spill + slot->ids[0] + i, SPILL_STEP * sizeof *end);
        }
        end += count;
    }
    out->count = (size_t)(end - out->items);
    return next;
}

static inline span word_at(word_list list, size_t index) {
    return (span){list.text + list.begins[index], list.ends[index] - list.begins[index]};
}

/* Puts some of the list's new words into the table, and gives how far it looked for them. */
static lq_status learn_words(word_cache *cache, word_list list, const probe *probes, size_t *at,
                             lq_error *error) {
    const model *words = cache->words;
    new_word found[MOST_NEW_WORDS];
    const probe *theirs[MOST_NEW_WORDS];
    size_t count = 0, i = *at;
    for (; i < list.count && count < MOST_NEW_WORDS; i++) {
        if (__builtin_expect(holds_key(probes[i].slot, probes[i].key), true)) continue;
        span word = word_at(list, i);
        if (word.size > SHORT_WORD ||
            word_table_find(words->known, probes[i].key, word, &(size_t){0}))
            continue;
        bool is_repeated = false;
        for (size_t j = 0; j < count; j++) is_repeated |= theirs[j]->slot == probes[i].slot;
        if (is_repeated || !bpe_is_plain(words, word) || is_clause(word)) continue;
        int32_t whole = NO_TOKEN;
        TRY(find_unmerged(cache, word, &whole, error));
        if (whole != NO_TOKEN) continue;
        theirs[count] = &probes[i];
        found[count++].text = word;
    }
    *at = i;
    bpe_merge_new_words(words, found, count);
    for (size_t j = 0; j < count; j++)
        TRY(remember(cache, theirs[j]->key, found[j].text, found[j].ids, found[j].count, error));
    return LQ_OK;
}

/* Each round first asks for all its slots, so that their trips to memory overlap. */
static lq_status encode_list(word_cache *cache, word_list list, id_list *out, lq_error *error) {
    const word_table *known = cache->words->known;
    const word_slot *slots = known->slots;
    size_t shift = known->shift;
    probe probes[PROBED];
    for (size_t first = 0; first < list.count; first += PROBED) {
        const word_list round = {list.text, list.begins + first, list.ends + first,
                                 min_size(list.count - first, PROBED), list.are_pieces};
        const size_t count = round.count;
        for (size_t i = 0; i < count; i++) {
            span word = word_at(round, i);
            word_key key = short_key(word.data, word.size);
            probes[i] = (probe){key, &slots[home_slot(key, shift)]};
            if (__builtin_expect(word.size > SHORT_WORD && word.size <= LONGEST_WORD, false))
                __builtin_prefetch(&slots[home_slot(key_of(word), shift)]);
            __builtin_prefetch(probes[i].slot);
        }
        size_t learnt = cache->words->kind == MODEL_BPE && !cache->unkept ? 0 : count;
        for (size_t i = 0; i < count;) {
            if (!array_reserve(out, out->count + (count - i) * MOST_COPIED))
                return fail_memory(error);
            i = (size_t)(copy_hits(probes + i, probes + count, known->spill, out) - probes);
            if (i == count) break;
            span word = word_at(round, i);
            if (i >= learnt && word.size <= SHORT_WORD &&
                !atomic_load_explicit(&probes[i].slot->high, memory_order_relaxed)) {
                learnt = i;
                TRY(learn_words(cache, round, probes, &learnt, error));
            } else {
                TRY(encode_word(cache, word, list.are_pieces, out, error));
                i++;
            }
        }
    }
    return LQ_OK;
}

/* Cuts all the clauses first, since a few pieces at a time would not keep memory busy. */
static lq_status encode_clauses(word_cache *cache, word_list list, id_list *out, lq_error *error) {
    uint32_t begins[3 * ROUND];
    uint32_t ends[3 * ROUND];
    word_list pieces = {.text = list.text, .begins = begins, .ends = ends};
    for (size_t i = 0; i < list.count; i++) {
        span word = word_at(list, i);
        uint32_t cuts[ROUND + 1];
        size_t count = 1;
        cuts[0] = 0;
        cuts[1] = (uint32_t)word.size;
        if (word.size <= ROUND && is_clause(word))
            count = junctions_cut(&cache->words->junctions, word, cuts, ROUND);
        for (size_t j = 0; j < count; j++) {
            begins[pieces.count] = list.begins[i] + cuts[j];
            ends[pieces.count++] = list.begins[i] + cuts[j + 1];
        }
        if (pieces.count < 2 * ROUND && i + 1 < list.count) continue;
        TRY(encode_list(cache, pieces, out, error));
        pieces.count = 0;
    }
    return LQ_OK;
}

lq_status word_cache_encode(word_cache *cache, const char *text, const word_batch *batch,
                            id_list *out, lq_error *error) {
    word_list list = {
        .text = text, .begins = batch->begins, .ends = batch->ends, .count = batch->count};
    size_t size = list.count ? list.ends[list.count - 1] - list.begins[0] : 0;
    bool has_long_words = size > USUAL_WORD * list.count;
    if (has_long_words && cache->words->junctions.shapes && !cache->words->ignore_merges)
        return encode_clauses(cache, list, out, error);
    return encode_list(cache, list, out, error);
}

lq_status word_cache_bypass(word_cache *cache, span word, lq_error *error) {
    model_scratch *scratch = &cache->scratch;
    int32_t id = NO_TOKEN;
    TRY(find_unmerged(cache, word, &id, error));
    if (id == NO_TOKEN) {
        TRY(model_encode(cache->words, word, scratch, error));
        return check_spelling(cache, error);
    }
    if (!array_reserve(&scratch->ids, 1) || !array_reserve(&scratch->ends, 1))
        return fail_memory(error);
    scratch->count = 0;
    emit_token(scratch, id, word.size);
    return LQ_OK;
}

void word_cache_free(word_cache *cache) {
    model_scratch_free(&cache->scratch);
    word_table_release(cache->words->known, &cache->shared_claim);
    word_table_close(cache->own);
}
