/* Compiled things, shared by counting references, and a cache of those that were used last. Any
 * thread may make any call. */
#pragma once

#include "base/error.h"
#include "base/span.h"

#include <stdatomic.h>

enum { CACHE_ENTRIES = 128, CACHE_BYTES = 64 << 20 };

/* The first member of such a thing. */
typedef struct cached {
    atomic_size_t references;
    void (*destroy)(struct cached *self);
    size_t bytes;
} cached;

/* With one reference. */
void cached_init(cached *self, void (*destroy)(cached *self));
/* Both accept NULL. */
void cached_retain(const cached *self);
void cached_release(const cached *self);

typedef struct cache_entry {
    span key; /* owned */
    uint64_t hash;
    const cached *value;
} cache_entry;

/* A zeroed one is empty. Nobody waits for it: a call that finds it in use acts as if it were empty
 * and full. So it is safe across a fork too. */
typedef struct compile_cache {
    atomic_bool in_use;
    cache_entry entries[CACHE_ENTRIES]; /* the latest first */
    size_t count;
    size_t bytes;
} compile_cache;

/* A new reference to what has this key, or NULL. */
const cached *compile_cache_get(compile_cache *self, span key);
/* Keeps a reference and a copy of the key, if it can. */
void compile_cache_put(compile_cache *self, span key, const cached *value);
void compile_cache_free(compile_cache *self);
