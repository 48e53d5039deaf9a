/* A randomised Hadamard rotation, as in QuIP# and QuaRot. Before inputs and weights become
 * integers, each block of HADAMARD_BLOCK values of k goes through the same orthogonal map: fixed
 * signs, then a Walsh-Hadamard transform. Dot products are unchanged. But an outlier, which would
 * have set the whole group's step, is spread over its block, and weights come out close to normal,
 * so that one codebook suits them all. */
#pragma once

#include "kernels/generic/math.h"

/* The signs keep a block's mean from gathering in one value. The size makes the map orthogonal. */
#define P 0.125F
#define N (-0.125F)
static const float hadamard_factors[HADAMARD_BLOCK] = {
    P, N, N, P, P, P, N, P, N, N, N, P, N, P, P, N, P, P, P, P, N, N, P, N, P, N, P, N, N, N, N, P,
    N, P, N, N, P, P, N, N, N, P, P, P, N, P, N, P, P, N, P, P, N, P, P, N, N, N, P, N, N, N, P, P};
#undef P
#undef N

/* Transforms across `count` vectors, lane by lane. */
INLINE void hadamard_vectors(vec *values, size_t count) {
    UNROLL for (size_t bit = 1; bit < count; bit *= 2) {
        UNROLL for (size_t i = 0; i < count; i++) {
            if (i & bit) continue;
            vec sum = vec_add(values[i], values[i | bit]);
            values[i | bit] = vec_subtract(values[i], values[i | bit]);
            values[i] = sum;
        }
    }
}

/* One block of a row, times its factors. */
INLINE void hadamard_row(const float *row, const float *factors,
                         vec rotated[HADAMARD_BLOCK / LANES]) {
    UNROLL for (size_t v = 0; v < HADAMARD_BLOCK / LANES; v++) {
        vec x = vec_load(row + v * LANES);
        if (factors) x = vec_multiply(x, vec_load(factors + v * LANES));
        x = vec_multiply(x, vec_load(hadamard_factors + v * LANES));
        UNROLL for (int bit = 1; bit < LANES; bit *= 2) {
            x = vec_fma(x, vec_lane_signs(bit), vec_exchange(x, bit));
        }
        rotated[v] = x;
    }
    hadamard_vectors(rotated, HADAMARD_BLOCK / LANES);
}

/* One block of LANES columns, stored [k][LANES], in two passes that each fit in registers. */
KERNEL void hadamard_columns(float *block) {
    enum { SIDE = 8 };
    for (size_t pass = 0; pass < 2; pass++) {
        size_t step = pass ? SIDE : 1;
        for (size_t part = 0; part < SIDE; part++) {
            size_t first = pass ? part : part * SIDE;
            vec values[SIDE];
            UNROLL for (size_t i = 0; i < SIDE; i++) {
                size_t k = first + i * step;
                values[i] = vec_multiply(vec_load(block + k * LANES),
                                         vec_splat(pass ? 1 : hadamard_factors[k]));
            }
            hadamard_vectors(values, SIDE);
            UNROLL for (size_t i = 0; i < SIDE; i++)
                vec_store(block + (first + i * step) * LANES, values[i]);
        }
    }
}
