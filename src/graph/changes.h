/* What an adapter does to a graph, node by node. Its shapes stay as they are. */
#pragma once

#include "graph/graph.h"

typedef struct node_change {
    value_id node; /* an OP_LINEAR, OP_EMBED or OP_NORM */
    /* In place of the node's own, where they have data. */
    weight weights[NODE_WEIGHTS];
    /* If `down` has data, an OP_LINEAR's sums go on, before its bias, through the terms of
     * (input · downᵀ · scale) · upᵀ in ascending order. */
    weight down, up;
    float scale;
} node_change;

typedef ARRAY(node_change) change_list; /* in the order of their nodes */

/* For a graph that is built, and not yet shared: gives the nodes their new weights, and drops those
 * that no node has any more. No change may have a `down`. Fails only for want of memory. */
lq_status graph_apply_changes(graph *model, const change_list *changes, lq_error *error);
