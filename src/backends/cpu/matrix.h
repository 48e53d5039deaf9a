/* A linear layer's weights, in the panels that the matmul reads. */
#pragma once

#include "base/pool.h"
#include "graph/weight.h"
#include "kernels/kernels.h"

typedef struct matrix {
    const weight *source; /* NULL in a blank entry */
    panel_format format;
    char *data; /* panel after panel */
} matrix;

static inline size_t matrix_panels(const matrix *packed) {
    return divide_up(packed->source->rows, PANEL);
}

static inline size_t matrix_bytes(const matrix *packed) {
    return packed->source
               ? matrix_panels(packed) * panel_bytes(packed->format, packed->source->columns)
               : 0;
}

/* Where a panel reaches depth k, a multiple of DEPTH_STEP. */
static inline char *matrix_at(const matrix *packed, size_t panel, size_t k) {
    return packed->data + panel * panel_bytes(packed->format, packed->source->columns) +
           panel_bytes(packed->format, k);
}

/* Fills each matrix's data from its source, and gives back the file's pages as it goes. */
lq_status matrices_pack(const kernels *set, pool *workers, const matrix *all, size_t count,
                        lq_error *error);

/* weight_read_row for part of a row, at the speed of the kernels. */
void read_weights(const kernels *set, const weight *view, size_t row, size_t first, size_t count,
                  float *out);
