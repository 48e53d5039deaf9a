/* Changes of format and layout that lose nothing, or only round. */
#pragma once

#include "kernels/generic/math.h"

INLINE void widen_run(bool brain, const char *halves, size_t count, float *output) {
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        const char *from = halves + i * sizeof(uint16_t);
        vec_store(output + i, brain ? vec_from_bits(words_shift_left(words_load_halves(from), 16))
                                    : vec_load_f16(from));
    }
    for (uint16_t half = 0; i < count; i++) {
        memcpy(&half, halves + i * sizeof half, sizeof half);
        output[i] = brain ? widen_bf16(half) : widen_f16(half);
    }
}

KERNEL void widen_f16_run(const void *halves, size_t count, float *output) {
    widen_run(false, halves, count, output);
}

KERNEL void widen_bf16_run(const void *halves, size_t count, float *output) {
    widen_run(true, halves, count, output);
}

KERNEL void narrow_f16_run(const float *values, size_t count, uint16_t *output) {
    FOR_EACH_VECTOR(i, count) {
        uint16_t tail[LANES];
        bool whole = count - i >= LANES;
        vec_store_f16(whole ? output + i : tail,
                      vec_clamp(vec_load_some(values + i, count - i, 0), -65504, 65504));
        if (!whole) memcpy(output + i, tail, (count - i) * sizeof *tail);
    }
}

KERNEL void transpose(operand input, size_t rows, size_t columns, float *output,
                      size_t output_stride) {
    FOR_EACH_VECTOR(first, columns) {
        size_t left = columns - first;
        vec square[LANES];
        UNROLL for (size_t r = 0; r < LANES; r++) {
            square[r] = r < rows ? vec_load_some(input.data + r * input.stride + first, left, 0)
                                 : vec_splat(0);
        }
        // Each round swaps one bit of the row's number with that bit of the lane's.
        UNROLL for (int bit = 1; bit < LANES; bit *= 2) {
            vec signs = vec_lane_signs(bit);
            UNROLL for (int r = 0; r < LANES; r++) {
                if (r & bit) continue;
                vec upper = square[r];
                vec lower = square[r | bit];
                square[r] = vec_if_less(signs, vec_splat(0), vec_exchange(lower, bit), upper);
                square[r | bit] = vec_if_less(signs, vec_splat(0), lower, vec_exchange(upper, bit));
            }
        }
        UNROLL for (size_t c = 0; c < LANES; c++) {
            if (c < left) vec_store(output + (first + c) * output_stride, square[c]);
        }
    }
}
