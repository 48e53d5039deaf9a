/* A linear layer's weights, in the panels that the matmul reads. */
#pragma once

#include "base/pool.h"
#include "graph/weight.h"
#include "kernels/kernels.h"

typedef struct matrix {
    const weight *source; /* NULL in a blank entry */
    panel_format format;
    char *data; /* panel after panel, and in a stack matrix after matrix */
    /* For each k, or NULL: see smoothing.h. The panels hold (weight - center) / balance. Inputs
     * are multiplied by the balance, and each output starts from input · center. */
    const float *center;
    const float *balance;
    /* Of a coded format. If `order` is not NULL, it has the input that each k stands for, matrix
     * after matrix. */
    const code_scheme *scheme;
    const uint32_t *order;
} matrix;

static inline size_t matrix_panels(const matrix *packed) {
    return divide_up(packed->source->rows, PANEL);
}

/* Those of every matrix in a stack. */
static inline size_t matrix_all_panels(const matrix *packed) {
    return packed->source ? weight_matrices(packed->source) * matrix_panels(packed) : 0;
}

/* The size of a panel's first `depth` values of k. */
static inline size_t matrix_panel_bytes(const matrix *packed, size_t depth) {
    return packed->scheme ? code_panel_bytes(packed->scheme, depth)
                          : panel_bytes(packed->format, depth);
}

static inline size_t matrix_bytes(const matrix *packed) {
    if (!packed->source) return 0;
    return checked_multiply(matrix_all_panels(packed),
                            matrix_panel_bytes(packed, packed->source->columns));
}

static inline size_t matrix_most_spill(const matrix *packed) {
    if (!packed->source || !panel_is_bf16(packed->format)) return 0;
    return checked_multiply(matrix_all_panels(packed),
                            plain_bf16_bytes(packed->source->columns) / 4);
}

/* Where a panel reaches depth k, which begins a block. */
static inline char *matrix_at(const matrix *packed, size_t panel, size_t k) {
    return packed->data + panel * matrix_panel_bytes(packed, packed->source->columns) +
           (k ? matrix_panel_bytes(packed, k) : 0);
}

/* One matrix of a stack. Its source still tells only its shape. */
static inline matrix matrix_from_stack(const matrix *packed, size_t index) {
    matrix one = *packed;
    one.data = matrix_at(packed, index * matrix_panels(packed), 0);
    if (one.order) one.order += index * one.source->columns;
    return one;
}

/* Whether one prepared input serves both. */
bool matrices_share_input(const kernels *set, const matrix *a, const matrix *b);

/* Fills each matrix's data from its source, and gives back the file's pages as it goes. `spill` has
 * room for the matrix_most_spill of them all, and `*spilled` receives how much of it was used. It
 * lies in the same allocation as their data, which can then be moved as a whole. No byte depends on
 * the number of threads. */
lq_status matrices_pack(const kernels *set, pool *workers, const matrix *all, size_t count,
                        char *spill, size_t *spilled, lq_error *error);

/* weight_read_row for part of a row, at the speed of the kernels. */
void read_weights(const kernels *set, const weight *view, size_t row, size_t first, size_t count,
                  float *out);
