#include "backends/cuda/kernels/mma.cuh"

#define GROUPED_KERNEL(bits, tiles, octets, across, down, groups, stages, spare)                 \
    extern "C" __global__ void __launch_bounds__(((spare) + (across) * (down)) * WARP, 1)        \
        grouped_##bits##_##tiles##_##octets##_##across##_##down##_##groups##_##stages##_##spare( \
            matmul_arguments p) {                                                                \
        multiply<bits, tiles, octets, across, down, groups, stages, spare, true>(p);             \
    }

GROUPED_TILINGS(GROUPED_KERNEL, 16)
GROUPED_TILINGS(GROUPED_KERNEL, 8)
GROUPED_TILINGS(GROUPED_KERNEL, 4)
