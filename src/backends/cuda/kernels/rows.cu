/* Ops that work on each row alone, in the order of kernels/generic/rows.h. */
#include "backends/cuda/kernels/codes.cuh"
#include "backends/cuda/kernels/quads.cuh"
#include "backends/cuda/kernels/rows.h"

DEVICE int own_column() {
    return blockIdx.y * ROW_THREADS + threadIdx.x;
}

extern "C" __global__ void __launch_bounds__(ROW_THREADS)
    embed_rows(const __grid_constant__ embed_arguments job) {
    release_next();
    wait_for_previous();
    const int row = blockIdx.x, column = own_column();
    if (column >= job.table.columns) return;
    const int index = job.indices[row];
    *float_at(job.output, row, column) =
        job.coded ? coded_weight(job.coded, index, column) : weight_at(job.table, index, column);
}

/* A thread's share of NORM_HELD · blockDim.x floats, whose loads overlap. */
struct held_floats {
    float at[NORM_HELD];
};

DEVICE held_floats load_held(const float *floats, int first, int size) {
    held_floats held;
    UNROLL for (int i = 0; i < NORM_HELD; i++) {
        const int column = first + i * blockDim.x;
        held.at[i] = floats && column < size ? floats[column] : 0;
    }
    return held;
}

template <bool SQUARES> DEVICE float mean_of(const float *row, int size, float center) {
    constexpr int TOGETHER = 32;
    float sum = 0;
    auto add = [&](float x) { sum = SQUARES ? fmaf(x - center, x - center, sum) : sum + x; };
    int first = own_lane();
#pragma unroll 1
    for (; first + (TOGETHER - 1) * LANES < size; first += TOGETHER * LANES) {
        UNROLL for (int i = 0; i < TOGETHER; i++) add(row[first + i * LANES]);
    }
#pragma unroll 4
    for (; first < size; first += LANES) add(row[first]);
    return vec_sum(sum) / float(size);
}

/* A block takes `size` columns. All its threads load and store, but only one vector may add. */
extern "C" __global__ void __launch_bounds__(NORM_THREADS)
    normalize_rows(const __grid_constant__ norm_arguments job) {
    __shared__ float mean, scale;
    float *row = (float *)shared_memory();
    release_next();
    const float *gains = job.gain + blockIdx.y * job.gain_stride;
    const float *biases = job.bias ? job.bias + blockIdx.y * job.gain_stride : nullptr;
    held_floats gain = load_held(gains, threadIdx.x, job.size);
    held_floats bias = load_held(biases, threadIdx.x, job.size);
    wait_for_previous();

    const float *input = float_at(job.input, blockIdx.x, blockIdx.y * job.size);
    for (int first = threadIdx.x; first < job.size; first += NORM_HELD * blockDim.x) {
        const held_floats x = load_held(input, first, job.size);
        UNROLL for (int i = 0; i < NORM_HELD; i++) {
            const int column = first + i * blockDim.x;
            if (column < job.size) row[column] = x.at[i];
        }
    }
    __syncthreads();
    if (threadIdx.x < LANES) {
        const float center = job.centered ? mean_of<false>(row, job.size, 0) : 0;
        const float variance = mean_of<true>(row, job.size, center);
        if (threadIdx.x == 0) mean = center, scale = 1 / sqrtf(variance + job.epsilon);
    }
    __syncthreads();

    float *output = float_at(job.output, blockIdx.x, blockIdx.y * job.size);
    for (int first = threadIdx.x; first < job.size;) {
        UNROLL for (int i = 0; i < NORM_HELD; i++) {
            const int column = first + i * blockDim.x;
            if (column >= job.size) continue;
            const float x = (row[column] - mean) * scale * gain.at[i];
            output[column] = job.bias ? x + bias.at[i] : x;
        }
        first += NORM_HELD * blockDim.x;
        gain = load_held(gains, first, job.size);
        bias = load_held(biases, first, job.size);
    }
}

extern "C" __global__ void __launch_bounds__(ROW_THREADS)
    combine_rows(const __grid_constant__ elementwise_arguments job) {
    release_next();
    wait_for_previous();
    const int row = blockIdx.x, column = 4 * own_column();
    if (column >= job.width) return;
    quad x = load_quad(float_at(job.input, row, column)), factor = {}, addend = {};
    if (job.factor.data)
        factor = job.one_factor ? quad_of(*float_at(job.factor, row, 0))
                                : load_quad(float_at(job.factor, row, column));
    if (job.addend.data) addend = load_quad(float_at(job.addend, row, column));
    if (job.clamps) {
        UNROLL for (float &one : x.at) one = vec_clamp(one, job.lowest, job.highest);
    }
    if (job.affine) x = x * quad_of(job.scale) + quad_of(job.offset);
    x = activate_quad(job.activate, x);
    if (job.factor.data) x = x * factor;
    if (job.addend.data) x = x + addend;
    store_quad(float_at(job.output, row, column), x);
}

extern "C" __global__ void __launch_bounds__(ROW_THREADS)
    concat_rows(const __grid_constant__ concat_arguments job) {
    release_next();
    wait_for_previous();
    const int row = blockIdx.x, column = own_column(), size = job.left_size + job.right_size;
    const int head = column / size, left = column % size, right = left - job.left_size;
    if (head >= job.heads) return;
    float x = 0;
    if (right < 0)
        x = *float_at(job.left, row, head * job.left_stride + left);
    else if (job.right.data)
        x = *float_at(job.right, row, head * job.right_size + right);
    *float_at(job.output, row, column) = x;
}
