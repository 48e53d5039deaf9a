/* On a machine with several NUMA nodes, keeps the weights that each node's threads read in that
 * node's own memory. It changes no result, so whatever the system refuses is passed over. */
#pragma once

#include "backends/cpu/pass.h"
#include "base/topology.h"

typedef void (*place_part)(void *context, char *first, char *end, size_t node);

/* Says which node reads each part of a linear step's matrices, when it has few rows. */
void placement_of_step(const cpu_engine *model, const step *planned, const topology *machine,
                       place_part place, void *context);

/* Call it once the heads are planned, and before any weight is written. Experts, which any thread
 * may read, are spread evenly over the nodes. */
void place_weights(const cpu_engine *model, size_t threads);
