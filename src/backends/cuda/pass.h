/* One run of a program over a batch: its sizes, and where everything lies on the card. */
#pragma once

#include "backends/cuda/engine.h"
#include "backends/cuda/logits.h"
#include "backends/cuda/recurrent.h"

/* The blocks of queries for one number of heads that share a key head. */
typedef struct query_blocks {
    size_t queries; /* the most in a block */
    size_t count;
    const query_block *items;
} query_blocks;

/* Its launches depend on nothing but the head and the sizes, so equal sizes can share a graph. The
 * arrays are the host's. The pointers in them, and the others, are the card's. */
typedef struct cuda_pass {
    const cuda_engine *model;
    const program *code;
    gpu_stream *stream;

    size_t tokens, outputs;
    size_t most_keys;       /* that any row has, rounded up */
    query_blocks *blocks;   /* for each of the program's sharings */
    lstm_segment *segments; /* longest first; NULL if the program has no LSTM */
    size_t segment_count;
    token_runs runs;            /* none if the program has no scan */
    logits_arguments reduction; /* with no rows if whole rows are wanted */

    /* In the step's upload. */
    int *overflows; /* for each token; they follow the summaries, and are downloaded with them */
    const int32_t *inputs[TOKEN_INPUTS];
    const int *chosen;               /* for each output, its token */
    float_rows *angles;              /* for each rotary */
    const row_place **places;        /* for each page_set */
    char *const *pages;              /* every set's tables */
    const lstm_segment **recurrents; /* for each of the program's recurrences */

    /* In the session's working memory. */
    char **slots; /* for each of the program's buffers */
    void *scratch;
    float_rows alignments;

    size_t *tilings; /* for each of the program's shapes */
} cuda_pass;

/* Rounds up to 1, 2, 3, 4, 6, 8, 12, 16 and so on, so that near sizes count as one. */
static inline size_t size_class(size_t size) {
    size_t power = 1;
    while (2 * power < size) power *= 2;
    return size <= power + power / 2 ? power + power / 2 : 2 * power;
}

static inline size_t rows_of(const cuda_pass *run, const instruction *subject) {
    return subject->narrowed ? run->outputs : run->tokens;
}

float_rows pass_floats(const cuda_pass *run, rows_ref rows);
/* Needs only the sizes. */
size_t pass_scratch_bytes(const cuda_pass *run);
/* Launches one instruction, or none if it has no rows. */
void pass_launch(const cuda_pass *run, const instruction *subject);
