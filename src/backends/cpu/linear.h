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
/* `scratch` has that many bytes for each thread. */
void linear_run(const kernels *set, pool *workers, char *const *scratch, const linear_job *job);

/* One task of a job that has one part, for a caller that shares out its own work. */
typedef struct panel_task {
    const linear_job *job; /* of at most LINEAR_MOST_ROWS rows; its output has only this panel */
    size_t panel;
    const char *next; /* the panel that the thread is likely to take next, or NULL */
} panel_task;

void linear_run_panel(const kernels *set, panel_task task, char *scratch);
