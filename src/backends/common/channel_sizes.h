/* Estimates the mean square of each channel of a graph's values, from its weights alone. It takes
 * the channels of an input to be independent. That is crude, but it finds the few channels that are
 * far larger than the rest, which is what smoothing needs. */
#pragma once

#include "base/pool.h"
#include "graph/graph.h"

/* `squares` has an entry for each node, and starts zeroed. Each that is `wanted` receives a float
 * for every channel, in `memory`. A `thorough` estimate follows values back to the embeddings, and
 * reads most matrices once. Any other knows only a norm's own gain and bias. No result depends on
 * the number of threads. False for want of memory. */
bool channel_sizes_find(const graph *network, const bool *wanted, bool thorough, pool *workers,
                        arena *memory, float **squares);

/* For each input channel, the mean over a sample of a matrix's rows: of the weights, or of their
 * squares about `center`, which may be NULL. `mean` starts zeroed, and `row` is scratch. */
void channel_average(const weight *view, bool squared, const float *center, float *row,
                     float *mean);
