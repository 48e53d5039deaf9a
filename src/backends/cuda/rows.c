#include "backends/cuda/rows.h"

#include "base/size.h"

static gpu_grid grid_of(int rows, int threads_in_row) {
    return gpu_row_grid((size_t)rows, (size_t)threads_in_row, ROW_THREADS);
}

void launch_embed(gpu_stream *stream, const embed_arguments *job) {
    gpu_launch(stream, "embed_rows", grid_of(job->rows, job->table.columns), job);
}

void launch_norm(gpu_stream *stream, const norm_arguments *job) {
    size_t size = (size_t)job->size;
    gpu_grid grid = {.x = (size_t)job->rows,
                     .y = (size_t)job->width / size,
                     .threads = min_size(round_up(divide_up(size, NORM_HELD), WARP), NORM_THREADS),
                     .shared = size * sizeof(float)};
    gpu_launch(stream, "normalize_rows", grid, job);
}

void launch_elementwise(gpu_stream *stream, const elementwise_arguments *job) {
    gpu_launch(stream, "combine_rows", grid_of(job->rows, (job->width + 3) / 4), job);
}

void launch_concat(gpu_stream *stream, const concat_arguments *job) {
    int width = job->heads * (job->left_size + job->right_size);
    gpu_launch(stream, "concat_rows", grid_of(job->rows, width), job);
}
