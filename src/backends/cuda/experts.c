#include "backends/cuda/experts.h"

#include "base/size.h"

void launch_route(gpu_stream *stream, const route_arguments *job) {
    size_t floats = 2 * (size_t)job->experts + (size_t)job->groups;
    gpu_grid grid = {.x = (size_t)job->rows, .threads = WARP, .shared = floats * sizeof(float)};
    gpu_launch(stream, "route_rows", grid, job);
}

size_t products_row_bytes(size_t per_row) {
    return per_row * (sizeof(product_place) + sizeof(product_block));
}

void products_place(product_list *list, void *memory, size_t rows) {
    list->sorted = memory;
    list->blocks = memory ? (product_block *)(list->sorted + rows * (size_t)list->per_row) : NULL;
}

void launch_sort(gpu_stream *stream, float_rows route, product_list list, size_t rows,
                 size_t height) {
    sort_arguments job = {.route = route,
                          .list = list,
                          .rows = (int)rows,
                          .height = (int)height,
                          .block_count = (int)product_block_count(&list, rows, height)};
    gpu_grid grid = {.x = 1,
                     .threads = min_size(round_up(rows * (size_t)list.per_row, WARP), SORT_THREADS),
                     .shared = (size_t)list.members * sizeof(int)};
    gpu_launch(stream, "sort_products", grid, &job);
}

void launch_weighted_sum(gpu_stream *stream, const weighted_arguments *job) {
    gpu_grid grid = gpu_row_grid((size_t)job->rows, (size_t)job->width, WEIGHTED_THREADS);
    gpu_launch(stream, "add_weighted", grid, job);
}
