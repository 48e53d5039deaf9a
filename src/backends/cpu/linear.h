/* Linear layers: blocks a matmul for the caches, and shares it out among threads. */
#pragma once

#include "backends/cpu/matrix.h"

enum { LINEAR_MAX_PARTS = 3, LINEAR_MOST_ROWS = 256 /* in one thread's task */ };

typedef struct layer {
    const matrix *weights;
    const float *bias;                 /* may be NULL */
    const struct layer_update *update; /* likewise: see adapted.h */
} layer;

/* output = activate(main) · factor + addend */
typedef struct linear_part {
    layer main;
    activation activate;
    layer factor; /* its weights may be NULL */
    operand addend;
    float *output; /* with room for whole vectors; not the input or the addend */
    size_t output_stride;
} linear_part;

/* Layers that read the same prepared input. */
typedef struct linear_job {
    const char *input; /* as linear_prepare leaves it, if they need that */
    size_t input_stride;
    size_t rows;
    linear_part parts[LINEAR_MAX_PARTS];
    size_t part_count;
} linear_job;

/* Bytes from one prepared row to the next; 0 if the layer reads plain floats. */
size_t linear_prepared_stride(const kernels *set, const matrix *weights);
void linear_prepare(const kernels *set, const matrix *weights, const float *row, char *prepared);

size_t linear_scratch_bytes(void);
/* `scratch` has that many bytes for each thread. Returns the most tasks that it could be cut into.
 */
size_t linear_run(const kernels *set, pool *workers, char *const *scratch, const linear_job *job);

/* One of 1, 2 or 4 equal parts of a panel's columns. */
typedef struct column_slice {
    size_t index, count;
} column_slice;

typedef struct column_range {
    size_t begin, count;
} column_range;

static inline size_t column_slices_for(size_t threads) {
    return threads >= PANEL_VECTORS ? PANEL_VECTORS : threads >= 2 ? 2 : 1;
}

/* Its columns in the panel, of which there may be none at the end of a matrix. */
static inline column_range slice_of_panel(const matrix *weights, size_t panel, column_slice slice) {
    size_t columns = min_size(PANEL, weights->source->rows - panel * PANEL);
    size_t width = PANEL / slice.count, begin = min_size(columns, slice.index * width);
    return (column_range){.begin = begin, .count = min_size(width, columns - begin)};
}

/* One task of a job that has one part, for a caller that shares out its own work. */
typedef struct panel_task {
    const linear_job *job; /* of at most LINEAR_MOST_ROWS rows; its output has only this panel */
    size_t panel;
    column_slice columns;
    const char *next; /* the panel that the thread is likely to take next, or NULL */
} panel_task;

void linear_run_panel(const kernels *set, panel_task task, char *scratch);
