#include "backends/cuda/fused_rows.h"

#include "base/size.h"

void launch_finish(gpu_stream *stream, const finish_arguments *job) {
    static const char *const kernels[FINISH_QUADS] = {"finish_1", "finish_2", "finish_3",
                                                      "finish_4"};
    size_t quads = round_up((size_t)job->width, TILE_DEPTH) / 4;
    bool sums_row = job->gain || job->center;
    size_t parts = sums_row ? 1 : divide_up(quads, FINISH_THREADS / 2);
    size_t each = divide_up(quads, parts * FINISH_THREADS);
    gpu_grid grid = {.x = (size_t)job->rows,
                     .y = parts,
                     .threads = round_up(divide_up(quads, parts * each), WARP)};
    gpu_launch(stream, kernels[each - 1], grid, job);
}

void launch_heads(gpu_stream *stream, heads_arguments *job) {
    enum { MANY_ROWS = 128 }; // with fewer, blocks of one row are needed to fill the card
    size_t blocks = 0, widest = 0;
    for (int i = 0; i < job->count; i++) {
        head_tensor *tensor = &job->tensors[i];
        size_t threads = round_up(divide_up((size_t)tensor->stride, 2), HEAD_LANES);
        tensor->head_threads = (int)threads;
        tensor->first_block = (int)blocks;
        blocks += divide_up((size_t)tensor->heads * threads, HEADS_THREADS);
        widest = max_size(widest, (size_t)tensor->heads * threads);
    }
    bool many = job->rows >= MANY_ROWS;
    gpu_grid grid = {.x = divide_up((size_t)job->rows, many ? 4 : 1),
                     .y = blocks,
                     .threads = min_size(round_up(widest, WARP), HEADS_THREADS)};
    gpu_launch(stream, many ? "store_heads_4" : "store_heads_1", grid, job);
}
