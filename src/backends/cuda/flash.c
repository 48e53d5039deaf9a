#include "backends/cuda/flash.h"

#include "base/size.h"

#include <stdio.h>

enum { FEW_QUERIES = 8, MANY_QUERIES = 64, MERGE_THREADS = 128 };

size_t flash_block_queries(size_t group, size_t longest_segment) {
    return group * longest_segment <= FEW_QUERIES ? FEW_QUERIES : MANY_QUERIES;
}

static size_t kernel_head_size(const attention_arguments *job) {
    return job->keys.stride <= 64 ? 64 : job->keys.stride <= 128 ? 128 : FLASH_NARROW_HEAD;
}

static bool is_wide(const attention_arguments *job) {
    return job->keys.stride > FLASH_NARROW_HEAD;
}

/* The blocks that each block of queries has: one for each key head and each part of its values, or
 * with wide keys, each share of its queries. */
static size_t variants_of(const attention_arguments *job, size_t block_queries) {
    if (is_wide(job)) return (size_t)job->keys.heads * divide_up(block_queries, WIDE_QUERIES);
    size_t part = FLASH_VALUE_PART(kernel_head_size(job));
    return (size_t)job->keys.heads * divide_up((size_t)job->values.stride, part);
}

static size_t span_bytes(const attention_arguments *job) {
    size_t floats = (size_t)job->values.stride + FLASH_SPAN_EXTRA;
    return (size_t)job->rows * (size_t)job->heads * floats * sizeof(float);
}

/* Spans get blocks of their own only where the queries are too few to fill the card. */
static size_t spans_of(const gpu *card, const attention_arguments *job, size_t block_queries) {
    enum { BLOCKS_TO_FILL = 4, MOST_SCRATCH = 64 << 20 };
    size_t blocks = (size_t)job->block_count * variants_of(job, block_queries);
    size_t seen = (size_t)job->before + block_queries + (size_t)job->after;
    size_t spans =
        min_size(divide_up((size_t)job->most_keys, FLASH_SPAN), divide_up(seen, FLASH_SPAN) + 1);
    size_t warps = blocks * divide_up(block_queries, 16);
    bool splits = warps < BLOCKS_TO_FILL * gpu_get_info(card)->processors &&
                  spans * span_bytes(job) <= MOST_SCRATCH;
    return splits ? spans : 1;
}

size_t flash_scratch_bytes(const gpu *card, const attention_arguments *job, size_t block_queries) {
    size_t spans = spans_of(card, job, block_queries);
    return spans > 1 ? spans * span_bytes(job) : 0;
}

void launch_flash(gpu_stream *stream, const attention_arguments *job, size_t block_queries,
                  uint16_t *operand) {
    size_t spans = spans_of(gpu_of(stream), job, block_queries);
    flash_arguments all = {.attention = *job, .operand = operand, .spans = (int)spans};
    char kernel[64] = "flash_wide";
    gpu_grid grid = {.x = (size_t)job->block_count,
                     .y = variants_of(job, block_queries),
                     .z = spans,
                     .threads = WIDE_THREADS,
                     .shared = WIDE_BYTES};
    if (!is_wide(job)) {
        size_t size = kernel_head_size(job);
        bool adjusted = job->biases || job->softcap != 0;
        size_t queries = adjusted ? MANY_QUERIES : block_queries; // one warp alone would spill
        snprintf(kernel, sizeof kernel, "flash_%zu_%zu_%d", size, queries, adjusted);
        grid.threads = divide_up(queries, 16) * WARP;
        grid.shared = 2 * FLASH_STAGE_BYTES(size) + FLASH_QUERY_BYTES(size, queries);
    }
    gpu_launch(stream, kernel, grid, &all);
    if (spans == 1) return;
    size_t pairs = (size_t)job->heads * (size_t)job->values.stride / 2;
    grid = (gpu_grid){
        .x = (size_t)job->rows, .y = divide_up(pairs, MERGE_THREADS), .threads = MERGE_THREADS};
    gpu_launch(stream, "merge_spans", grid, &all);
}
