/* Makes weights lose less by being rounded, through two changes that would leave an exact product
 * as it is. Both come from the weights alone, so they need no calibration text. */
#pragma once

#include "backends/cpu/matrix.h"
#include "graph/graph.h"

/* Fills in the `center` and `balance` of each matrix that gains by them. They lie in `memory`. */
lq_status condition_matrices(const graph *network, const kernels *set, pool *workers,
                             matrix *matrices, arena *memory, lq_error *error);
