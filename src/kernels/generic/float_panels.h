/* The matmul over panels of floats, and their packing. */
#pragma once

#include "kernels/generic/compact.h"
#include "kernels/generic/convert.h"
#include "kernels/generic/math.h"
#include "kernels/generic/tiling.h"

INLINE vec add_product(tile_shape shape, vec input, vec weights, vec sums) {
#ifdef HAS_ACCUMULATE
    if (panel_is_bf16(shape.format)) return vec_accumulate(input, weights, sums);
#endif
    (void)shape;
    return vec_fma(input, weights, sums);
}

/* Adds one value of k, given the weights of `count` vectors from `first` on. */
INLINE void add_products(tile_shape shape, const input_rows *rows, size_t k, const vec *weights,
                         size_t first, size_t count, vec sums[TILE_ROWS][PANEL_VECTORS]) {
    UNROLL for (size_t r = 0; r < shape.rows; r++) {
        vec input = vec_splat(((const float *)input_row(rows, r))[k]);
        UNROLL for (size_t v = 0; v < count; v++) {
            sums[r][first + v] = add_product(shape, input, weights[v], sums[r][first + v]);
        }
    }
}

/* Where a unit of bf16 is read from. */
typedef struct unit_source {
    const char *unit;
    bool compact;
    size_t vector; /* the tile's first */
    words floor;
} unit_source;

/* Multiplies the first value of k in a unit of bf16, or both. */
INLINE void add_pairs(tile_shape shape, const input_rows *rows, unit_source from, int count,
                      vec sums[TILE_ROWS][PANEL_VECTORS]) {
    const size_t at_once = FEW_REGISTERS ? 1 : shape.vectors;
    UNROLL for (size_t first = 0; first < shape.vectors; first += at_once) {
        words pairs[PANEL_VECTORS];
        UNROLL for (size_t v = 0; v < at_once; v++) {
            size_t vector = from.vector + first + v;
            pairs[v] = from.compact ? restore_vector(from.unit, vector, from.floor)
                                    : words_load(from.unit + vector * sizeof(words));
        }
#ifdef HAS_BF16_DOT
        if (shape.format == PANEL_BF16_ROUNDED) {
            UNROLL for (size_t r = 0; r < shape.rows; r++) {
                words inputs = splat_word(input_row(rows, r));
                UNROLL for (size_t v = 0; v < at_once; v++) {
                    sums[r][first + v] = vec_dot_bf16(sums[r][first + v], pairs[v], inputs);
                }
            }
            continue;
        }
#endif
        UNROLL for (int second = 0; second < 2; second++) {
            if (second == count) break;
            vec weights[PANEL_VECTORS];
            UNROLL for (size_t v = 0; v < at_once; v++) weights[v] =
                vec_from_bf16(pairs[v], second);
            add_products(shape, rows, (size_t)second, weights, first, at_once, sums);
        }
    }
}

INLINE size_t pair_input_bytes(tile_shape shape) {
    return 2 * (shape.format == PANEL_BF16_ROUNDED ? sizeof(uint16_t) : sizeof(float));
}

/* The loop holds nothing but this, or else its sums would not stay in registers. */
INLINE void add_units(tile_shape shape, tile *t, input_rows *rows, unit_source from, size_t units,
                      vec sums[TILE_ROWS][PANEL_VECTORS]) {
    for (; units; units--, from.unit += from.compact ? COMPACT_UNIT : PLAIN_UNIT) {
        prefetch_rounds(shape, 1, t);
        add_pairs(shape, rows, from, 2, sums);
        advance_inputs(shape, rows, pair_input_bytes(shape));
    }
}

INLINE void add_compact_panel(tile_shape shape, tile *t, input_rows *rows,
                              vec sums[TILE_ROWS][PANEL_VECTORS]) {
    enum { LAST = PANEL_VECTORS - 1 };
    compact_reader reader = {.unit = t->panel};
    for (size_t k = 0; k < t->depth;) {
        size_t units = min_size(begin_run(&reader, k), (t->depth - k) / 2);
        unit_source from = {reader.unit, true, t->vector, words_splat(reader.header->floor)};
        if (shape.vectors == 1 && t->vector >= LAST) { // which is restored in another way
            from.vector = LAST;
            add_units(shape, t, rows, from, units, sums);
        } else {
            add_units(shape, t, rows, from, units, sums);
        }
        reader.unit += units * COMPACT_UNIT;
        k += 2 * units;
        if (units) continue;
        char plain[PLAIN_UNIT];
        read_unusual(&reader, k, plain);
        prefetch_rounds(shape, 1, t);
        add_pairs(shape, rows, (unit_source){.unit = plain, .vector = t->vector},
                  k + 1 < t->depth ? 2 : 1, sums);
        advance_inputs(shape, rows, pair_input_bytes(shape));
        k += 2;
    }
}

/* Multiplies one or two values of k, of which the inputs lie `k` ahead. */
INLINE void add_floats(tile_shape shape, const tile *t, const input_rows *rows, size_t k,
                       size_t count, vec sums[TILE_ROWS][PANEL_VECTORS]) {
    UNROLL for (size_t second = 0; second < count; second++) {
        vec weights[PANEL_VECTORS];
        UNROLL for (size_t v = 0; v < shape.vectors; v++) {
            const char *place = t->panel + second * t->panel_stride +
                                (t->vector + v) * LANES * panel_bits(shape.format) / 8;
            weights[v] =
                shape.format == PANEL_F16 ? vec_load_f16(place) : vec_load((const float *)place);
        }
        add_products(shape, rows, k + second, weights, 0, shape.vectors, sums);
    }
}

/* Goes through `depth` values of k, with one prefetch for so many rounds. */
INLINE void add_float_rounds(tile_shape shape, tile *t, input_rows *rows, size_t rounds,
                             size_t depth, vec sums[TILE_ROWS][PANEL_VECTORS]) {
    for (const char *end = rows->upper + depth * sizeof(float); rows->upper != end;) {
        prefetch_rounds(shape, 1, t);
        t->prefetch += (rounds - 1) * t->prefetch_step;
        UNROLL for (size_t i = 0; i < rounds; i++, t->panel += 2 * t->panel_stride) {
            add_floats(shape, t, rows, 2 * i, 2, sums);
        }
        advance_inputs(shape, rows, 2 * rounds * sizeof(float));
    }
}

INLINE void add_float_panel(tile_shape shape, tile *t, input_rows *rows,
                            vec sums[TILE_ROWS][PANEL_VECTORS]) {
    enum { ROUNDS = 4, DEPTH = 2 * ROUNDS, TALL = 5 };
    size_t left = t->depth;
    // A narrow tile's round is so short that its prefetches and counting cost a tenth.
    if (FEW_REGISTERS && shape.rows >= TALL &&
        ROUNDS * t->prefetch_step <= 2 * (size_t)CACHE_LINE) {
        add_float_rounds(shape, t, rows, ROUNDS, left - left % DEPTH, sums);
        left %= DEPTH;
    }
    add_float_rounds(shape, t, rows, 1, left - left % 2, sums);
    if (left % 2) add_floats(shape, t, rows, 0, 1, sums);
}

INLINE void add_panel(tile_shape shape, tile *t, vec sums[TILE_ROWS][PANEL_VECTORS]) {
    if (shape.format == PANEL_BF16_ROUNDED) t->depth = panel_depth(shape.format, t->depth);
    input_rows rows = tile_inputs(shape, t);
    if (!panel_is_bf16(shape.format)) {
        add_float_panel(shape, t, &rows, sums);
    } else if (shape.expanded) {
        unit_source from = {.unit = t->panel, .vector = t->vector};
        add_units(shape, t, &rows, from, t->depth / 2, sums);
        from.unit += t->depth / 2 * PLAIN_UNIT;
        if (t->depth % 2) add_pairs(shape, &rows, from, 1, sums);
    } else {
        add_compact_panel(shape, t, &rows, sums);
    }
}

INLINE void multiply_float_tile(tile_shape shape, tile t) {
    vec sums[TILE_ROWS][PANEL_VECTORS];
    UNROLL for (size_t r = 0; r < shape.rows; r++) {
        UNROLL for (size_t v = 0; v < shape.vectors; v++) {
            sums[r][v] = t.resume ? vec_load(tile_output(&t, r, v)) : tile_start(&t, r);
        }
    }
    add_panel(shape, &t, sums);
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
