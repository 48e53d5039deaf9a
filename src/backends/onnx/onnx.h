/* Writes a model's graph as ONNX files, with standard operators alone. */
#pragma once

#include "backends/onnx/graph_set.h"
#include "graph/graph.h"

/* A graph, and the facts about its inputs that the scheduler would otherwise apply. */
typedef struct onnx_subject {
    const graph *network;
    const char *architecture;
    size_t context; /* 0 if there is no limit */
    bool takes_types;
    bool positions_follow_pad;
    int32_t pad_id;
    int32_t start_id; /* of an unrolled translation, or of INPUT_SHIFTED_IDS */
} onnx_subject;

/* Whether a node has a lowering. onnx_choose_graphs asks it of each. */
node_check onnx_supports;

/* Gives the set's sizes and opset their defaults, and names its graphs, in the arena. What those
 * can't express is refused by name. */
lq_status onnx_choose_graphs(arena *memory, const onnx_subject *subject, graph_set *set,
                             lq_error *error);
/* Writes the chosen graphs into the folder, and names the weights file if they need one. That file
 * does not depend on the shapes. */
lq_status onnx_write(arena *memory, const onnx_subject *subject, graph_set *set, const char *folder,
                     lq_progress_callback progress, void *user, lq_error *error);
