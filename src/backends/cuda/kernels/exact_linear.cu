/* Packs matrices for the linear layers that have the CPU's bits, and defines each tiling. */
#include "backends/cuda/kernels/exact_linear.cuh"
#include "backends/cuda/kernels/weights.cuh"

extern "C" __global__ void __launch_bounds__(EXACT_PACK_THREADS)
    exact_pack(const __grid_constant__ exact_pack_arguments job) {
    release_next();
    wait_for_previous();
    const size_t piece = size_t(blockIdx.x) * EXACT_PACK_THREADS + threadIdx.x;
    if (piece >= job.pieces) return;
    const int step = exact_step(job.format), steps = (job.view.columns + step - 1) / step;
    const int row = piece / EXACT_PANEL / steps * EXACT_PANEL + piece % EXACT_PANEL;
    const int first = piece / EXACT_PANEL % steps * step;
    auto weight = [&](int i) {
        const bool exists = row < job.view.rows && first + i < job.view.columns;
        return exists ? weight_at(job.view, row, first + i) : 0;
    };
    uint32_t word[4];
    UNROLL for (int i = 0; i < 4; i++) {
        switch (job.format) {
        case FORMAT_F32: word[i] = float_bits(weight(i)); break;
        case FORMAT_F16: word[i] = pack_f16(weight(2 * i), weight(2 * i + 1)); break;
        case FORMAT_BF16: word[i] = pack_bf16(weight(2 * i), weight(2 * i + 1)); break;
        }
    }
    ((uint4 *)job.packed)[piece] = make_uint4(word[0], word[1], word[2], word[3]);
}

#define DEFINE_LINEAR(name, format, rows, columns, down, across, depth, stages, spare)      \
    extern "C" __global__ void __launch_bounds__((down) * (across) + (spare), 1)            \
        exact_##name##_##rows##x##columns##_##down##x##across(                              \
            const __grid_constant__ exact_linear_job job) {                                 \
        release_next();                                                                     \
        linear_block<format, rows, columns, down, across, depth, stages, spare>(job).run(); \
    }

#define DEFINE_FORMATS(rows, columns, down, across, depth, f32_depth, stages, spare)      \
    DEFINE_LINEAR(f32, FORMAT_F32, rows, columns, down, across, f32_depth, stages, spare) \
    DEFINE_LINEAR(f16, FORMAT_F16, rows, columns, down, across, depth, stages, spare)     \
    DEFINE_LINEAR(bf16, FORMAT_BF16, rows, columns, down, across, depth, stages, spare)

EXACT_TILINGS(DEFINE_FORMATS)
