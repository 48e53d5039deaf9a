/* The two products of attention, over keys and values that lie in pages. */
#pragma once

#include "backends/cpu/page_memory.h"

/* One head's keys or values: in pages of the cache, or else in a buffer. */
typedef struct paged {
    const cached *state;
    page_list pages;
    size_t head;
    char *buffer; /* or NULL */
    size_t page_distance;
    size_t line_bytes;
} paged;

static inline paged in_cache(const page_memory *memory, const sequence *owner, const cached *state,
                             size_t head) {
    return (paged){.state = state,
                   .pages = pages_of(memory, owner, state),
                   .head = head,
                   .line_bytes = cached_line_bytes(state)};
}

static inline paged in_buffer(char *memory, const cached *state) {
    return (paged){.state = state,
                   .buffer = memory,
                   .page_distance = cached_head_bytes(state),
                   .line_bytes = cached_line_bytes(state)};
}

static inline char *page_at(const paged *held, size_t index) {
    if (held->buffer) return held->buffer + index * held->page_distance;
    return cached_head(held->state, page_address(held->pages, index), held->head);
}

static inline const float *scales_at(const paged *held, size_t index) {
    return (const float *)(page_at(held, index) + cached_scales_offset(held->state));
}

/* Starts to fetch the part of a page that holds its first tokens. */
void prefetch_page(const paged *held, size_t index, size_t tokens);

/* Rows of weights over the keys from `first_page` on, up to key number `end`. */
typedef struct score_block {
    float *weights;
    size_t stride;
    size_t rows;
    size_t first_page;
    size_t end;
} score_block;

/* Fills in the block's scores, from queries in the keys' format. Meanwhile it prefetches the first
 * values. */
void score_keys(const kernels *set, const score_block *block, operand queries, const paged *keys,
                const paged *values);
/* The weights are in the values' format. `sums` has rows with room for whole vectors. */
void sum_values(const kernels *set, const score_block *block, const paged *values, float *sums,
                size_t stride);
