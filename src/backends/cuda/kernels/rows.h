/* The arguments of the kernels that work on each row alone. */
#pragma once

#include "backends/cuda/kernels/layouts.h"
#include "base/activation.h"

enum {
    ROW_THREADS = 256,
    NORM_THREADS = 512, /* at most */
    NORM_HELD = 8,      /* floats that a thread loads together */
};

/* An output row is the table's row of that index. */
typedef struct embed_arguments {
    weight_view table;
    const struct coded_matrix *coded; /* if not NULL, the table has only its sizes */
    const int32_t *indices;
    float_rows output;
    int rows;
} embed_arguments;

/* Normalizes each `size` columns of a row, which must fit in shared memory. The output may be the
 * input. */
typedef struct norm_arguments {
    float_rows input, output;
    int rows, width, size;
    const float *gain;
    const float *bias; /* or NULL */
    int gain_stride;   /* from one group's gain and bias to the next's; 0 if they share them */
    float epsilon;
    bool centered; /* layer norm; otherwise RMS norm */
} norm_arguments;

/* output = activate(clamp(input) · scale + offset) · factor + addend, each step rounded, and
 * skipped if it is absent. The output may be any of the operands. */
typedef struct elementwise_arguments {
    float_rows input, factor, addend, output;
    int rows, width;
    bool clamps;
    float lowest, highest;
    bool affine; /* whether there are a scale and an offset */
    float scale, offset;
    activation activate;
    bool one_factor; /* for each row */
} elementwise_arguments;

/* Each head of the output is `left_size` columns of the left, and then `right_size` of the right,
 * or zeros if that is absent. So it also cuts heads out and pads them. Inputs need no alignment. */
typedef struct concat_arguments {
    float_rows left, right, output;
    int rows, heads, left_size, right_size;
    int left_stride; /* from one head of the left to the next */
} concat_arguments;
