#include "tokenizer/model/word_table.h"

#include "base/huge.h"

#include <stdlib.h>

enum { SLOTS_AT_ONCE = 32, SPILL_AT_ONCE = 256, SPILL_PER_SLOT = 4, LONGEST_PROBE = 64 };

/* Marks in a key's last byte, above a short word's size. */
#define KEY_HASHED ((uint64_t)0x20 << 56)
#define KEY_BUSY ((uint64_t)0x40 << 56)
#define KEY_NONE ((uint64_t)0x80 << 56)

#define BYTES_MASK(count) \
    ((count) <= 0 ? 0 : (count) >= 8 ? UINT64_MAX : ((uint64_t)1 << 8 * ((count)&7)) - 1)
#define KEY_SHAPE(size) \
    { BYTES_MASK(size), BYTES_MASK((size)-8), (uint64_t)(size) << 56 }
#define FOUR_SHAPES(size) \
    KEY_SHAPE(size), KEY_SHAPE((size) + 1), KEY_SHAPE((size) + 2), KEY_SHAPE((size) + 3)

const uint64_t key_shapes[SHORT_WORD + 2][4] = {
    FOUR_SHAPES(0), FOUR_SHAPES(4), FOUR_SHAPES(8), FOUR_SHAPES(12), {0, 0, KEY_NONE}};

static size_t slot_count(const word_table *table) {
    return (SIZE_MAX >> table->shift) + 1;
}

word_table *word_table_open(size_t bits) {
    word_table *table = huge_zeroed(sizeof *table);
    if (!table) return NULL;
    table->shift = 64 - bits;
    table->most = slot_count(table) / 8 * 5;
    table->spill_size = slot_count(table) * SPILL_PER_SLOT;
    table->slots = huge_zeroed(slot_count(table) * sizeof *table->slots);
    table->spill = huge_alloc(table->spill_size * sizeof *table->spill);
    if (!table->slots || !table->spill) {
        word_table_close(table);
        return NULL;
    }
    table->spill[0] = 0; // so that no text waits for its first page
    return table;
}

void word_table_close(word_table *table) {
    if (!table) return;
    free(table->slots);
    free(table->spill);
    free(table);
}

void word_table_clear(word_table *table, table_claim *claim) {
    memset(table->slots, 0, slot_count(table) * sizeof *table->slots);
    table->promised = table->spill_promised = 0;
    *claim = (table_claim){0};
}

word_key key_of(span word) {
    if (word.size <= SHORT_WORD) return short_key(word.data, word.size);
    uint64_t hash = 0;
    for (size_t at = 0; at < word.size; at += 16) {
        uint64_t halves[2];
        memcpy(halves, word.data + min_size(at, word.size - 16), sizeof halves);
        __uint128_t product = (__uint128_t)(halves[0] ^ hash ^ 0xD6E8FEB86659FD93U) *
                              (halves[1] ^ 0x9E3779B97F4A7C15U);
        hash = (uint64_t)product ^ (uint64_t)(product >> 64);
    }
    return (word_key){hash, KEY_HASHED | word.size};
}

const int32_t *word_table_find(const word_table *table, word_key key, span word, size_t *count) {
    size_t home = home_slot(key, table->shift);
    for (size_t at = home; at < home + LONGEST_PROBE; at++) {
        const word_slot *slot = &table->slots[at & (slot_count(table) - 1)];
        uint64_t high = atomic_load_explicit(&slot->high, memory_order_acquire);
        if (!high) break;
        if ((high ^ key.high) | (atomic_load_explicit(&slot->low, memory_order_relaxed) ^ key.low))
            continue;
        *count = slot->count;
        if (word.size <= SHORT_WORD && *count <= INLINE_IDS) return slot->ids;
        const int32_t *ids = table->spill + slot->ids[0];
        if (word.size <= SHORT_WORD || memcmp(ids + *count, word.data, word.size) == 0) return ids;
    }
    return NULL;
}

/* The start of what was claimed, or NOT_FOUND. */
static size_t promise(atomic_size_t *promised, size_t amount, size_t limit) {
    size_t start = atomic_load_explicit(promised, memory_order_relaxed);
    while (start + amount <= limit)
        if (atomic_compare_exchange_weak(promised, &start, start + amount)) return start;
    return NOT_FOUND;
}

static bool claim_room(word_table *table, table_claim *claim, size_t spilt) {
    if (claim->slots == 0) {
        if (promise(&table->promised, SLOTS_AT_ONCE, table->most) == NOT_FOUND) return false;
        claim->slots = SLOTS_AT_ONCE;
    }
    if (claim->spill_at + spilt <= claim->spill_end) return true;
    size_t amount = max_size(spilt, SPILL_AT_ONCE);
    size_t start = promise(&table->spill_promised, amount, table->spill_size);
    if (start == NOT_FOUND) return false;
    claim->spill_at = start;
    claim->spill_end = start + amount;
    return true;
}

bool word_table_add(word_table *table, table_claim *claim, word_key key, span word,
                    const int32_t *ids, size_t count) {
    size_t text_size = word.size > SHORT_WORD ? word.size : 0;
    size_t spilt = count > INLINE_IDS || text_size ? count + divide_up(text_size, sizeof *ids) : 0;
    spilt = round_up(spilt, SPILL_STEP);
    if (!claim_room(table, claim, spilt)) return false;
    size_t home = home_slot(key, table->shift);
    for (size_t at = home; at < home + LONGEST_PROBE; at++) {
        word_slot *slot = &table->slots[at & (slot_count(table) - 1)];
        uint64_t empty = 0;
        if (atomic_load_explicit(&slot->high, memory_order_relaxed) ||
            !atomic_compare_exchange_strong(&slot->high, &empty, KEY_BUSY))
            continue;
        int32_t *place = spilt ? table->spill + claim->spill_at : slot->ids;
        slot->ids[0] = (int32_t)claim->spill_at;
        for (size_t i = 0; i < count; i++) place[i] = ids[i];
        if (text_size) memcpy(place + count, word.data, text_size);
        slot->count = (uint32_t)count;
        atomic_store_explicit(&slot->low, key.low, memory_order_relaxed);
        atomic_store_explicit(&slot->high, key.high, memory_order_release);
        claim->spill_at += spilt;
        claim->slots--;
        break;
    }
    return true;
}

void word_table_release(word_table *table, table_claim *claim) {
    if (claim->slots) table->promised -= claim->slots;
    size_t end = claim->spill_end;
    if (claim->spill_end)
        atomic_compare_exchange_strong(&table->spill_promised, &end, claim->spill_at);
    *claim = (table_claim){0};
}
