/* Words and their ids, in a table of fixed size. A slot is written once and never changes, so any
 * number of threads may read and add at once, with no lock. */
#pragma once

#include "base/size.h"
#include "base/span.h"

#include <stdalign.h>
#include <stdatomic.h>

enum {
    SHORT_WORD = 15,    /* up to here, a word's key is its own bytes and size */
    LONGEST_WORD = 255, /* a longer one is never kept */
    INLINE_IDS = 3,
    SPILL_STEP = 8 /* a word's room in `spill` is a multiple of this, all of which may be read */
};

typedef struct word_key {
    uint64_t low;
    uint64_t high; /* never 0 */
} word_key;

typedef struct word_slot {
    _Atomic uint64_t low;
    _Atomic uint64_t high; /* 0 while the slot is empty; written last */
    /* With more ids, or a long word, the first is their place in `spill`. The word follows them. */
    int32_t ids[INLINE_IDS];
    uint32_t count;
} word_slot;

typedef struct word_table {
    word_slot *slots;
    size_t shift; /* of a hash, to give a slot */
    int32_t *spill;
    size_t spill_size;
    size_t most;
    alignas(64) atomic_size_t promised; /* slots */
    atomic_size_t spill_promised;
} word_table;

/* Room that one thread has claimed, so that threads seldom meet at the counters. */
typedef struct table_claim {
    size_t slots;
    size_t spill_at;
    size_t spill_end;
} table_claim;

/* With 2 to the power `bits` slots. NULL if memory ran out. */
word_table *word_table_open(size_t bits);
void word_table_close(word_table *table);
/* No other thread may be using it. */
void word_table_clear(word_table *table, table_claim *claim);

/* Reads 16 bytes, however short the word. The key of a longer one matches nothing. */
static inline word_key short_key(const char *word, size_t size) {
    extern const uint64_t key_shapes[SHORT_WORD + 2][4];
    const uint64_t *shape = key_shapes[min_size(size, SHORT_WORD + 1)];
    word_key key;
    memcpy(&key, word, sizeof key);
    return (word_key){key.low & shape[0], (key.high & shape[1]) | shape[2]};
}

word_key key_of(span word);

static inline size_t home_slot(word_key key, size_t shift) {
    uint64_t mixed = key.low + key.high * 0xD6E8FEB86659FD93U;
    return (mixed * 0x9E3779B97F4A7C15U) >> shift;
}

/* The word's ids, or NULL. */
const int32_t *word_table_find(const word_table *table, word_key key, span word, size_t *count);
/* False if the table is full. */
bool word_table_add(word_table *table, table_claim *claim, word_key key, span word,
                    const int32_t *ids, size_t count);
/* Gives back the slots that were claimed and not used. */
void word_table_release(word_table *table, table_claim *claim);
