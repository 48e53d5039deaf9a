/* The arguments of the linear layers that have the CPU's bits. */
#pragma once

#include "backends/cuda/kernels/products.h"
#include "base/activation.h"

enum { EXACT_PARTS = 3 };

typedef struct exact_layer {
    const void *weights; /* from exact_pack or coded_upload; NULL for a factor that is absent */
    const float *bias;   /* or NULL */
} exact_layer;

/* output = activate(main) · factor + addend, each step rounded. The output may be the addend. */
typedef struct exact_part {
    exact_layer main, factor;
    float_format format; /* of both layers */
    int columns;
    activation activate;
    float_rows addend, output;
} exact_part;

typedef struct exact_linear_job {
    float_rows input;
    int rows, depth;
    int part_count;
    exact_part parts[EXACT_PARTS];
    /* Only in a grouped layer, which has one part and no addend. The members of a stack lie one
     * after another, and `columns` are those of one. */
    product_list products;
} exact_linear_job;
