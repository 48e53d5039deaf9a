#include "constraint/cache.h"

#include <stdlib.h>

void cached_init(cached *self, void (*destroy)(cached *self)) {
    atomic_init(&self->references, 1);
    self->destroy = destroy;
}

void cached_retain(const cached *self) {
    if (self) atomic_fetch_add(&((cached *)self)->references, 1);
}

void cached_release(const cached *self) {
    cached *owned = (cached *)self;
    if (owned && atomic_fetch_sub(&owned->references, 1) == 1) owned->destroy(owned);
}

static size_t find(const compile_cache *self, cache_entry wanted) {
    size_t place = 0;
    while (place < self->count && !(self->entries[place].hash == wanted.hash &&
                                    span_equal(self->entries[place].key, wanted.key)))
        place++;
    return place;
}

/* Moves the entries before `place` up by one. */
static void put_first(compile_cache *self, size_t place, cache_entry entry) {
    memmove(self->entries + 1, self->entries, place * sizeof entry);
    self->entries[0] = entry;
}

static void drop_oldest(compile_cache *self) {
    cache_entry oldest = self->entries[--self->count];
    self->bytes -= oldest.key.size + oldest.value->bytes;
    free((char *)oldest.key.data);
    cached_release(oldest.value);
}

const cached *compile_cache_get(compile_cache *self, span key) {
    cache_entry wanted = {.key = key, .hash = span_hash(key)};
    if (atomic_exchange(&self->in_use, true)) return NULL;
    size_t place = find(self, wanted);
    if (place < self->count) {
        wanted = self->entries[place];
        put_first(self, place, wanted);
        cached_retain(wanted.value);
    }
    atomic_store(&self->in_use, false);
    return wanted.value;
}

void compile_cache_put(compile_cache *self, span key, const cached *value) {
    size_t bytes = key.size + value->bytes;
    char *copy = bytes <= CACHE_BYTES ? malloc(key.size + 1) : NULL;
    if (!copy) return;
    cache_entry added = {.key = {memcpy(copy, key.data, key.size), key.size},
                         .hash = span_hash(key),
                         .value = value};
    if (!atomic_exchange(&self->in_use, true)) {
        if (find(self, added) == self->count) {
            while (self->count == CACHE_ENTRIES || self->bytes + bytes > CACHE_BYTES)
                drop_oldest(self);
            put_first(self, self->count++, added);
            self->bytes += bytes;
            cached_retain(value);
            copy = NULL;
        }
        atomic_store(&self->in_use, false);
    }
    free(copy);
}

void compile_cache_free(compile_cache *self) {
    while (self->count) drop_oldest(self);
}
