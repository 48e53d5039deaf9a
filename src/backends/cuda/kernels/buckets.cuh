/* What a key's distance from its query adds to their score, for both kinds of attention. */
#pragma once

#include "backends/cuda/kernels/layouts.h"

static __device__ __forceinline__ int bucket_at(const attention_arguments &job, int distance) {
    return job.buckets[job.reach + min(max(distance, -job.reach), job.reach)];
}

/* A source's rows are consecutive. A key that is past its end, and so masked, reads some row. */
static __device__ __forceinline__ float with_position_products(const attention_arguments &job,
                                                               float product, int row, int head,
                                                               int distance, int bucket) {
    const int column = head * job.bucket_count + bucket;
    const int key_row = min(row + distance, job.rows - 1);
    return product + job.by_query.data[(size_t)row * job.by_query.stride + column] +
           job.by_key.data[(size_t)key_row * job.by_key.stride + column];
}
