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
} matrix;

static inline size_t matrix_panels(const matrix *packed) {
    return divide_up(packed->source->rows, PANEL);
}

/* Those of every matrix in a stack. */
static inline size_t matrix_all_panels(const matrix *packed) {
    return packed->source ? weight_matrices(packed->source) * matrix_panels(packed) : 0;
}

static inline size_t matrix_bytes(const matrix *packed) {
    if (!packed->source) return 0;
    return checked_multiply(matrix_all_panels(packed),
                            panel_bytes(packed->format, packed->source->columns));
}

static inline size_t matrix_most_spill(const matrix *packed) {
    if (!packed->source || !panel_is_bf16(packed->format)) return 0;
    return checked_multiply(matrix_all_panels(packed),
                            plain_bf16_bytes(packed->source->columns) / 4);
}

/* Where a panel reaches depth k, a multiple of DEPTH_STEP. */
static inline char *matrix_at(const matrix *packed, size_t panel, size_t k) {
    return packed->data + panel * panel_bytes(packed->format, packed->source->columns) +
           panel_bytes(packed->format, k);
}

/* One matrix of a stack. Its source still tells only its shape. */
static inline matrix matrix_from_stack(const matrix *packed, size_t index) {
    matrix one = *packed;
    one.data = matrix_at(packed, index * matrix_panels(packed), 0);
    return one;
}

/* Whether one prepared input serves both. */
static inline bool matrices_share_input(const kernels *set, const matrix *a, const matrix *b) {
    const multiplier *of_a = &set->formats[a->format];
    const multiplier *of_b = &set->formats[b->format];
    return of_a->prepare == of_b->prepare && of_a->short_sum == of_b->short_sum &&
           a->center == b->center && a->balance == b->balance;
}

/* Fills each matrix's data from its source, and gives back the file's pages as it goes. `spill` has
 * room for the matrix_most_spill of them all, and `*spilled` receives how much of it was used. It
 * lies in the same allocation as their data, which can then be moved as a whole. No byte depends on
 * the number of threads. */
lq_status matrices_pack(const kernels *set, pool *workers, const matrix *all, size_t count,
                        char *spill, size_t *spilled, lq_error *error);

/* weight_read_row for part of a row, at the speed of the kernels. */
void read_weights(const kernels *set, const weight *view, size_t row, size_t first, size_t count,
                  float *out);
