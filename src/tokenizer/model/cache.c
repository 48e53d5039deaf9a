#include "tokenizer/model/cache.h"

#include "base/size.h"

enum {
    SHORT_WORD = 15, /* its key is its own bytes and size */
    LONGEST_WORD = 255,
    INLINE_IDS = 3,
    FIRST_BITS = 8,
    MOST_BITS = 18,
    MOST_OVERFLOW = 1 << 20
};

/* Marks in a key's last byte, above a short word's size. */
#define KEY_PIECE ((uint64_t)0x10 << 56)
#define KEY_HASHED ((uint64_t)0x20 << 56)
#define KEY_OVERFLOWS ((uint64_t)0x40 << 56)
#define KEY_NONE ((uint64_t)0x80 << 56)

typedef struct word_key {
    uint64_t low;
    uint64_t high; // 0 in an empty slot
} word_key;

typedef struct cached_word {
    word_key key;
    int32_t ids[INLINE_IDS]; // or the first is the place of the ids, and then of a long word's text
    uint32_t count;
} cached_word;

#define BYTES_MASK(count) \
    ((count) <= 0 ? 0 : (count) >= 8 ? UINT64_MAX : ((uint64_t)1 << 8 * ((count)&7)) - 1)
#define KEY_SHAPE(size) \
    { BYTES_MASK(size), BYTES_MASK((size)-8), (uint64_t)(size) << 56 }
#define FOUR_SHAPES(size) \
    KEY_SHAPE(size), KEY_SHAPE((size) + 1), KEY_SHAPE((size) + 2), KEY_SHAPE((size) + 3)

/* A long word's key from here matches nothing. */
static inline word_key short_key(const char *word, size_t size) {
    static const uint64_t shapes[SHORT_WORD + 2][4] = {
        FOUR_SHAPES(0), FOUR_SHAPES(4), FOUR_SHAPES(8), FOUR_SHAPES(12), {0, 0, KEY_NONE}};
    const uint64_t *shape = shapes[min_size(size, SHORT_WORD + 1)];
    word_key key;
    memcpy(&key, word, sizeof key);
    return (word_key){key.low & shape[0], (key.high & shape[1]) | shape[2]};
}

static inline uint64_t hash_of(word_key key) {
    return (key.low + key.high * 0xD6E8FEB86659FD93U) * 0x9E3779B97F4A7C15U;
}

static size_t slot_count(const word_cache *cache) {
    return (SIZE_MAX >> cache->shift) + 1;
}

/* The key's slot, or the empty one where it belongs. */
static inline cached_word *find_slot(const word_cache *cache, word_key key) {
    for (size_t at = hash_of(key) >> cache->shift;; at = (at + 1) & (slot_count(cache) - 1)) {
        cached_word *slot = &cache->slots[at];
        uint64_t differs =
            (slot->key.low ^ key.low) | ((slot->key.high ^ key.high) & ~KEY_OVERFLOWS);
        if (!differs || !slot->key.high) return slot;
    }
}

static bool resize(word_cache *cache, size_t bits) {
    cached_word *old = cache->slots;
    size_t old_count = old ? slot_count(cache) : 0;
    cached_word *slots = aligned_alloc(64, sizeof *slots << bits);
    if (!slots) return false;
    cache->slots = memset(slots, 0, sizeof *slots << bits);
    cache->shift = 64 - bits;
    for (size_t i = 0; i < old_count; i++)
        if (old[i].key.high)
            *find_slot(cache, (word_key){old[i].key.low, old[i].key.high & ~KEY_OVERFLOWS}) =
                old[i];
    free(old);
    return true;
}

/* A full cache starts afresh: the common words are soon back. */
static bool make_room(word_cache *cache) {
    size_t bits = 64 - cache->shift;
    bool crowded = cache->count >= slot_count(cache) / 2;
    if (crowded && bits < MOST_BITS) return resize(cache, bits + 2);
    if (crowded || cache->overflow.count > MOST_OVERFLOW) {
        memset(cache->slots, 0, slot_count(cache) * sizeof *cache->slots);
        cache->count = cache->overflow.count = 0;
    }
    return true;
}

static bool remember(word_cache *cache, word_key key, span word, const int32_t *ids, size_t count) {
    if (!make_room(cache)) return false;
    cached_word entry = {key, {0}, (uint32_t)count};
    size_t text_size = key.high & KEY_HASHED ? word.size : 0;
    if (count > INLINE_IDS || text_size) {
        size_t place = cache->overflow.count;
        size_t end = place + count + divide_up(text_size, sizeof(int32_t));
        if (!array_reserve(&cache->overflow, end)) return false;
        memcpy(cache->overflow.items + place, ids, count * sizeof *ids);
        memcpy(cache->overflow.items + place + count, word.data, text_size);
        cache->overflow.count = end;
        entry.key.high |= KEY_OVERFLOWS;
        entry.ids[0] = (int32_t)place;
    } else {
        memcpy(entry.ids, ids, sizeof entry.ids);
    }
    *find_slot(cache, key) = entry;
    cache->count++;
    return true;
}

static inline bool append_ids(id_list *out, const int32_t *ids, size_t count) {
    if (!array_reserve(out, out->count + count + INLINE_IDS)) return false;
    for (size_t i = 0; i < count; i++) out->items[out->count++] = ids[i];
    return true;
}

static lq_status check_spelling(word_cache *cache, lq_error *error) {
    if (!cache->scratch.spelling.failed) return LQ_OK;
    buffer_free(&cache->scratch.spelling);
    return fail_memory(error);
}

static int32_t unmerged_id(word_cache *cache, span word) {
    if (!cache->words->ignore_merges || word.size > MAX_TOKEN_SIZE) return NO_TOKEN;
    return model_find(cache->words, word, &cache->scratch.spelling);
}

static lq_status encode_word(word_cache *cache, span word, bool is_piece, id_list *out,
                             lq_error *error);

static lq_status encode_new_word(word_cache *cache, span word, bool is_piece, id_list *out,
                                 lq_error *error) {
    int32_t id = is_piece ? NO_TOKEN : unmerged_id(cache, word);
    if (id != NO_TOKEN) return append_ids(out, &id, 1) ? LQ_OK : fail_memory(error);

    const junctions *joints = &cache->words->junctions;
    size_t end = is_piece || !joints->shapes ? word.size : junctions_next_break(joints, word, 0);
    if (end == word.size) {
        TRY(model_encode(cache->words, word, &cache->scratch, error));
        TRY(check_spelling(cache, error));
        return append_ids(out, cache->scratch.ids.items, cache->scratch.count) ? LQ_OK
                                                                               : fail_memory(error);
    }
    for (size_t begin = 0;; end = junctions_next_break(joints, word, begin)) {
        TRY(encode_word(cache, span_slice(word, begin, end), true, out, error));
        if (end == word.size) return check_spelling(cache, error);
        begin = end;
    }
}

/* A piece of a word is merged even where a whole word would be looked up. */
static lq_status encode_word(word_cache *cache, span word, bool is_piece, id_list *out,
                             lq_error *error) {
    if (word.size > LONGEST_WORD) return encode_new_word(cache, word, is_piece, out, error);
    word_key key = word.size <= SHORT_WORD ? short_key(word.data, word.size)
                                           : (word_key){span_hash(word), KEY_HASHED | word.size};
    if (is_piece && cache->words->ignore_merges) key.high |= KEY_PIECE;

    const cached_word *slot = find_slot(cache, key);
    const int32_t *ids =
        slot->key.high & KEY_OVERFLOWS ? cache->overflow.items + slot->ids[0] : slot->ids;
    if (slot->key.high &&
        (word.size <= SHORT_WORD || memcmp(ids + slot->count, word.data, word.size) == 0))
        return append_ids(out, ids, slot->count) ? LQ_OK : fail_memory(error);

    size_t start = out->count;
    TRY(encode_new_word(cache, word, is_piece, out, error));
    return remember(cache, key, word, out->items + start, out->count - start) ? LQ_OK
                                                                              : fail_memory(error);
}

/* Copies out words from `next` for as long as each is short and in its first slot. */
static size_t encode_hits(const word_cache *cache, const char *text, const word_batch *batch,
                          size_t next, id_list *out) {
    const cached_word *slots = cache->slots;
    size_t shift = cache->shift;
    size_t count = batch->count;
    int32_t *end = out->items + out->count;
    for (; next < count; next++) {
        word_key key =
            short_key(text + batch->begins[next], batch->ends[next] - batch->begins[next]);
        const cached_word *slot = &slots[hash_of(key) >> shift];
        if ((slot->key.low ^ key.low) | (slot->key.high ^ key.high)) break;
        size_t found = slot->count;
        memcpy(end, (const char *)slot + sizeof slot->key, sizeof *slot - sizeof slot->key);
        end += found;
    }
    out->count = (size_t)(end - out->items);
    return next;
}

lq_status word_cache_encode(word_cache *cache, const char *text, const word_batch *batch,
                            id_list *out, lq_error *error) {
    if (!cache->slots && !resize(cache, FIRST_BITS)) return fail_memory(error);
    for (size_t next = 0; next < batch->count; next++) {
        if (!array_reserve(out, out->count + (batch->count - next) * INLINE_IDS + 1))
            return fail_memory(error);
        next = encode_hits(cache, text, batch, next, out);
        if (next == batch->count) break;
        span word = {text + batch->begins[next], batch->ends[next] - batch->begins[next]};
        TRY(encode_word(cache, word, false, out, error));
    }
    return LQ_OK;
}

lq_status word_cache_bypass(word_cache *cache, span word, lq_error *error) {
    model_scratch *scratch = &cache->scratch;
    int32_t id = unmerged_id(cache, word);
    if (id == NO_TOKEN) {
        TRY(model_encode(cache->words, word, scratch, error));
    } else {
        if (!array_reserve(&scratch->ids, 1) || !array_reserve(&scratch->ends, 1))
            return fail_memory(error);
        scratch->count = 0;
        emit_token(scratch, id, word.size);
    }
    return check_spelling(cache, error);
}

void word_cache_free(word_cache *cache) {
    model_scratch_free(&cache->scratch);
    free(cache->slots);
    array_free(&cache->overflow);
}
