/* Makes weights lose less by being rounded, through two changes that would leave an exact product
 * as it is: per-channel smoothing, as in SmoothQuant, and centering the matrix of the logits. Both
 * come from the weights alone, so they need no calibration text. */
#pragma once

#include "base/pool.h"
#include "graph/graph.h"

/* What a back end does to a matrix. */
typedef enum weight_rounding {
    ROUNDING_NONE,
    ROUNDING_FLOAT,   /* to a shorter float */
    ROUNDING_INTEGER, /* it is quantized */
    ROUNDING_COARSE,  /* to so few bits that a better balance is worth a slower start */
} weight_rounding;

/* Each has a float for each input channel, or is NULL. The back end stores
 * (weight - center) / balance, multiplies inputs by the balance, and starts each output from
 * input · center. Linear layers that read one value have the same `balance` pointer. */
typedef struct smoothing {
    const float *center;
    const float *balance;
} smoothing;

/* `rounding` and `found` have an entry for each weight, and `found` starts zeroed. Its arrays lie
 * in `memory`. */
lq_status smoothing_find(const graph *network, const weight_rounding *rounding, pool *workers,
                         arena *memory, smoothing *found, lq_error *error);
