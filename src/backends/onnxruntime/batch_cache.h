/* The key/value cache, which never leaves the device. Each run of a graph gives a batch cache: the
 * keys and values of its batch, row by row. It never changes, so sequences share one freely. When
 * the rows of the next batch lie in several of them or in another order, a small graph gathers
 * them. */
#pragma once

#include "backends/onnxruntime/program.h"

typedef struct cached_shape {
    size_t heads, head_size;
} cached_shape;

/* What each of a batch cache's tensors is: [rows, heads, slots, head size]. */
typedef struct cache_format {
    size_t tensors; /* a key and a value for each layer that has its own; 0 if there is no cache */
    element type;
    cached_shape *shapes; /* for each; they lie in the decoder's memory */
} cache_format;

typedef struct cached_row {
    uint64_t serial; /* rows with the same one hold the same tokens */
    size_t first_slot;
    size_t tokens;
} cached_row;

typedef struct batch_cache {
    struct cache_pool *owner;
    size_t references;
    size_t row_count, slots;
    cached_row *rows;
    ort_value *tensors[];
} batch_cache;

/* One session's batch caches of one side. Set the first two fields, and zero the rest. */
typedef struct cache_pool {
    const device *place;
    cache_format format;
    program gatherers[2]; /* from one batch_cache, and from two */
    uint64_t last_serial;
    size_t bytes, peak_bytes;
} cache_pool;

/* Where a sequence's tokens are. A zeroed one has none. */
typedef struct row_ref {
    batch_cache *from;
    size_t row;
} row_ref;

size_t cache_token_bytes(const cache_format *format);
layout batch_cache_layout(const cache_format *format, size_t index, size_t rows, size_t slots);

/* Release its batch caches first. */
void cache_pool_close(cache_pool *self);
/* A batch cache with one reference, empty rows and no tensors yet. NULL if memory ran out. */
batch_cache *batch_cache_create(cache_pool *owner, size_t rows, size_t slots);
void batch_cache_release(batch_cache *self);

/* Moves a row reference to a row of a batch cache, or with NULL empties it. */
void row_ref_set(row_ref *self, batch_cache *to, size_t row);
size_t row_ref_tokens(const row_ref *self);

typedef struct arrangement {
    row_ref *const *wanted; /* for the first rows */
    size_t count;
    size_t rows;
    size_t slots;     /* 0: as many as it takes */
    bool flush_right; /* each row's tokens end at the last slot, rather than begin at the first */
} arrangement;

/* Gives a reference to a batch cache that is so arranged, and moves the row references there. */
lq_status cache_pool_arrange(cache_pool *self, arrangement goal, batch_cache **arranged,
                             lq_error *error);
