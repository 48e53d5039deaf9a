/* A weight is a rows × columns view into a checkpoint. Slicing and transposing move no data, so
 * tied weights exist once, and each back end reads the file in the layout it wants. */
#pragma once

#include "formats/tensor.h"

typedef struct weight {
    const char *name; /* of its tensor; slices of one tensor share it */
    const char *data;
    bool mapped; /* whether `data` is in a file, whose pages can be given back */
    dtype type;
    size_t rows; /* a linear layer's outputs, or a table's entries; a vector is one row or column */
    size_t columns; /* its inputs */
    /* In elements. Rows come in runs of `run`, which start `run_stride` apart. */
    size_t row_stride;
    size_t column_stride;
    size_t run;
    size_t run_stride;
} weight;

/* A tensor of rank 2, or of a lower rank as one row. */
weight weight_of(const tensor *whole);

/* Each takes a view whose rows are one run, as a tensor's are. */
weight weight_transposed(weight view);
weight weight_rows(weight view, size_t first, size_t count);
/* `run` rows out of every `period`, starting at `first`: one part of a tensor fused head by head.
 */
weight weight_interleaved(weight view, size_t first, size_t run, size_t period);

/* Whether two views are of the same memory. */
bool weight_same(const weight *a, const weight *b);
/* Whether they hold the same values in the same type, which may take reading both. */
bool weight_equal(const weight *a, const weight *b);

/* The first element of a row. */
static inline const char *weight_row(const weight *view, size_t row) {
    size_t offset = row / view->run * view->run_stride + row % view->run * view->row_stride;
    return view->data + offset * dtype_size(view->type);
}

/* Converts one row. */
void weight_read_row(const weight *view, size_t row, float *out);

/* Converts all of it, row after row. */
void weight_read(const weight *view, float *out);

/* Gives back the file pages under some rows, once they have been read. */
void weight_release_rows(const weight *view, size_t first, size_t count);
