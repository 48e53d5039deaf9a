/* What `bench` found, as JSON and for a person. */
#pragma once

#include "bench/timing.h"

typedef struct figures {
    const model_run *run;
    const lq_scheduler_state *state;
    size_t runs;
    timing median;
    double load_seconds;
    size_t peak_bytes;
    lq_limits limits; /* zeros if they were not measured */
} figures;

/* Writes them to --output or standard output, and to --stats. */
lq_status figures_write(const figures *found, lq_error *error);
