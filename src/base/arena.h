/* Many allocations that are freed together. A zeroed arena is empty. Not thread-safe.
 * Every function gives NULL if memory runs out. */
#pragma once

#include "base/error.h"
#include "base/span.h"

typedef struct arena {
    struct arena_block *blocks;
    size_t used; /* of the newest block */
} arena;

/* Zeroed, and aligned for any scalar type. The multiplication is checked. */
void *arena_alloc(arena *memory, size_t count, size_t size);
#define arena_new(memory, type, count) ((type *)arena_alloc(memory, count, sizeof(type)))

void *arena_copy(arena *memory, const void *items, size_t count, size_t size);
/* A copy of `text` followed by a NUL. */
char *arena_string(arena *memory, span text);
PRINTF_LIKE(2) char *arena_printf(arena *memory, const char *format, ...);

/* Forgets every allocation, and keeps the newest block for reuse. */
void arena_clear(arena *memory);
void arena_free(arena *memory);
