/* Growable arrays of any type. A zeroed array is empty. The macros evaluate `array` repeatedly. */
#pragma once

#include <stdbool.h>
#include <stdlib.h>

#define ARRAY(type)      \
    struct {             \
        type *items;     \
        size_t count;    \
        size_t capacity; \
    }

/* Makes room for `total` items. False if memory ran out, with the array unchanged. */
#define array_reserve(array, total)  \
    ((total) <= (array)->capacity || \
     array_grow(&(array)->items, &(array)->capacity, (total), sizeof *(array)->items))

/* Appends one item. False if memory ran out. */
#define array_push(array, ...)                   \
    (array_reserve(array, (array)->count + 1) && \
     ((array)->items[(array)->count++] = (__VA_ARGS__), true))

#define array_free(array) \
    (free((array)->items), (array)->items = NULL, (void)((array)->count = (array)->capacity = 0))

/* The slow path of array_reserve. `items` is the address of the array's pointer. */
bool array_grow(void *items, size_t *capacity, size_t total, size_t item_size);
