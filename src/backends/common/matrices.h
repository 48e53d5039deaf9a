/* What any back end wants to know of a graph's matmuls before it packs their matrices. */
#pragma once

#include "graph/graph.h"

typedef enum matrix_role {
    MATRIX_NONE, /* no matmul uses the weight */
    MATRIX_ORDINARY,
    /* Where an error does most harm for the bytes that avoid it: in the logits, in keys and values
     * that several heads share, in what the outermost layers add to a token's state, and in all
     * that every token reads in a model with experts. */
    MATRIX_HIGH_PRECISION,
    /* A small one that makes a choice, as a router does, or whose errors would add up in a
     * recurrent state. It is never rounded. */
    MATRIX_EXACT,
    /* Any other in a quantized checkpoint. Its values are kept, and only its inputs may be rounded.
     */
    MATRIX_PUBLISHED,
} matrix_role;

/* Fills in a role for each weight. */
void matrix_roles(const graph *network, matrix_role *roles);

/* Fills in `weight_bytes`, `step_bytes`, `body_flops` and `head_flops`. `bytes` has the packed size
 * of each weight, or 0 for one that is no matrix. */
lq_status matrix_costs(const graph *network, const size_t *bytes, lq_model_info *info,
                       lq_error *error);
