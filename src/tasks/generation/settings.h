/* The settings of one generation: the request's, over the checkpoint's, over transformers' own. */
#pragma once

#include "tasks/scheduler/job.h"

typedef struct id_set {
    const int32_t *ids;
    size_t count;
} id_set;

/* Tokens in a row, and what the last one's score gains after the others. */
typedef struct token_sequence {
    id_set words; /* never empty */
    float bias;
} token_sequence;

typedef struct sequence_list {
    const token_sequence *items;
    size_t count;
} sequence_list;

typedef struct generation_settings {
    /* Lengths count a lane's tokens: the prompt or the start token too. LQ_UNSET if not given. */
    int64_t max_new_tokens, max_length, min_new_tokens, min_length;
    int64_t bos_id, start_id, forced_bos_id;
    id_set end_ids, forced_end_ids, suppressed_ids;

    bool sample;
    float temperature, top_p, min_p;
    int64_t top_k;
    uint64_t seed;
    float repetition_penalty, presence_penalty, frequency_penalty;
    int64_t no_repeat_ngram_size;

    int64_t beams;
    float length_penalty;
    lq_early_stopping early_stopping;

    const lq_text *stop; /* these may be the request's, and so last only while the job starts */
    size_t stop_count;

    /* Only a generation config sets these, but for a request's logit_bias: see processors.h. */
    sequence_list biased, banned;
    id_set first_suppressed_ids;
    float source_penalty;
    int64_t source_ngram_size;
    int64_t decay_start;
    double decay_factor; /* 1 for none */
    bool renormalize;
    float top_h; /* NAN for none */
    float typical_p, epsilon_cutoff, eta_cutoff;
    double max_time; /* in seconds */
} generation_settings;

/* A setting of the checkpoint's that loquo can't honour is refused by name. */
lq_status settings_resolve(lq_job *job, const lq_request *request, generation_settings *settings,
                           lq_error *error);

/* Makes it a copy in the arena, with those that it lacked. */
lq_status id_set_add(arena *memory, id_set *set, id_set added, lq_error *error);

static inline bool id_set_has(id_set set, int32_t id) {
    for (size_t i = 0; i < set.count; i++)
        if (set.ids[i] == id) return true;
    return false;
}
