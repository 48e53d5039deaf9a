/* The arguments of the kernels around a mixture's matmuls. A route is as OP_ROUTE has it. */
#pragma once

#include "backends/cuda/kernels/products.h"

enum { SORT_THREADS = 1024 /* at most */, WEIGHTED_THREADS = 256 };

/* See `routing` in graph/graph.h. */
typedef struct route_arguments {
    float_rows logits, route;
    const float *bias, *factors; /* either may be NULL */
    int rows, experts, chosen, groups, kept_groups;
    bool sigmoid, normalized;
    float scale;
} route_arguments;

/* Fills in a list, with `block_count` blocks of at most `height` products. */
typedef struct sort_arguments {
    float_rows route;
    product_list list;
    int rows, height, block_count;
} sort_arguments;

typedef struct weighted_arguments {
    float_rows parts, route, output;
    int rows, width, chosen;
} weighted_arguments;
