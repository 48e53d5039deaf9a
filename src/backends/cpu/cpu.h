/* The back end that runs a graph on this machine's CPUs. */
#pragma once

#include "backends/backend.h"

/* Packs the weights. The graph, and the files that its tables lie in, must outlive the engine.
 * Fills in `kernels` and what cpu_measure does. */
lq_status cpu_open(const graph *network, lq_precision precision, size_t threads,
                   lq_model_info *info, engine **opened, lq_error *error);

/* Fills in the counts of bytes and operations, without reading a weight. */
lq_status cpu_measure(const graph *network, lq_precision precision, lq_model_info *info,
                      lq_error *error);
