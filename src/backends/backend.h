/* What the scheduler asks of anything that can run a model. An engine is a model made ready to run:
 * immutable, and shared between threads. A session holds one scheduler's buffers and cache, and is
 * used by one thread at a time. */
#pragma once

#include "base/pool.h"
#include "graph/changes.h"

/* The cached state of one stream of tokens: the cross-attention keys and values of its source, and
 * the keys, values and recurrent state of the target tokens that it has been given. */
typedef struct sequence sequence;
typedef struct session session;
typedef struct engine engine;
/* An adapter's changes, made ready for one engine: immutable, and shared between threads. */
typedef struct engine_adapter engine_adapter;

/* ---- Batches ---- */

/* Consecutive rows of a batch that belong together. A source is always whole. */
typedef struct segment {
    sequence *state; /* NULL for a source, unless the head is HEAD_CROSS_CACHE */
    size_t first;
    size_t count;
    /* May be NULL. A sequence has the same one all its life. Segments that share one run faster if
     * they are neighbours. */
    const engine_adapter *adapter;
} segment;

enum { NO_TARGET = -1 };

/* What is wanted of one row of logits. A back end may always give more. */
typedef struct logit_request {
    bool all;
    /* This many of the best allowed tokens above -infinity, and all that tie with the last. It may
     * be 0, and may exceed the vocabulary. */
    size_t top;
    int32_t target;          /* a token that is wanted in any case, or NO_TARGET */
    const uint32_t *allowed; /* bit id % 32 of word id / 32, or NULL for every token */
} logit_request;

/* A row of logits, whole or reduced to some of its tokens. It has a NaN if it follows from a key or
 * value that was too large for the cache. */
typedef struct logit_row {
    const float *values;
    const int32_t *ids; /* of the values, ascending; NULL for the whole row */
    size_t count;
    bool summed; /* whether the next two are given, as they must be for a reduced row */
    float max;   /* over the whole row, allowed or not, passing over NaN */
    float total; /* of exp(logit - max) over it; NaN if a logit is NaN or +infinity */
} logit_row;

typedef struct batch {
    head_kind head;
    const segment *segments;
    size_t segment_count;
    size_t tokens;
    const int32_t *inputs[TOKEN_INPUTS]; /* all in range */
    const int32_t *live_lengths;         /* see rotary.h */
    const size_t *outputs;               /* the rows whose result is wanted, ascending */
    size_t output_count;
    const logit_request *requests; /* for each output of HEAD_LOGITS; NULL asks for whole rows */
} batch;

/* In the host's memory, and valid until the session next runs. */
typedef struct batch_result {
    const float *values; /* a whole row for each output */
    size_t width;
    size_t stride;
    const logit_row *logits; /* in place of `values`, if the back end answers the `requests` */
    const int32_t *choices;  /* in place of `values`, if the engine `chooses` */
    const float *alignments; /* additive attention over the source, for each token; or NULL */
    size_t alignment_stride;
} batch_result;

static inline logit_row batch_logits(const batch_result *result, size_t output) {
    if (result->logits) return result->logits[output];
    return (logit_row){.values = result->values + output * result->stride, .count = result->width};
}

/* ---- Sequences ---- */

/* How much a sequence is to hold. */
typedef struct sequence_size {
    size_t source;
    size_t target; /* in all, with those that it has */
    size_t step;   /* the most target tokens in one run, which bounds what a window needs */
} sequence_size;

/* A recurrent state is overwritten, and pages behind a sliding window are freed, so a sequence with
 * either can go back only to where it has a snapshot. It has at most one of each kind. */
typedef enum snapshot_kind {
    SNAPSHOT_DRAFT,  /* before drafted tokens; it lasts until the next rewind */
    SNAPSHOT_CHUNK,  /* before the latest chunk of the prompt */
    SNAPSHOT_BRANCH, /* where the prompt parted from an earlier one */
    SNAPSHOT_TURN,   /* after a conversation's last message, before the answer's opening */
    SNAPSHOT_PROMPT, /* after the prompt */
    SNAPSHOT_KINDS
} snapshot_kind;

/* common/pages.h has these ready-made. */
typedef struct sequence_methods {
    /* A new sequence, or one that shares all that `parent` holds. NULL if memory ran out. */
    sequence *(*open)(session *self, const sequence *parent);
    void (*close)(session *self, sequence *state);
    /* Readies it for the next run. If the cache lacks the room, it clears `*fits`. */
    lq_status (*reserve)(session *self, sequence *state, sequence_size size, bool *fits,
                         lq_error *error);
    /* The most bytes of cache that a lone sequence of this size needs. */
    size_t (*bytes_needed)(const session *self, sequence_size size);
    /* The bytes that these sequences hold between them. */
    size_t (*bytes_held)(session *self, sequence *const *states, size_t count);

    /* The rest are called only if the engine `rewinds`. */
    /* The most target tokens, up to `length`, that it or a fork of it can be rewound to. */
    size_t (*resume_point)(const session *self, const sequence *state, size_t length);
    /* Forgets the target tokens past a resume point, and gives up what was reserved. */
    void (*rewind)(session *self, sequence *state, size_t length);
    /* Makes its present length a resume point. Call it before `reserve`, which pays for it. */
    void (*snapshot)(session *self, sequence *state, snapshot_kind kind);
    /* Drops all but SNAPSHOT_DRAFT, to free cache. False if there were none. */
    bool (*drop_snapshots)(session *self, sequence *state);
} sequence_methods;

/* ---- Engines and sessions ---- */

typedef struct session_options {
    pool *workers;     /* borrowed */
    size_t cache_size; /* 0: the back end's default */
    size_t batch_size; /* as the scheduler runs, for sizing buffers; a batch may exceed these */
    size_t chunk_size;
    bool profile;
} session_options;

typedef struct backend {
    void (*close_engine)(engine *model);
    lq_status (*open_session)(const engine *model, session_options options, session **opened,
                              lq_error *error);
    /* Close its sequences first. */
    void (*close_session)(session *self);
    /* Each segment's sequence must have been reserved since it last ran. After a failure, which
     * ends the jobs that were running, those sequences can only be closed. */
    lq_status (*run)(session *self, const batch *work, batch_result *result, lq_error *error);
    /* Fills in the peak of the cache and the profile. */
    void (*report)(session *self, lq_scheduler_state *state);
    const sequence_methods *sequences;
    /* NULL if it takes no adapters. Any thread may call them. All weights are copied but the tables
     * of OP_EMBED, which must outlive the adapter. */
    lq_status (*open_adapter)(const engine *model, const change_list *changes,
                              engine_adapter **opened, lq_error *error);
    void (*close_adapter)(engine_adapter *adapter);
} backend;

/* How the scheduler should cut up work for an engine. None is 0, and none changes a result. */
typedef struct engine_defaults {
    size_t batch_size;   /* jobs that run together */
    size_t chunk_size;   /* prompt tokens in a step */
    size_t free_rows;    /* a step of this many takes little longer than one row; drafts fill it */
    size_t most_outputs; /* rows of logits in a step, beside those of lanes that are decoding */
} engine_defaults;

/* A back end's own engine and session begin with these. */
struct engine {
    const backend *methods;
    engine_defaults defaults;
    unsigned heads; /* bit (1 << head) for each that it can run */
    bool rewinds;   /* which speculation and prefix reuse need */
    /* If not 0, it always computes this many rows, and a prompt costs the same at any length. */
    size_t fixed_rows;
    bool chooses; /* a step gives the likeliest token, and no logits */
};

struct session {
    const engine *model;
    size_t cache_size; /* in effect */
};
