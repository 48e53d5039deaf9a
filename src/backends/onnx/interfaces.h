/* What each kind of graph takes and gives, around the lowered model. */
#pragma once

#include "backends/onnx/lowering.h"
#include "backends/onnx/onnx.h"

/* `l` has its circuit, model, weights, math and zeroed arrays. */
void build_graph(lowering *l, const onnx_subject *subject, const graph_set *set, graph_role role);
