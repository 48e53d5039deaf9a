/* The matmul over panels of integers. A group's sums are exact, so their order is free. The tile
 * holds those; the floats that they are merged into stay in the output. */
#pragma once

#include "kernels/generic/quantize.h"
#include "kernels/generic/tiling.h"

enum { UNIT_QUADS = UNIT_DEPTH / 4 };

#ifdef HAS_SHORT_SUMS

/* Longer sums are faster and need coarser inputs, which hardly matters beside coarse weights. */
#define SHORT_SUM(format) ((format) == PANEL_INT6 || (format) == PANEL_INT4 ? 8 : 4)

enum { QUADS_AT_ONCE = UNIT_QUADS };

/* That many quads of one row, times one vector of columns. */
INLINE words dot_row(panel_format format, words sums, const words *weights, const char *input) {
    const size_t quads = SHORT_SUM(format) / 2;
    UNROLL for (size_t first = 0; first < UNIT_QUADS; first += quads) {
        words shorts = words_short_dot(weights[first], splat_word(input + 4 * first));
        UNROLL for (size_t i = first + 1; i < first + quads; i++) {
            shorts =
                words_add_shorts(shorts, words_short_dot(weights[i], splat_word(input + 4 * i)));
        }
        sums = settled(words_add(sums, words_widen_shorts(shorts, true)));
    }
    return sums;
}

/* In AVX2, a unit's weights take half the registers, so the sums stay in memory. */
INLINE void dot_unit(tile_shape shape, size_t bits, size_t vector_bytes, tile *t,
                     const input_rows *rows, words sums[TILE_ROWS][PANEL_VECTORS]) {
    prefetch_rounds(shape, UNIT_QUADS, t);
    UNROLL for (size_t v = 0; v < shape.vectors; v++) {
        words weights[UNIT_QUADS];
        UNROLL for (size_t quad = 0; quad < UNIT_QUADS; quad++) {
            weights[quad] =
                settled(load_quad(bits, t->panel + (t->vector + v) * vector_bytes, quad));
        }
        UNROLL for (size_t r = 0; r < shape.rows; r++) {
            sums[r][v] = dot_row(shape.format, sums[r][v], weights, input_row(rows, r));
            if (FEW_REGISTERS) __asm__("" : "+m"(sums[r][v]));
        }
    }
}

#else

#define SHORT_SUM(format) 0

enum { QUADS_AT_ONCE = 1 };

INLINE words dot_row(panel_format format, words sums, const words *weights, const char *input) {
    (void)format;
    return words_dot(sums, *weights, splat_word(input));
}

INLINE void dot_unit(tile_shape shape, size_t bits, size_t vector_bytes, tile *t,
                     const input_rows *rows, words sums[TILE_ROWS][PANEL_VECTORS]) {
    UNROLL for (size_t quad = 0; quad < UNIT_QUADS; quad++) {
        prefetch_rounds(shape, 1, t);
        words weights[PANEL_VECTORS];
        UNROLL for (size_t v = 0; v < shape.vectors; v++) {
            weights[v] = load_quad(bits, t->panel + (t->vector + v) * vector_bytes, quad);
        }
        UNROLL for (size_t r = 0; r < shape.rows; r++) {
            UNROLL for (size_t v = 0; v < shape.vectors; v++) {
                sums[r][v] =
                    dot_row(shape.format, sums[r][v], &weights[v], input_row(rows, r) + 4 * quad);
            }
        }
    }
}

#endif

INLINE void start_outputs(tile_shape shape, const tile *t) {
    UNROLL for (size_t r = 0; r < shape.rows; r++) {
        UNROLL for (size_t v = 0; v < shape.vectors; v++)
            vec_store(tile_output(t, r, v), tile_start(t, r));
    }
}

/* What a group's sums start from. `header` is the row's input_scale. */
INLINE words first_sums(const char *header) {
    return words_and(splat_word(header + offsetof(input_scale, offset)),
                     words_splat(BIASED_DOT ? UINT32_MAX : 0));
}

INLINE void start_sums(tile_shape shape, const input_rows *headers,
                       words sums[TILE_ROWS][PANEL_VECTORS]) {
    UNROLL for (size_t r = 0; r < shape.rows; r++) {
        UNROLL for (size_t v = 0; v < shape.vectors; v++) sums[r][v] =
            first_sums(input_row(headers, r));
    }
}

INLINE void multiply_integer_tile(tile_shape shape, tile t) {
    const size_t bits = shape.expanded ? 8 : panel_bits(shape.format);
    if (!t.resume) start_outputs(shape, &t);
    input_rows rows = tile_inputs(shape, &t);
    for (size_t k = 0; k < t.depth;) {
        const input_rows headers = rows;
        const char *scales = t.panel;
        advance_inputs(shape, &rows, sizeof(input_scale));
        t.panel += PANEL * sizeof(uint16_t);
        words sums[TILE_ROWS][PANEL_VECTORS];
        start_sums(shape, &headers, sums);
        size_t end = min_size(t.depth, k + GROUP_DEPTH);
        do {
            dot_unit(shape, bits, unit_bytes(bits), &t, &rows, sums);
            advance_inputs(shape, &rows, UNIT_DEPTH);
            t.panel += PANEL_VECTORS * unit_bytes(bits);
        } while ((k += UNIT_DEPTH) < end);

        vec weight_scales[PANEL_VECTORS];
        UNROLL for (size_t v = 0; v < shape.vectors; v++) {
            weight_scales[v] = vec_from_bf16(
                words_load(scales + (t.vector + v) / 2 * sizeof(words)), (int)((t.vector + v) % 2));
        }
        UNROLL for (size_t r = 0; r < shape.rows; r++) {
            vec scale = vec_from_bits(splat_word(input_row(&headers, r)));
            UNROLL for (size_t v = 0; v < shape.vectors; v++) {
                float *output = tile_output(&t, r, v);
                vec sum = vec_multiply(vec_from_integers(sums[r][v]), weight_scales[v]);
                vec_store(output, vec_fma(sum, scale, vec_load(output)));
            }
        }
    }
}

/* Expands a panel of fewer bits to a PANEL_INT8. */
INLINE void expand_integers(panel_format format, const char *panel, size_t depth, char *expanded) {
    const size_t bits = panel_bits(format);
    for (size_t k = 0; k < panel_depth(format, depth); k += UNIT_DEPTH) {
        if (k % GROUP_DEPTH == 0) {
            memcpy(expanded, panel, PANEL * sizeof(uint16_t));
            expanded += PANEL * sizeof(uint16_t);
            panel += PANEL * sizeof(uint16_t);
        }
        UNROLL for (size_t v = 0; v < PANEL_VECTORS; v++) {
            UNROLL for (size_t quad = 0; quad < 4; quad++)
                words_store(expanded + quad * sizeof(words), load_quad(bits, panel, quad));
            expanded += unit_bytes(8);
            panel += unit_bytes(bits);
        }
    }
}
