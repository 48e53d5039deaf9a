/* How weights, rows and the cache lie on the card. The host (C) and the kernels (CUDA C++) share
 * this header, as they do the ones that hold each kernel's arguments. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __CUDACC__
#define HOST_AND_DEVICE static inline __host__ __device__
#else
#define HOST_AND_DEVICE static inline
#endif

enum {
    WARP = 32,
    GPU_PAGE_TOKENS = 64,
    ROW_ALIGNMENT = 16, /* in floats, of every row and of every bias or gain, with room to match */
    HEAD_ALIGNMENT = 8, /* in channels */
    LARGEST_KEY = 576,  /* of a head's channels, as latent attention has them */
    LARGEST_VALUE = 512,
    UNBOUNDED = 1 << 30,
};

typedef enum float_format { FORMAT_F32, FORMAT_F16, FORMAT_BF16 } float_format;

/* A checkpoint's matrix as it was uploaded, with the strides of graph/weight.h. */
typedef struct weight_view {
    const void *data;
    float_format format;
    int rows, columns, run;
    size_t row_stride, column_stride, run_stride;
} weight_view;

/* Rows of floats. What lies between a row's width and its stride may be anything. */
typedef struct float_rows {
    float *data; /* NULL for an operand that is absent */
    int stride;
} float_rows;

/* Where a row stands among the keys that it attends to. */
typedef struct row_place {
    int index; /* its own place among them; 0 in cross-attention */
    int keys;  /* how many there are, once this step's have been stored */
    int table; /* where its sequence's pages begin in a page table */
} row_place;

/* Keys or values. A page holds them as [head][GPU_PAGE_TOKENS][stride], in f32 or in f16. Channels
 * from `head_size` up to `stride` are 0. Tokens that were never stored may hold NaN, and a page
 * that no row of the step can see may be NULL. An encoder's lie in pages of scratch memory. */
typedef struct cached_heads {
    char *const *pages; /* the step's page table */
    size_t offset;      /* in bytes, within each page */
    int heads, head_size, stride;
} cached_heads;

/* Queries of one sequence that share a key head. A query's number is row · group + member, where
 * a key head has `group` query heads. */
typedef struct query_block {
    int first, count;
} query_block;

/* One attention node over one step. */
typedef struct attention_arguments {
    const void *queries; /* [row][head][keys.stride], in the cache's format */
    cached_heads keys, values;
    const row_place *places;
    const query_block *blocks;
    int rows, heads, block_count;
    int most_keys;     /* no row has more */
    int before, after; /* a query sees keys from index - before to index + after */
    float scale;
    float softcap;       /* or 0 */
    const float *sinks;  /* for each head, or NULL */
    const float *biases; /* [bucket][head], or NULL */
    const int *buckets;  /* for each distance from -reach to reach */
    int reach;
    float_rows output; /* [row][head · values.head_size] */
    void *scratch;
} attention_arguments;
