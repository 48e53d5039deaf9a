#include "base/map.h"

#include <stdlib.h>

typedef struct map_slot {
    span key;
    uint64_t hash;
    size_t value_plus_one; // 0 marks an empty slot, and reads back as NOT_FOUND
} map_slot;

static map_slot *find_slot(const map *table, span key, uint64_t hash) {
    for (size_t at = hash;; at++) {
        map_slot *slot = &table->slots[at & (table->capacity - 1)];
        if (!slot->value_plus_one || (slot->hash == hash && span_equal(slot->key, key)))
            return slot;
    }
}

size_t map_get(const map *table, span key) {
    return table->count ? find_slot(table, key, span_hash(key))->value_plus_one - 1 : NOT_FOUND;
}

bool map_reserve(map *table, size_t total) {
    if (total <= table->capacity / 4 * 3) return true;
    if (total > SIZE_MAX / 4 / sizeof(map_slot)) return false;
    map grown = {.capacity = 16, .count = table->count};
    while (grown.capacity / 4 * 3 < total) grown.capacity *= 2;
    grown.slots = calloc(grown.capacity, sizeof *grown.slots);
    if (!grown.slots) return false;
    for (size_t i = 0; i < table->capacity; i++) {
        const map_slot *slot = &table->slots[i];
        if (slot->value_plus_one) *find_slot(&grown, slot->key, slot->hash) = *slot;
    }
    free(table->slots);
    *table = grown;
    return true;
}

bool map_put(map *table, span key, size_t value) {
    if (!map_reserve(table, table->count + 1)) return false;
    uint64_t hash = span_hash(key);
    map_slot *slot = find_slot(table, key, hash);
    table->count += !slot->value_plus_one;
    *slot = (map_slot){key, hash, value + 1};
    return true;
}

void map_free(map *table) {
    free(table->slots);
    *table = (map){0};
}
