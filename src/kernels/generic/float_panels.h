/* The matmul over panels of floats, and their packing. */
#pragma once

#include "kernels/generic/compact.h"
#include "kernels/generic/convert.h"
#include "kernels/generic/math.h"
#include "kernels/generic/tiling.h"

/* One vector of columns at one k. A bf16 panel's come from `pairs`. */
INLINE vec load_weights(panel_format format, const tile *t, const words *pairs, int second,
                        size_t v) {
    if (panel_is_bf16(format)) return vec_from_bf16(pairs[v], second);
    const char *place =
        t->panel + second * t->panel_stride + (t->vector + v) * LANES * panel_bits(format) / 8;
    return format == PANEL_F16 ? vec_load_f16(place) : vec_load((const float *)place);
}

INLINE void load_pairs(tile_shape shape, const tile *t, compact_reader *compact, size_t k,
                       words *pairs) {
    if (shape.expanded) {
        UNROLL for (size_t v = 0; v < shape.vectors; v++) {
            pairs[v] = words_load(t->panel + (t->vector + v) * sizeof(words));
        }
    } else {
        read_compact(compact, k, t->vector, shape.vectors, pairs);
    }
}

/* Multiplies one value of k, or both values of a bf16 pair. */
INLINE void accumulate(tile_shape shape, const tile *t, const input_rows *rows,
                       compact_reader *compact, size_t k, int count,
                       vec sums[TILE_ROWS][PANEL_VECTORS]) {
    words pairs[PANEL_VECTORS] = {0};
    if (panel_is_bf16(shape.format)) load_pairs(shape, t, compact, k, pairs);
#ifdef HAS_BF16_DOT
    if (shape.format == PANEL_BF16_ROUNDED) {
        UNROLL for (size_t r = 0; r < shape.rows; r++) {
            words inputs = splat_word(input_row(rows, r));
            UNROLL for (size_t v = 0; v < shape.vectors; v++) {
                sums[r][v] = vec_dot_bf16(sums[r][v], pairs[v], inputs);
            }
        }
        return;
    }
#endif
    UNROLL for (int second = 0; second < count; second++) {
        vec weights[PANEL_VECTORS];
        UNROLL for (size_t v = 0; v < shape.vectors; v++) {
            weights[v] = load_weights(shape.format, t, pairs, second, v);
        }
        UNROLL for (size_t r = 0; r < shape.rows; r++) {
            vec input = vec_splat(((const float *)input_row(rows, r))[second]);
            UNROLL for (size_t v = 0; v < shape.vectors; v++) {
                sums[r][v] = vec_fma(input, weights[v], sums[r][v]);
            }
        }
    }
}

INLINE void multiply_float_tile(tile_shape shape, tile t) {
    vec sums[TILE_ROWS][PANEL_VECTORS];
    UNROLL for (size_t r = 0; r < shape.rows; r++) {
        UNROLL for (size_t v = 0; v < shape.vectors; v++) {
            sums[r][v] = t.resume ? vec_load(tile_output(&t, r, v)) : tile_start(&t, r);
        }
    }
    compact_reader compact = {.unit = t.panel};
    if (shape.format == PANEL_BF16_ROUNDED) t.depth = panel_depth(shape.format, t.depth);
    const size_t input_size = shape.format == PANEL_BF16_ROUNDED ? sizeof(uint16_t) : sizeof(float);
    input_rows rows = tile_inputs(shape, &t);
    size_t k = 0;
    for (; k + 2 <= t.depth; k += 2, t.panel += 2 * t.panel_stride) {
        prefetch_rounds(shape, 1, &t);
        accumulate(shape, &t, &rows, &compact, k, 2, sums);
        advance_inputs(shape, &rows, 2 * input_size);
    }
    if (shape.format != PANEL_BF16_ROUNDED && k < t.depth)
        accumulate(shape, &t, &rows, &compact, k, 1, sums);
    UNROLL for (size_t r = 0; r < shape.rows; r++) {
        UNROLL for (size_t v = 0; v < shape.vectors; v++)
            vec_store(tile_output(&t, r, v), sums[r][v]);
    }
}

KERNEL void pack_f32(float *columns, size_t depth, size_t vector, void *panel) {
    for (size_t k = 0; k < depth; k++)
        vec_store((float *)panel + k * PANEL + vector * LANES, vec_load(columns + k * LANES));
}

KERNEL void pack_f16(float *columns, size_t depth, size_t vector, void *panel) {
    for (size_t k = 0; k < depth; k++)
        vec_store_f16((uint16_t *)panel + k * PANEL + vector * LANES,
                      vec_load(columns + k * LANES));
}

KERNEL void pack_bf16(float *columns, size_t depth, size_t vector, void *panel) {
    for (size_t k = 0; k < depth; k += 2) {
        words even = vec_round_to_bf16(vec_load(columns + k * LANES));
        words odd = vec_round_to_bf16(vec_load(columns + (k + 1) * LANES));
        words_store((uint16_t *)panel + k * PANEL + vector * 2 * LANES,
                    words_or(even, words_shift_right(odd, 16)));
    }
}

KERNEL size_t float_input_bytes(size_t depth) {
    return depth * sizeof(float);
}

/* Products of two bf16 values are exact, so rounded floats in the same order give the bits of an
 * instruction for bf16, except that it flushes subnormal numbers. */
KERNEL void round_to_bf16(const preparation *work) {
    const preparation job = *work;
    FOR_EACH_VECTOR(i, job.depth) {
        vec rounded =
            vec_from_bits(vec_round_to_bf16(vec_load_some(job.row + i, job.depth - i, 0)));
        vec_store_some((float *)job.prepared + i, job.depth - i, rounded);
    }
}
