/* Attention with the CPU's bits, over queries and a cache in f32. A key that a query may not see
 * has the weight 0, and tokens that no query of a block sees are not read. Like keys, queries hold
 * 0 in the channels past their head's size. */
#pragma once

#include "backends/cuda/gpu.h"
#include "backends/cuda/kernels/layouts.h"

/* The most queries that a query_block may hold, in a step whose longest segment has that many
 * rows. The functions below take it as `block_queries`. A block may be empty. */
size_t exact_attention_block_queries(size_t group, size_t longest_segment);

/* Reads no pointer of the job. It may be 0. */
size_t exact_attention_scratch_bytes(const gpu *card, const attention_arguments *job,
                                     size_t block_queries);

/* One launch, or two if a few queries' spans of keys are shared out. A row's keys are those of
 * `before` and `after` that lie below its `keys`, and there is at least one. */
void exact_attention(gpu_stream *stream, const attention_arguments *job, size_t block_queries);
