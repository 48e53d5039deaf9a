/* A hash map from bytes to a number. Keys are borrowed, and must outlive the map. A zeroed map is
 * empty. Any number of threads may read one that nobody changes. */
#pragma once

#include "base/span.h"

typedef struct map {
    struct map_slot *slots;
    size_t capacity;
    size_t count;
} map;

/* The key's value, or NOT_FOUND. */
size_t map_get(const map *table, span key);
/* Adds the key or replaces its value, which must not be NOT_FOUND. False if memory ran out. */
bool map_put(map *table, span key, size_t value);
/* Makes room for `total` keys. False if memory ran out. */
bool map_reserve(map *table, size_t total);
void map_free(map *table);
