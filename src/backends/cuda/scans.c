#include "backends/cuda/scans.h"

#include "base/size.h"

#include <stdio.h>

void launch_convolution(gpu_stream *stream, const convolve_arguments *job) {
    gpu_grid grid = gpu_row_grid((size_t)job->runs.count, (size_t)job->width, CONVOLVE_THREADS);
    gpu_launch(stream, "convolve_runs", grid, job);
}

void launch_linear_attention(gpu_stream *stream, const linear_attention_arguments *job) {
    size_t held = job->key_size >= SCAN_HELD ? SCAN_HELD : 0;
    size_t stride = (size_t)job->key_stride;
    size_t floats = 2 * stride * SCAN_STAGES + (stride - held) * WARP;
    char kernel[64];
    snprintf(kernel, sizeof kernel, "attend_linearly_%zu_%d", held, job->delta_rule);
    gpu_grid grid = {.x = (size_t)job->runs.segments * (size_t)job->heads,
                     .y = divide_up((size_t)job->value_size, WARP),
                     .threads = WARP,
                     .shared = floats * sizeof(float)};
    gpu_launch(stream, kernel, grid, job);
}
