/* The inputs of the instructions that multiply pairs of bf16. */
#pragma once

#include "kernels/generic/tiles.h"

/* Inputs are paired as the weights are, with the even k in a word's high half. They are padded with
 * zeros to a whole vector of words. */
KERNEL void pair_as_bf16(const preparation *work) {
    const preparation job = *work;
    for (size_t i = 0; i < round_up(job.depth, PAIRED); i += LANES) {
        vec x = i < job.depth ? vec_load_some(job.row + i, job.depth - i, 0) : vec_splat(0);
        words_store_halves((uint16_t *)job.prepared + i,
                           words_shift_right(vec_round_to_bf16(vec_exchange(x, 1)), 16));
    }
}

KERNEL size_t paired_input_bytes(size_t depth) {
    return round_up(depth, PAIRED) * sizeof(uint16_t);
}
