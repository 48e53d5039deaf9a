/* The matmul over panels of integers. A group's sums are exact, so their order is free. The tile's
 * registers hold those; the floats that they are merged into stay in the output. */
#pragma once

#include "kernels/generic/quantize.h"
#include "kernels/generic/tiling.h"

INLINE void dot_unit(tile_shape shape, size_t bits, tile *t, words sums[TILE_ROWS][PANEL_VECTORS]) {
    UNROLL for (size_t quad = 0; quad < UNIT_DEPTH / 4; quad++) {
        prefetch_round(shape, t);
        words weights[PANEL_VECTORS];
        UNROLL for (size_t v = 0; v < shape.vectors; v++) weights[v] =
            load_quad(bits, t->panel + (t->vector + v) * unit_bytes(bits), quad);
        UNROLL for (size_t r = 0; r < shape.rows; r++) {
            words inputs = splat_word(t->input + r * t->input_stride + 4 * quad);
            UNROLL for (size_t v = 0; v < shape.vectors; v++) sums[r][v] =
                words_dot(sums[r][v], weights[v], inputs);
        }
    }
    t->input += UNIT_DEPTH;
    t->panel += PANEL_VECTORS * unit_bytes(bits);
}

INLINE void multiply_integer_tile(tile_shape shape, tile t) {
    const size_t bits = panel_bits(shape.format);
    if (!t.resume) {
        UNROLL for (size_t r = 0; r < shape.rows; r++) {
            UNROLL for (size_t v = 0; v < shape.vectors; v++)
                vec_store(tile_output(&t, r, v), tile_start(&t, r));
        }
    }
    for (size_t k = 0; k < t.depth;) {
        const char *headers = t.input;
        const char *scales = t.panel;
        t.input += sizeof(input_scale);
        t.panel += PANEL * sizeof(uint16_t);
        words sums[TILE_ROWS][PANEL_VECTORS];
        UNROLL for (size_t r = 0; r < shape.rows; r++) {
            words offset = splat_word(headers + r * t.input_stride + offsetof(input_scale, offset));
            UNROLL for (size_t v = 0; v < shape.vectors; v++) sums[r][v] =
                words_and(offset, words_splat(BIASED_DOT ? UINT32_MAX : 0));
        }
        size_t end = min_size(t.depth, k + DEPTH_STEP);
        do dot_unit(shape, bits, &t, sums);
        while ((k += UNIT_DEPTH) < end);

        vec weight_scales[PANEL_VECTORS];
        UNROLL for (size_t v = 0; v < shape.vectors; v++) weight_scales[v] = vec_from_bf16(
            words_load(scales + (t.vector + v) / 2 * sizeof(words)), (int)((t.vector + v) % 2));
        UNROLL for (size_t r = 0; r < shape.rows; r++) {
            vec scale = vec_from_bits(splat_word(headers + r * t.input_stride));
            UNROLL for (size_t v = 0; v < shape.vectors; v++) {
                float *output = tile_output(&t, r, v);
                vec sum = vec_multiply(vec_from_integers(sums[r][v]), weight_scales[v]);
                vec_store(output, vec_fma(sum, scale, vec_load(output)));
            }
        }
    }
}

/* To a PANEL_INT8. */
INLINE void expand_integers(panel_format format, const char *panel, size_t depth, char *expanded) {
    const size_t bits = panel_bits(format);
    for (size_t k = 0; k < panel_depth(format, depth); k += UNIT_DEPTH) {
        if (k % DEPTH_STEP == 0) {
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
