/* The ops around a mixture's matmuls, in f32 and with the CPU's bits. Each is one launch. */
#pragma once

#include "backends/cuda/gpu.h"
#include "backends/cuda/kernels/experts.h"

void launch_route(gpu_stream *stream, const route_arguments *job);

/* The memory that a sorted list needs for each row. */
size_t products_row_bytes(size_t per_row);
/* Gives the list this memory, which is NULL without a route. */
void products_place(product_list *list, void *memory, size_t rows);
/* `height` is that of the matmuls that will read the list. */
void launch_sort(gpu_stream *stream, float_rows route, product_list list, size_t rows,
                 size_t height);

void launch_weighted_sum(gpu_stream *stream, const weighted_arguments *job);
