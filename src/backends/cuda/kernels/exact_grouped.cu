/* Grouped linear layers with the CPU's bits. The grid is blocks of products × blocks of columns. */
#include "backends/cuda/kernels/exact_linear.cuh"

#define DEFINE_GROUPED(name, format, rows, columns, down, across, depth, stages, spare)           \
    extern "C" __global__ void __launch_bounds__((down) * (across) + (spare), 1)                  \
        exact_grouped_##name##_##rows##x##columns##_##down##x##across(                            \
            const __grid_constant__ exact_linear_job job) {                                       \
        release_next();                                                                           \
        linear_block<format, rows, columns, down, across, depth, stages, spare, true>(job).run(); \
    }

#define DEFINE_FORMATS(rows, columns, down, across, depth, f32_depth, stages, spare)       \
    DEFINE_GROUPED(f32, FORMAT_F32, rows, columns, down, across, f32_depth, stages, spare) \
    DEFINE_GROUPED(f16, FORMAT_F16, rows, columns, down, across, depth, stages, spare)     \
    DEFINE_GROUPED(bf16, FORMAT_BF16, rows, columns, down, across, depth, stages, spare)

EXACT_GROUPED_TILINGS(DEFINE_FORMATS)
