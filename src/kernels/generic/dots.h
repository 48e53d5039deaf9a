/* The matmuls of integers, which are compiled again for each instruction for dot products. */
#pragma once

#include "kernels/generic/tiles.h"

DEFINE_MULTIPLY(multiply_int8, PANEL_INT8, false)
DEFINE_MULTIPLY(multiply_int6, PANEL_INT6, false)
DEFINE_MULTIPLY(multiply_int4, PANEL_INT4, false)
DEFINE_MULTIPLY(multiply_coarse_int8, PANEL_INT4, true)
DEFINE_MULTIPLY(multiply_shorts, PANEL_SHORTS, false)

KERNEL void multiply_coded_by_16(const product *work) {
    multiply_coded_integers(PANEL_CODED_16, work);
}

KERNEL void multiply_coded_by_32(const product *work) {
    multiply_coded_integers(PANEL_CODED_32, work);
}

KERNEL void use_dot_products(kernels *set) {
    void (*const multiplies[PANEL_FORMATS])(const product *) = {
        [PANEL_INT8] = multiply_int8,
        [PANEL_INT6] = multiply_int6,
        [PANEL_INT4] = multiply_int4,
        [PANEL_CODED_16] = multiply_coded_by_16,
        [PANEL_CODED_32] = multiply_coded_by_32,
        [PANEL_SHORTS] = multiply_shorts};
    for (panel_format format = 0; format < PANEL_FORMATS; format++) {
        multiplier *kernel = &set->formats[format];
        if (!multiplies[format]) continue;
        kernel->multiply = multiplies[format];
        kernel->spin = spin_dot_products;
        kernel->short_sum = SHORT_SUM(format);
        if (kernel->expand)
            kernel->multiply_many = SHORT_SUM(PANEL_INT4) == SHORT_SUM(PANEL_INT8)
                                        ? multiply_int8
                                        : multiply_coarse_int8;
    }
}
