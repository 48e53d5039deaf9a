/* A weight is a rows × columns view into a checkpoint. Slicing and transposing move no data, so
 * tied weights exist once, and each back end reads the file in the layout it wants. */
#pragma once

#include "formats/encoded/encoding.h"

/* An element's indices in its tensor. */
typedef struct tensor_place {
    size_t matrix; /* in a stack; otherwise 0 */
    size_t row;
    size_t column;
} tensor_place;

typedef struct weight {
    const char *name; /* of its tensor; slices of one tensor share it */
    const char *data;
    bool mapped; /* whether `data` is in a file, whose pages can be given back */
    /* Of the elements. Only a plain weight's is f32, f16 or bf16, so a back end may take those as
     * they lie, and must leave any other to weight_read_row. */
    dtype type;
    size_t rows; /* a linear layer's outputs, or a table's entries; a vector is one row or column */
    size_t columns; /* its inputs */
    /* In elements. Rows come in runs of `run`, which start `run_stride` apart. */
    size_t row_stride;
    size_t column_stride;
    size_t run;
    size_t run_stride;

    /* If not 0, there are this many such matrices, `stack_stride` elements apart, as a layer's
     * experts are. Slicing applies to them all. Take one with weight_from_stack to read it. */
    size_t stack;
    size_t stack_stride;
    /* If not NULL, the stack is these matrices, each in a tensor of its own. They agree in shape
     * and type, and must outlive the weight. It can't be sliced. */
    const struct weight *members;
    const tensor_encoding *encoding; /* its tensor's; NULL if it is plain */

    /* Where it lies in its tensor: see weight_place. */
    tensor_place origin; /* of the first element */
    bool transposed;
    size_t run_period;   /* rows of the tensor from one run to the next */
    size_t stack_period; /* and from one matrix to the next, in a stack that is cut from one */
} weight;

/* A tensor of rank 2, one of a lower rank as one row, or one of rank 3 as a stack. */
weight weight_of(const tensor *whole);
/* Of a weight that is no stack, matrix 0 is the weight itself. */
weight weight_from_stack(weight view, size_t index);
weight weight_of_members(const weight *members, size_t count);
weight weight_columns(weight view, size_t first, size_t count);

/* Each takes a view whose rows are one run, as a tensor's are. */
weight weight_transposed(weight view);
weight weight_rows(weight view, size_t first, size_t count);
/* `run` rows out of every `period`, from `first` on: one part of a tensor fused head by head. */
weight weight_interleaved(weight view, size_t first, size_t run, size_t period);
/* A matrix as a stack of `count` equal runs of its rows, as for each head. */
weight weight_stacked(weight view, size_t count);

static inline size_t weight_matrices(const weight *view) {
    return view->stack ? view->stack : 1;
}

/* Which element of the tensor this one is. That finds its scale, or its part of an adapter. */
tensor_place weight_place(const weight *view, size_t row, size_t column);

/* Whether two views are of the same memory. */
bool weight_same(const weight *a, const weight *b);
/* Whether they are known to hold the same values in the same type, which may take reading both. */
bool weight_equal(const weight *a, const weight *b);

/* The first element of a row. */
static inline const char *weight_row(const weight *view, size_t row) {
    size_t offset = row / view->run * view->run_stride + row % view->run * view->row_stride;
    return view->data + offset * dtype_size(view->type);
}

/* The values of one row. This defines every encoding: any other decoder must give its bits. */
void weight_read_row(const weight *view, size_t row, float *out);

/* f16 or bf16 if that is how all its values are stored, and otherwise f32. */
dtype weight_value_type(const weight *view);
/* Whether a row of it lies across many stored rows, so that its transpose is faster to read. */
bool weight_lies_by_columns(const weight *view);

/* Whether it was stored as codes. */
bool weight_is_quantized(const weight *view);
/* The scheme that all its rows and matrices are quantized in, if they can be kept in panels: each
 * row must begin a block and run along a stored row. Otherwise NULL, and it is read as floats. */
const code_scheme *weight_scheme(const weight *view);
/* For a matrix with a scheme: the codes of a row, from a multiple of CODE_BLOCK on. They come in
 * the order in which they are stored. */
void weight_read_codes(const weight *view, size_t row, size_t first, code_block *out);
/* Writes one panel of such a matrix, as code_panel.h lays it out. */
void weight_pack_codes(const weight *view, const code_scheme *scheme, size_t panel, char *out);
/* For each place in that order, the column that it is; NULL if they are the same. */
static inline const uint32_t *weight_column_order(const weight *view) {
    return view->encoding ? view->encoding->column_order : NULL;
}

/* The values of one matrix, row after row. */
void weight_read(const weight *view, float *out);

/* Gives back the file pages under some rows of each matrix, once they have been read. */
void weight_release_rows(const weight *view, size_t first, size_t count);
