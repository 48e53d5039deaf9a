/* Attention in 16-bit integers, which x86 multiplies twice as fast as floats, and sums exactly.
 *
 * A key or query is scaled to a fixed length, so no dot product can overflow, and a large channel
 * costs the others little. A value is scaled by a power of two. That goes into its weight before
 * the weights are rounded, so a key with much weight and a small value, as the first often is,
 * leaves the bits to the others. A NaN or an infinity makes a scale NaN, and so shows in the
 * result. */
#pragma once

#include "kernels/generic/rows.h"
#include "kernels/generic/tiling.h"

/* A page's sum of weights times values stays below 2^31. */
#define KEY_LENGTH 32700.0F
#define TOP_WEIGHT 32700.0F
#define TOP_VALUE 1023.0F
#define LOG2_OF_TOPS 24.995593F
#define LEAST_SIZE 0x1p-60F

enum { PAIRED = 2 * LANES };

INLINE void finish_short_tile(tile_shape shape, const tile *t,
                              words sums[TILE_ROWS][PANEL_VECTORS]) {
    UNROLL for (size_t v = 0; v < shape.vectors; v++) {
        if (t->resume) {
            UNROLL for (size_t r = 0; r < shape.rows; r++) {
                float *output = tile_output(t, r, v);
                vec_store(output, vec_add(vec_from_integers(sums[r][v]), vec_load(output)));
            }
            continue;
        }
        vec scales = t->scales ? vec_load(t->scales + (t->vector + v) * LANES) : vec_splat(1);
        UNROLL for (size_t r = 0; r < shape.rows; r++)
            vec_store(tile_output(t, r, v), vec_multiply(vec_from_integers(sums[r][v]), scales));
    }
}

INLINE void multiply_short_tile(tile_shape shape, tile t) {
    words sums[TILE_ROWS][PANEL_VECTORS];
    UNROLL for (size_t r = 0; r < shape.rows; r++) {
        UNROLL for (size_t v = 0; v < shape.vectors; v++) sums[r][v] = words_splat(0);
    }
    input_rows rows = tile_inputs(shape, &t);
    const char *const end = t.input + t.depth * sizeof(int16_t);
    do {
        prefetch_rounds(shape, 1, &t);
        words pairs[PANEL_VECTORS];
        UNROLL for (size_t v = 0; v < shape.vectors; v++) {
            pairs[v] = words_load(t.panel + (t.vector + v) * sizeof(words));
        }
        UNROLL for (size_t r = 0; r < shape.rows; r++) {
            words inputs = splat_word(input_row(&rows, r));
            UNROLL for (size_t v = 0; v < shape.vectors; v++) sums[r][v] =
                words_dot_shorts(sums[r][v], pairs[v], inputs);
        }
        advance_inputs(shape, &rows, sizeof(uint32_t));
        t.panel += 2 * t.panel_stride;
    } while (rows.upper < end);
    // In AVX2 the loop takes every register. If the sums outlived it, GCC would spill them all.
    words done[TILE_ROWS][PANEL_VECTORS];
    UNROLL for (size_t r = 0; r < shape.rows; r++) {
        UNROLL for (size_t v = 0; v < shape.vectors; v++) {
            done[r][v] = sums[r][v];
            if (FEW_REGISTERS) __asm__ volatile("" : "+m"(done[r][v]));
        }
    }
    finish_short_tile(shape, &t, done);
}

/* Each has had ROUNDER added. */
INLINE words pair_shorts(vec low, vec high) {
    return words_or(words_and(vec_bits(low), words_splat(0xFFFF)),
                    words_shift_left(vec_bits(high), 16));
}

KERNEL float round_key(const float *row, size_t count, uint32_t *pairs, size_t stride) {
    float length = sqrtf(dot(row, row, count));
    if (length < LEAST_SIZE) length = LEAST_SIZE;
    const vec factor = vec_splat(KEY_LENGTH / length), rounder = vec_splat(ROUNDER);
    for (size_t i = 0; i < count; i += PAIRED, pairs += LANES * stride) {
        size_t left = count - i;
        vec high = left > LANES ? vec_load_some(row + i + LANES, left - LANES, 0) : vec_splat(0);
        uint32_t lanes[LANES];
        words_store(stride == 1 ? pairs : lanes,
                    pair_shorts(vec_fma(vec_load_some(row + i, left, 0), factor, rounder),
                                vec_fma(high, factor, rounder)));
        if (stride == 1) continue;
        UNROLL for (size_t k = 0; k < LANES; k++) pairs[k * stride] = lanes[k];
    }
    return isfinite(length) ? length * (1 / KEY_LENGTH) : NAN;
}

/* Its scales are the power of two that it was divided by, as an exponent and as an inverse. */
KERNEL void round_value(const float *row, size_t count, uint16_t *shorts, float *scales) {
    vec peaks = vec_splat(LEAST_SIZE), zeros = vec_splat(0);
    FOR_EACH_VECTOR(i, count) {
        vec x = vec_load_some(row + i, count - i, 0);
        peaks = vec_max(vec_abs(x), peaks);
        zeros = vec_add(zeros, vec_multiply(x, vec_splat(0)));
    }
    uint32_t biased = (float_bits(vec_largest(peaks)) >> 23) + 1;
    float inverse = biased < 254 ? float_from_bits((254 - biased) << 23) : NAN;
    scales[0] = (float)biased - 127;
    scales[PANEL] = inverse + vec_sum(zeros);
    FOR_EACH_VECTOR(i, count) {
        vec x = vec_load_some(row + i, count - i, 0);
        words_store_low_halves(shorts + 2 * i, vec_bits(vec_fma(x, vec_splat(inverse * TOP_VALUE),
                                                                vec_splat(ROUNDER))));
    }
}

/* TOP_WEIGHT · 2^x to 1e-4, for x up to 0. */
INLINE vec vec_weight(vec x) {
    static const float series[] = {TOP_WEIGHT * 0.05517167F, TOP_WEIGHT * 0.24261112F,
                                   TOP_WEIGHT * 0.69326099F, TOP_WEIGHT * 0.99992807F};
    const vec rounder = vec_splat(ROUNDER + 127);
    x = vec_max(vec_splat(-120), x);
    vec biased = vec_add(x, rounder);
    vec rest = vec_subtract(x, vec_subtract(biased, rounder));
    return vec_multiply(vec_polynomial(rest, series, COUNT_OF(series)),
                        vec_from_bits(words_shift_left(vec_bits(biased), 23)));
}

/* `x` for the keys from `first` on that are seen, and `other` for the rest. */
INLINE vec if_seen(const weighing *work, size_t first, vec x, float other) {
    static const float numbers[LANES] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    vec keys = vec_add(vec_load(numbers), vec_splat((float)(int)first));
    x = vec_if_less(keys, vec_splat((float)(int)work->end), x, vec_splat(other));
    return vec_if_less(keys, vec_splat((float)(int)work->begin), vec_splat(other), x);
}

INLINE bool is_edge(const weighing *work, size_t first) {
    return __builtin_expect(first < work->begin || first + PAIRED > work->end, false);
}

KERNEL weight_sum weigh(const weighing *given) {
    const weighing work = *given;
    const size_t start = work.begin / PAIRED * PAIRED;
    const vec factor = vec_splat(work.factor * 1.44269504F), rounder = vec_splat(ROUNDER);
    vec peaks[2] = {vec_splat(-INFINITY), vec_splat(-INFINITY)};
    for (size_t first = start; first < work.end; first += PAIRED) {
        const float *exponents = work.value_scales[first / PANEL] + first % PANEL;
        UNROLL for (size_t half = 0; half < 2; half++) {
            float *scores = work.row + first + half * LANES;
            vec x = vec_fma(vec_load(scores), factor, vec_load(exponents + half * LANES));
            if (is_edge(&work, first)) x = if_seen(&work, first + half * LANES, x, -INFINITY);
            vec_store(scores, x);
            peaks[half] = vec_max(x, peaks[half]);
        }
    }
    const float peak = vec_largest(vec_max(peaks[0], peaks[1]));
    vec totals[2] = {vec_splat(0), vec_splat(0)};
    size_t first = start;
    for (; first < work.end; first += PAIRED) {
        const float *inverses = work.value_scales[first / PANEL] + PANEL + first % PANEL;
        vec weights[2];
        UNROLL for (size_t half = 0; half < 2; half++) {
            vec inverse = vec_load(inverses + half * LANES);
            if (is_edge(&work, first)) inverse = if_seen(&work, first + half * LANES, inverse, 0);
            vec x = vec_subtract(vec_load(work.row + first + half * LANES), vec_splat(peak));
            weights[half] = vec_weight(x);
            totals[half] = vec_fma(weights[half], inverse, totals[half]);
        }
        words_store(work.row + first / 2,
                    pair_shorts(vec_add(weights[0], rounder), vec_add(weights[1], rounder)));
    }
    for (; first < work.size; first += PAIRED) words_store(work.row + first / 2, words_splat(0));
    for (first = 0; first < start; first += PAIRED)
        words_store(work.row + first / 2, words_splat(0));
    return (weight_sum){.level = (peak - LOG2_OF_TOPS) * 0.693147181F,
                        .total = vec_sum(vec_add(totals[0], totals[1])) * TOP_VALUE};
}
