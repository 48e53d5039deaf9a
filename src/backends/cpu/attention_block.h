/* Attention for a block of queries that share a key/value head. It goes through its keys in spans
 * that are anchored at the first key. In each span it makes three sweeps: scores, a softmax along
 * each row, and the weighted sum of the values. The spans' results merge in order, whichever
 * threads made them, as in flash decoding. A key that a query may not see adds exactly nothing, so
 * a row does not depend on its block. */
#pragma once

#include "backends/cpu/paged.h"
#include "backends/cpu/pass.h"

enum { QUERY_BLOCK = 24, SPAN = 8 * PANEL };

typedef struct query {
    size_t row;
    size_t head;
    key_range seen;
    float scale; /* of its shorts */
} query;

typedef struct query_block {
    const pass *run;
    value_id x;
    const graph_node *subject;
    paged keys;
    paged values;
    size_t count;
    query rows[QUERY_BLOCK];
} query_block;

/* What some keys give a block. */
typedef struct partial partial;

size_t partial_bytes(const graph_node *subject);
size_t block_scratch_bytes(const graph_node *subject);

static inline size_t first_span(const query_block *queries) {
    return queries->rows[0].seen.begin / SPAN;
}

static inline size_t end_span(const query_block *queries) {
    return divide_up(queries->rows[queries->count - 1].seen.end, SPAN);
}

/* Writes its results. */
void attend_block(query_block *job, char *scratch);

/* The same in two stages, so that threads can share the spans. `spans` has a partial for each. */
void attend_one_span(query_block *job, size_t index, char *spans, char *scratch);
void merge_spans(const query_block *job, char *spans);
