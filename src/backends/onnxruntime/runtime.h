/* What this back end's files share. */
#pragma once

#include "backends/onnxruntime/batch_cache.h"
#include "backends/onnxruntime/onnxruntime.h"

typedef struct runtime_engine {
    engine base;
    runtime_options options; /* whose strings last only while it is being opened */
    device place;
    program programs[ROLES];
    cache_format caches[2]; /* by side */
} runtime_engine;

struct sequence {
    row_ref cached[2];     /* by side */
    size_t reserved;       /* bytes */
    int32_t translation[]; /* what an unrolled graph gave */
};

/* Consecutive tokens of a segment that go through a graph as one row. */
typedef segment piece;

typedef struct runtime_session {
    session base;
    const runtime_engine *model;
    size_t reserved;     /* bytes */
    cache_pool pools[2]; /* by side */

    /* For the batch that is running. */
    const batch *work;
    ARRAY(size_t) output_of; /* for each token, or NOT_FOUND */
    ARRAY(piece) remaining;  /* of each segment */
    ARRAY(piece) pieces;
    ARRAY(row_ref *) refs;
    ARRAY(ort_value *) values;
    ARRAY(float) results;
    ARRAY(int32_t) choices;
} runtime_session;

/* Which side's cache a port is part of. False if it is none, or lacks the prefix. */
bool port_in_cache(const port *subject, span prefix, token_side *which);

lq_status runtime_run(session *base, const batch *work, batch_result *result, lq_error *error);
/* Runs one graph over some pieces, and keeps their results and their cache. */
lq_status runtime_call(runtime_session *self, graph_role role, const piece *pieces, size_t count,
                       lq_error *error);

static inline bool is_further_head(const runtime_options *options, head_kind head) {
    return head != HEAD_HIDDEN && head == options->set.further_head;
}

/* Of a row of a head's result. */
static inline size_t runtime_width(const runtime_options *options, head_kind head) {
    if (is_further_head(options, head)) return options->set.further_width;
    return head == HEAD_LOGITS ? options->vocabulary : options->width;
}
