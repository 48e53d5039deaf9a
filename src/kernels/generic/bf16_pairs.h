/* The matmul for an instruction that multiplies pairs of bf16. */
#pragma once

#include "kernels/generic/paired_inputs.h"

KERNEL double spin_pairs(size_t rounds) {
    vec sums[TILE_SUMS];
    UNROLL for (size_t i = 0; i < TILE_SUMS; i++) sums[i] = vec_splat((float)i);
    for (size_t round = 0; round < rounds; round++) {
        UNROLL for (size_t i = 0; i < TILE_SUMS; i++) {
            sums[i] = vec_dot_bf16(sums[i], words_splat(0), words_splat(0));
        }
    }
    UNROLL for (size_t i = 0; i < TILE_SUMS; i++) keep_alive(sums[i]);
    return 4.0 * LANES * TILE_SUMS * (double)rounds;
}

KERNEL void restore_panel(const void *panel, size_t depth, void *expanded) {
    expand_compact(false, panel, depth, expanded);
}

DEFINE_MULTIPLY(multiply_pairs, PANEL_BF16_ROUNDED, false)
DEFINE_MULTIPLY(multiply_plain_pairs, PANEL_BF16_ROUNDED, true)

KERNEL void use_bf16_pairs(kernels *set) {
    set->formats[PANEL_BF16_ROUNDED] = (multiplier){
        .pack = pack_bf16,
        .prepare = pair_as_bf16,
        .input_bytes = paired_input_bytes,
        .multiply = multiply_pairs,
        .spin = spin_pairs,
        .expand = restore_panel,
        .multiply_many = multiply_plain_pairs,
    };
}
