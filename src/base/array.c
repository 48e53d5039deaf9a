#include "base/array.h"

#include "base/size.h"

#include <string.h>

bool array_grow(void *items, size_t *capacity, size_t total, size_t item_size) {
    size_t grown = max_size(max_size(total, 8), checked_add(*capacity, *capacity / 2));
    size_t bytes = checked_multiply(grown, item_size);
    if (bytes > PTRDIFF_MAX) return false;
    void *memory = NULL;
    memcpy(&memory, items, sizeof memory);
    memory = realloc(memory, bytes);
    if (!memory) return false;
    memcpy(items, &memory, sizeof memory);
    *capacity = grown;
    return true;
}
