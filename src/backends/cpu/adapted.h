/* Runs the adapters of a pass's rows. A linear step first multiplies each row by its adapter's down
 * matrices. Then each panel of the matmul takes in the up matrix while it is in the cache. */
#pragma once

#include "backends/cpu/adapter.h"

struct pass;
struct bump_allocator;
struct linear_job;
struct step;

/* Neighbouring rows that have one adapter, or none. */
typedef struct adapter_run {
    const engine_adapter *adapter;
    size_t first, count;
} adapter_run;

/* Zeroed if no row has an adapter. */
typedef struct adapted_rows {
    adapter_run *runs;
    size_t run_count;
    size_t *run_of; /* for each row */
    float *shrunk;  /* for each layer of a step and each row, its product with `down` */
    size_t shrunk_stride;
} adapted_rows;

/* What the adapters do to one linear layer. */
typedef struct layer_update {
    const kernels *set;
    const adapted_rows *rows;
    value_id node;
    operand input;
    float *shrunk;
    const float *bias; /* the layer's, if some adapter has another, so that it is added here */
} layer_update;

enum { STEP_MOST_LAYERS = 6 };

void adapted_lay_out(struct pass *run, struct bump_allocator *from);
/* Finds the runs among all the tokens, or only among the outputs. */
void adapted_find_runs(struct pass *run, bool narrowed);
/* Comes before a linear step's job runs, and points its layers at `updates` where need be. */
void adapted_begin_linear(const struct pass *run, const struct step *planned,
                          struct linear_job *job, layer_update updates[STEP_MOST_LAYERS]);

/* Some rows' sums in one panel of a layer. */
typedef struct panel_sums {
    size_t panel, columns;
    size_t first_row, rows;
    float *output;
    size_t output_stride;
} panel_sums;

void adapted_update_panel(const layer_update *update, const panel_sums *sums);

/* What a row's adapter does to a node, or NULL. */
static inline const packed_change *adapted_change(const adapted_rows *rows, value_id x,
                                                  size_t row) {
    const engine_adapter *adapter = rows->runs ? rows->runs[rows->run_of[row]].adapter : NULL;
    return adapter ? adapter->changes[x] : NULL;
}
