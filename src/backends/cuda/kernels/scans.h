/* The arguments of the kernels that take a recurrent state through a step's tokens: see OP_CONVOLVE
 * and OP_ATTEND_LINEAR in graph/graph.h. */
#pragma once

#include "backends/cuda/kernels/layouts.h"
#include "base/activation.h"

enum {
    RUN_TOKENS = 16,
    CONVOLVE_TAPS = 16, /* at most; only a segment's first run reaches back to the state */
    CONVOLVE_THREADS = 128,
    SCAN_HELD = 128, /* channels of a key whose state lies in registers, if it has so many */
    SCAN_STAGES = 4, /* tokens whose query and key are in shared memory */
    SCAN_LARGEST_KEY = 512,
};

/* Up to RUN_TOKENS tokens of a segment. */
typedef struct token_run {
    char *page;       /* of its sequence's recurrent states */
    int first, count; /* the rows of the whole segment */
    int skipped;      /* how many of them come before the run */
} token_run;

/* A step's runs. The first run of each segment is listed before all the others. */
typedef struct token_runs {
    const token_run *items;
    int count, segments;
} token_runs;

/* The state is [taps - 1][width], earliest first. */
typedef struct convolve_arguments {
    token_runs runs;
    size_t offset; /* of the state in a page, in bytes */
    float_rows input, output;
    const float *weights; /* [taps][width] */
    const float *bias;    /* or NULL */
    int width, taps;
    activation activate;
} convolve_arguments;

/* The state lies in strips of up to WARP columns of one head, each as [key_size][its columns]. */
typedef struct linear_attention_arguments {
    token_runs runs;
    size_t offset;
    float_rows queries, keys, values, steps, rates, output;
    const float *log_decays;
    const float *skips; /* or NULL */
    int heads, key_heads, key_size, value_size;
    int key_stride; /* from one head of queries or keys to the next; a multiple of 4 */
    bool delta_rule;
} linear_attention_arguments;
