#include "base/arena.h"

#include "base/huge.h"
#include "base/size.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { FIRST_BLOCK = 1 << 10, LARGEST_BLOCK = 4 * HUGE_PAGE };

typedef struct arena_block {
    struct arena_block *older;
    size_t size;
    alignas(max_align_t) char bytes[];
} arena_block;

static void *take(arena *memory, size_t size, size_t alignment) {
    if (size > PTRDIFF_MAX / 2) return NULL;
    arena_block *block = memory->blocks;
    size_t at = (memory->used + alignment - 1) & ~(alignment - 1);
    if (!block || at + size > block->size) {
        size_t next = block ? min_size(2 * block->size, LARGEST_BLOCK) : FIRST_BLOCK;
        next = max_size(next, size);
        block = malloc(sizeof *block + next);
        if (!block) return NULL;
        huge_advise(block->bytes, next);
        block->older = memory->blocks;
        block->size = next;
        memory->blocks = block;
        at = 0;
    }
    memory->used = at + size;
    return block->bytes + at;
}

void *arena_alloc(arena *memory, size_t count, size_t size) {
    size_t bytes = checked_multiply(count, size);
    void *items = take(memory, bytes, alignof(max_align_t));
    return items ? memset(items, 0, bytes) : NULL;
}

void *arena_copy(arena *memory, const void *items, size_t count, size_t size) {
    size_t bytes = checked_multiply(count, size);
    void *copy = take(memory, bytes, alignof(max_align_t));
    return copy && bytes ? memcpy(copy, items, bytes) : copy;
}

char *arena_string(arena *memory, span text) {
    char *copy = take(memory, checked_add(text.size, 1), 1);
    if (!copy) return NULL;
    if (text.size) memcpy(copy, text.data, text.size);
    copy[text.size] = '\0';
    return copy;
}

char *arena_printf(arena *memory, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = size < 0 ? NULL : take(memory, (size_t)size + 1, 1);
    if (!text) return NULL;
    va_start(arguments, format);
    vsnprintf(text, (size_t)size + 1, format, arguments);
    va_end(arguments);
    return text;
}

static void free_blocks(arena_block *block) {
    while (block) {
        arena_block *older = block->older;
        free(block);
        block = older;
    }
}

void arena_clear(arena *memory) {
    if (!memory->blocks) return;
    free_blocks(memory->blocks->older);
    memory->blocks->older = NULL;
    memory->used = 0;
}

void arena_free(arena *memory) {
    free_blocks(memory->blocks);
    *memory = (arena){0};
}
