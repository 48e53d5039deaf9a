/* Mamba-2, and what Gated DeltaNet takes from it.
 *
 *   gate, x, B, C, dt = projections;  x, B, C = activate(convolution(x, B, C))
 *   step = softplus(dt + dt_bias);  S = S · exp(step · A) + B ⊗ x · step;  y = Sᵀ C + D · x
 *   result = projection(norm(y · silu(gate))) */
#pragma once

#include "models/common/decoder.h"

typedef struct mamba {
    size_t heads, head_size, state_size;
    size_t groups; /* of heads, which share B and C */
    size_t norm_groups;
    size_t taps;
    bool projection_bias, convolution_bias;
    activation activate;
} mamba;

value_id mamba_mixer(builder *b, const decoder *model, const mamba *layer, value_id x,
                     const char *module);

/* softplus(x · matrixᵀ + bias + dt_bias), with an output for each head. `bias` may be NO_WEIGHT. */
value_id time_steps(builder *b, value_id x, weight matrix, weight bias);
/* A, which is -exp(A_log). */
weight log_decays(builder *b, size_t heads);
