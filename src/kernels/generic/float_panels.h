/* The matmul over panels of floats, and their packing. */
#pragma once

#include "kernels/generic/convert.h"
#include "kernels/generic/math.h"
#include "kernels/generic/tiling.h"

/* The weights of one vector of columns, for the first or second k of a pair. */
INLINE vec load_weights(panel_format format, const char *pair, size_t stride, int second,
                        size_t vector) {
    if (format == PANEL_F16)
        return vec_load_f16(pair + second * stride + vector * LANES * sizeof(uint16_t));
    pair += vector * sizeof(vec);
    if (format == PANEL_F32) return vec_load((const float *)(pair + second * stride));
    return vec_load_bf16(pair, second);
}

INLINE void accumulate(tile_shape shape, const tile *t, size_t k, int second,
                       vec sums[TILE_ROWS][PANEL_VECTORS]) {
    vec weights[PANEL_VECTORS];
    UNROLL for (size_t v = 0; v < shape.vectors; v++) weights[v] =
        load_weights(shape.format, t->panel, t->panel_stride, second, v);
    UNROLL for (size_t r = 0; r < shape.rows; r++) {
        vec input = vec_splat(((const float *)(t->input + r * t->input_stride))[k + second]);
        UNROLL for (size_t v = 0; v < shape.vectors; v++) sums[r][v] =
            vec_fma(input, weights[v], sums[r][v]);
    }
}

INLINE void accumulate_pair(tile_shape shape, const tile *t, size_t k,
                            vec sums[TILE_ROWS][PANEL_VECTORS]) {
#ifdef HAS_BF16_DOT
    if (shape.format == PANEL_BF16_ROUNDED) {
        words weights[PANEL_VECTORS];
        UNROLL for (size_t v = 0; v < shape.vectors; v++) weights[v] =
            words_load(t->panel + v * sizeof(words));
        UNROLL for (size_t r = 0; r < shape.rows; r++) {
            words inputs = splat_word(t->input + r * t->input_stride + k * sizeof(uint16_t));
            UNROLL for (size_t v = 0; v < shape.vectors; v++) sums[r][v] =
                vec_dot_bf16(sums[r][v], weights[v], inputs);
        }
        return;
    }
#endif
    accumulate(shape, t, k, 0, sums);
    accumulate(shape, t, k, 1, sums);
}

INLINE void multiply_float_tile(tile_shape shape, tile t) {
    vec sums[TILE_ROWS][PANEL_VECTORS];
    UNROLL for (size_t r = 0; r < shape.rows; r++) {
        UNROLL for (size_t v = 0; v < shape.vectors; v++) sums[r][v] =
            t.resume ? vec_load(tile_output(&t, r, v)) : vec_splat(0);
    }
    t.panel += t.vector * LANES * (shape.format == PANEL_F16 ? sizeof(uint16_t) : sizeof(float));
    if (shape.format == PANEL_BF16_ROUNDED) t.depth = panel_depth(shape.format, t.depth);
    size_t k = 0;
    for (; k + 2 <= t.depth; k += 2, t.panel += 2 * t.panel_stride) {
        prefetch_round(shape, &t);
        accumulate_pair(shape, &t, k, sums);
    }
    if (k < t.depth) accumulate(shape, &t, k, 0, sums);
    UNROLL for (size_t r = 0; r < shape.rows; r++) {
        UNROLL for (size_t v = 0; v < shape.vectors; v++)
            vec_store(tile_output(&t, r, v), sums[r][v]);
    }
}

INLINE void expand_floats(panel_format format, const char *panel, size_t depth, float *expanded) {
    const size_t stride = PANEL * sizeof(uint16_t);
    for (size_t k = 0; k < depth; k++) {
        UNROLL for (size_t v = 0; v < PANEL_VECTORS; v++) {
            const char *pair = panel + (k & ~(size_t)1) * stride;
            vec weights = k % 2 ? load_weights(format, pair, stride, 1, v)
                                : load_weights(format, pair, stride, 0, v);
            vec_store(expanded + k * PANEL + v * LANES, weights);
        }
    }
}

static void pack_f32(float *columns, size_t depth, size_t vector, void *panel) {
    for (size_t k = 0; k < depth; k++)
        vec_store((float *)panel + k * PANEL + vector * LANES, vec_load(columns + k * LANES));
}

static void pack_f16(float *columns, size_t depth, size_t vector, void *panel) {
    for (size_t k = 0; k < depth; k++)
        vec_store_f16((uint16_t *)panel + k * PANEL + vector * LANES,
                      vec_load(columns + k * LANES));
}

static void pack_bf16(float *columns, size_t depth, size_t vector, void *panel) {
    for (size_t k = 0; k < depth; k += 2) {
        words even = vec_round_to_bf16(vec_load(columns + k * LANES));
        words odd = vec_round_to_bf16(vec_load(columns + (k + 1) * LANES));
        words_store((uint16_t *)panel + k * PANEL + vector * 2 * LANES,
                    words_or(even, words_shift_right(odd, 16)));
    }
}

static size_t float_input_bytes(size_t depth) {
    return depth * sizeof(float);
}

/* Products of two bf16 values are exact, so rounded floats in the same order give the bits of an
 * instruction for bf16, except that it flushes subnormal numbers. */
static void round_to_bf16(const float *row, size_t depth, void *prepared) {
    FOR_EACH_VECTOR(i, depth) {
        vec rounded = vec_from_bits(vec_round_to_bf16(vec_load_some(row + i, depth - i, 0)));
        vec_store_some((float *)prepared + i, depth - i, rounded);
    }
}
