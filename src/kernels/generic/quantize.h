/* Turns inputs and weights into the integers and scales that panel.h lays out. A NaN or an infinity
 * makes its group's scale NaN, so that it still shows in the result. */
#pragma once

#include "kernels/generic/hadamard.h"

/* The 4-bit codebook is a cubic in t = code - 7.5, rounded: finer steps near zero. */
#define LEVEL_SLOPE 12.9F
#define LEVEL_CURVE 0.0717F
static const uint8_t biased_levels[16] = {1,   24,  45,  63,  80,  95,  108, 122,
                                          134, 148, 161, 176, 193, 211, 232, 255};

KERNEL size_t integer_input_bytes(size_t depth) {
    return panel_depth(PANEL_INT8, depth) + divide_up(depth, GROUP_DEPTH) * sizeof(input_scale);
}

/* A short sum takes the first two values of k, or the last two, from neighbouring quads. Weights
 * reach 255, so it fits if neither its positive nor its negative inputs add up to more than 128.
 * Gives those totals, in even and odd lanes. */
INLINE vec short_totals(vec x, size_t short_sum) {
    x = vec_multiply(x, vec_lane_signs(1));
    vec totals = vec_subtract(vec_max(x, vec_splat(0)), vec_min(vec_exchange(x, 1), vec_splat(0)));
    totals = vec_add(totals, vec_exchange(totals, 4));
    return short_sum == 8 ? vec_add(totals, vec_exchange(totals, 8)) : totals;
}

INLINE vec block_peaks(const vec *block, size_t short_sum) {
    if (short_sum)
        return vec_max(
            vec_max(short_totals(block[0], short_sum), short_totals(block[1], short_sum)),
            vec_max(short_totals(block[2], short_sum), short_totals(block[3], short_sum)));
    vec most = vec_max(vec_max(block[0], block[1]), vec_max(block[2], block[3]));
    vec least = vec_min(vec_min(block[0], block[1]), vec_min(block[2], block[3]));
    return vec_max(most, vec_negate(least));
}

/* Rounds a group of inputs, whose `peaks` must fit a byte. Returns where the next group goes. */
INLINE char *store_input_group(const vec *values, size_t count, vec peaks, size_t short_sum,
                               char *prepared) {
    vec peak = vec_max(vec_splat(vec_largest(peaks)), vec_splat(0x1p-100F));
    float top = short_sum ? 128 - 0.5F * (float)short_sum : 127; // each input may round up
    vec factor = vec_divide(vec_splat(top), peak);
    vec totals = vec_splat(0);
    char *bytes = prepared + sizeof(input_scale);
    UNROLL for (size_t v = 0; v < count; v++, bytes += LANES) {
        vec rounded = vec_fma(values[v], factor, vec_splat(ROUNDER));
        words_store_bytes(bytes, vec_bits(rounded));
        totals = vec_add(totals, vec_subtract(rounded, vec_splat(ROUNDER)));
    }
    float total = vec_sum(totals);
    input_scale header = {.scale = NAN};
    if (!isnan(total)) header = (input_scale){vec_first(peak) * (1 / top), -128 * (int32_t)total};
    memcpy(prepared, &header, sizeof header);
    return bytes;
}

INLINE char *quantize_group(size_t blocks, const float *row, const float *factors, size_t short_sum,
                            char *prepared) {
    enum { BLOCK_VECTORS = HADAMARD_BLOCK / LANES };
    vec rotated[2 * BLOCK_VECTORS];
    vec peaks = vec_splat(0);
    UNROLL for (size_t b = 0; b < blocks; b++) {
        vec *block = rotated + b * BLOCK_VECTORS;
        hadamard_row(row + b * HADAMARD_BLOCK, factors ? factors + b * HADAMARD_BLOCK : NULL,
                     block);
        peaks = vec_max(block_peaks(block, short_sum), peaks);
    }
    return store_input_group(rotated, blocks * BLOCK_VECTORS, peaks, short_sum, prepared);
}

KERNEL void quantize_row(const preparation *work) {
    const float *row = work->row;
    const float *factors = work->factors;
    const size_t depth = work->depth;
    const size_t short_sum = work->short_sum;
    char *prepared = work->prepared;
    size_t k = 0;
    for (; k + GROUP_DEPTH <= depth; k += GROUP_DEPTH)
        prepared = quantize_group(2, row + k, factors ? factors + k : NULL, short_sum, prepared);
    if (k == depth) return;
    float rest[GROUP_DEPTH];
    UNROLL for (size_t i = 0; i < GROUP_DEPTH; i += LANES) {
        size_t left = depth - min_size(k + i, depth);
        vec x = left ? vec_load_some(row + k + i, left, 0) : vec_splat(0);
        if (left && factors) x = vec_multiply(x, vec_load_some(factors + k + i, left, 0));
        vec_store(rest + i, x);
    }
    if (depth - k > HADAMARD_BLOCK)
        quantize_group(2, rest, NULL, short_sum, prepared);
    else
        quantize_group(1, rest, NULL, short_sum, prepared);
}

/* The code nearest to a weight that has been divided by its scale, less the code of zero. */
INLINE vec nearest_code(panel_format format, vec x) {
    if (format == PANEL_INT8) return vec_round(vec_clamp(x, -127, 127));
    if (format == PANEL_INT6)
        return vec_round(vec_clamp(vec_multiply(x, vec_splat(0.25F)), -32, 31));
    static const float inverse[] = {4.05e-11F, -1.775e-06F, 0.07725F};
    x = vec_clamp(x, -127, 127);
    return vec_round(vec_fma(x, vec_polynomial(vec_multiply(x, x), inverse, COUNT_OF(inverse)),
                             vec_splat(-0.5F)));
}

INLINE vec code_level(panel_format format, vec code) {
    if (format != PANEL_INT4) return vec_multiply(code, vec_splat(format == PANEL_INT6 ? 4 : 1));
    vec t = vec_add(code, vec_splat(0.5F));
    return vec_multiply(
        t, vec_fma(vec_multiply(t, t), vec_splat(LEVEL_CURVE), vec_splat(LEVEL_SLOPE)));
}

INLINE vec vec_invert(vec x) {
    return vec_if_less(x, vec_splat(0x1p-100F), vec_splat(0), vec_divide(vec_splat(1), x));
}

/* Each column's scale. With few bits it pays to try several: each gives codes, for which least
 * squares then give the best scale and its error. */
INLINE vec choose_scales(panel_format format, const float *group, size_t depth) {
    vec peaks = vec_splat(0);
    for (size_t k = 0; k < depth; k++) peaks = vec_max(vec_abs(vec_load(group + k * LANES)), peaks);
    vec best = vec_divide(peaks, vec_splat(126.75F)); // in range even if bf16 rounds it down
    vec best_fit = vec_splat(0);
    size_t trials = format == PANEL_INT8 ? 0 : format == PANEL_INT6 ? 4 : 12;
    for (size_t trial = 0; trial < trials; trial++) {
        float top = format == PANEL_INT6 ? 120 + 3 * (float)trial : 102 + 4.5F * (float)trial;
        vec factor = vec_multiply(vec_invert(peaks), vec_splat(top));
        vec products = vec_splat(0);
        vec squares = vec_splat(0x1p-20F);
        for (size_t k = 0; k < depth; k++) {
            vec x = vec_load(group + k * LANES);
            vec level = code_level(format, nearest_code(format, vec_multiply(x, factor)));
            products = vec_fma(x, level, products);
            squares = vec_fma(level, level, squares);
        }
        vec scale = vec_divide(products, squares);
        vec fit = vec_multiply(scale, products);
        best = vec_if_less(best_fit, fit, scale, best);
        best_fit = vec_max(fit, best_fit);
    }
    for (size_t k = 0; k < depth; k += HADAMARD_BLOCK)
        best = vec_fma(vec_load(group + k * LANES), vec_splat(0), best);
    return best;
}

/* Vectors 2n and 2n + 1 share words, as the two values of k do in a bf16 panel. */
INLINE void store_scales(char *scales, size_t vector, words rounded) {
    char *pairs = scales + vector / 2 * sizeof(words);
    words other = words_and(words_load(pairs), words_splat(vector % 2 ? 0xFFFF0000 : 0xFFFF));
    words_store(pairs, words_or(other, vector % 2 ? words_shift_right(rounded, 16) : rounded));
}

INLINE words masked(words a, uint8_t byte_mask) {
    return words_and(a, words_splat(byte_mask * 0x01010101U));
}

INLINE size_t unit_bytes(size_t bits) {
    return UNIT_DEPTH * LANES * bits / 8;
}

/* Four codes a byte each make a quad. Two 4-bit quads share bytes. Three 6-bit quads take the high
 * bits of their bytes, and the fourth is spread over the low ones. */
INLINE void store_unit(panel_format format, const words quads[4], char *unit) {
    UNROLL for (size_t i = 0; i < panel_bits(format) / 2; i++) {
        words stored = quads[i];
        if (format == PANEL_INT4)
            stored = words_or(quads[2 * i], words_shift_left(quads[2 * i + 1], 4));
        if (format == PANEL_INT6)
            stored = words_or(words_shift_left(quads[i], 2),
                              masked(words_shift_right(quads[3], 2 * (int)i), 3));
        words_store(unit + i * sizeof(words), stored);
    }
}

/* The biased weights of one quad of a unit. */
INLINE words load_quad(size_t bits, const char *unit, size_t quad) {
    if (bits == 8) return words_load(unit + quad * sizeof(words));
    if (bits == 4) {
        words codes = words_load(unit + quad / 2 * sizeof(words));
        return words_look_up(masked(quad % 2 ? words_shift_right(codes, 4) : codes, 0x0F),
                             biased_levels);
    }
    if (quad < 3) return masked(words_load(unit + quad * sizeof(words)), 0xFC);
    words spread = words_splat(0);
    UNROLL for (int i = 0; i < 3; i++) {
        spread = words_or(
            spread, words_shift_left(masked(words_load(unit + i * sizeof(words)), 3), 2 * i + 2));
    }
    return spread;
}

INLINE void pack_integers(panel_format format, float *columns, size_t depth, size_t vector,
                          char *panel) {
    const size_t bits = panel_bits(format);
    const vec bias = vec_splat(ROUNDER + (float)(1 << (bits - 1)));
    depth = panel_depth(format, depth);
    for (size_t k = 0; k < depth; k += HADAMARD_BLOCK) hadamard_columns(columns + k * LANES);
    words scales = vec_round_to_bf16(choose_scales(format, columns, depth));
    store_scales(panel, vector, scales);
    panel += PANEL * sizeof(uint16_t);
    vec factor = vec_invert(vec_from_bits(scales));
    for (size_t k = 0; k < depth; k += UNIT_DEPTH, panel += PANEL_VECTORS * unit_bytes(bits)) {
        words quads[4] = {0};
        UNROLL for (int i = 0; i < UNIT_DEPTH; i++) {
            vec code =
                nearest_code(format, vec_multiply(vec_load(columns + (k + i) * LANES), factor));
            words byte = words_and(vec_bits(vec_add(code, bias)), words_splat((1 << bits) - 1));
            quads[i / 4] = words_or(quads[i / 4], words_shift_left(byte, i % 4 * 8));
        }
        store_unit(format, quads, panel + vector * unit_bytes(bits));
    }
}
