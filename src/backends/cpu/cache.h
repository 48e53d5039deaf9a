/* How keys and values lie in the CPU's pages. common/pages.h says which sequence has which. */
#pragma once

#include "backends/common/pages.h"
#include "kernels/kernels.h"

_Static_assert((int)PAGE_TOKENS == (int)PANEL, "a page of keys is one panel of a matmul");

/* Where one state lies in each page of its group, head after head. A head is lines of words, which
 * are floats or pairs of shorts. Shorts are followed by their scales: see kernels.h. */
typedef struct cached {
    state_place place;
    size_t heads;
    size_t head_size;
    bool transposed;     /* [channel][token], a panel of keys; otherwise [token][channel] */
    panel_format format; /* PANEL_F32 or PANEL_SHORTS */
} cached;

/* Immutable once made. */
typedef struct cache_layout {
    page_layout pages;
    panel_format format; /* of attention's keys and values */
    cached *states;      /* for each; a recurrent one has only its place, and is plain floats */
    size_t state_count;
} cache_layout;

/* `layout` starts zeroed, and needs cache_layout_free even after a failure. */
lq_status cache_layout_make(const graph *network, panel_format format, cache_layout *layout,
                            lq_error *error);
void cache_layout_free(cache_layout *layout);

/* Stores one head of a token's row, in that head's part of a page. Different tokens may be stored
 * at once. */
void cache_store(const kernels *set, const cached *state, char *head, size_t token,
                 const float *row);
/* Copies the first tokens of one state to another page. */
void cache_copy(const cached *state, char *from, char *to, size_t tokens);

static inline size_t cached_line_bytes(const cached *state) {
    return (state->transposed ? PANEL : round_up(state->head_size, LANES)) * sizeof(uint32_t);
}

/* How many lines the first tokens of a page lie in. */
static inline size_t cached_lines(const cached *state, size_t tokens) {
    size_t count = state->transposed ? state->head_size : tokens;
    return state->format == PANEL_SHORTS ? short_words(count) : count;
}

/* Where a head's scales begin. A key's lines are written in whole vectors. */
static inline size_t cached_scales_offset(const cached *state) {
    size_t lines = cached_lines(state, PANEL);
    return (state->format == PANEL_SHORTS ? round_up(lines, LANES) : lines) *
           cached_line_bytes(state);
}

static inline size_t cached_scales_bytes(const cached *state) {
    size_t lists = state->format != PANEL_SHORTS ? 0 : state->transposed ? 1 : 2;
    return lists * PANEL * sizeof(float);
}

static inline size_t cached_head_bytes(const cached *state) {
    return cached_scales_offset(state) + cached_scales_bytes(state);
}

static inline char *cached_head(const cached *state, char *page, size_t head) {
    return page + state->place.offset + head * cached_head_bytes(state);
}
