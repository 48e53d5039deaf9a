/* Loops that do nothing but multiply and add, or read, to find the machine's limits. */
#pragma once

#include "kernels/generic/integer_panels.h"

INLINE void keep_alive(vec result) {
    volatile float sink = vec_sum(result);
    (void)sink;
}

/* Lanes that the compiler knew to be equal would be computed only once. */
INLINE vec unknown_lanes(void) {
    volatile float unknown = 0.5F;
    float lanes[LANES];
    for (size_t i = 0; i < LANES; i++) lanes[i] = unknown;
    return vec_load(lanes);
}

KERNEL double spin_multiply_adds(size_t rounds) {
    vec half = unknown_lanes();
    vec sums[TILE_SUMS];
    UNROLL for (size_t i = 0; i < TILE_SUMS; i++) sums[i] = unknown_lanes();
    for (size_t round = 0; round < rounds; round++) {
        UNROLL for (size_t i = 0; i < TILE_SUMS; i++) sums[i] = vec_fma(half, half, sums[i]);
    }
    UNROLL for (size_t i = 0; i < TILE_SUMS; i++) half = vec_add(half, sums[i]);
    keep_alive(half);
    return 2.0 * LANES * TILE_SUMS * (double)rounds;
}

KERNEL double spin_dot_products(size_t rounds) {
    words sums[TILE_SUMS];
    UNROLL for (size_t i = 0; i < TILE_SUMS; i++) sums[i] = vec_bits(unknown_lanes());
    words total = vec_bits(unknown_lanes());
    const words weights[UNIT_QUADS] = {total, total, total, total};
    char inputs[TILE_SUMS][UNIT_DEPTH] = {0};
    for (size_t round = 0; round < rounds; round++) {
        // Where a product takes several instructions, constant inputs would let them be hoisted.
        if (QUADS_AT_ONCE > 1 || !BIASED_DOT) __asm__ volatile("" : "+m"(inputs));
        UNROLL for (size_t i = 0; i < TILE_SUMS; i++) {
            sums[i] = dot_row(PANEL_INT8, sums[i], weights, inputs[i]);
        }
    }
    UNROLL for (size_t i = 0; i < TILE_SUMS; i++) total = words_add(total, sums[i]);
    keep_alive(vec_from_integers(total));
    return 8.0 * QUADS_AT_ONCE * LANES * TILE_SUMS * (double)rounds;
}

KERNEL void read_memory(const void *memory, size_t bytes) {
    vec even = vec_splat(0);
    vec odd = even;
    for (size_t at = 0; at + 2 * sizeof(vec) <= bytes; at += 2 * sizeof(vec)) {
        const char *lines = (const char *)memory + at;
        __builtin_prefetch(lines + STREAM_AHEAD);
        __builtin_prefetch(lines + STREAM_AHEAD + CACHE_LINE);
        even = vec_max(even, vec_load((const float *)lines));
        odd = vec_max(odd, vec_load((const float *)lines + LANES));
    }
    keep_alive(vec_max(even, odd));
}
