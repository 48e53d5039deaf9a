/* Reading a row of logits. Nothing here allocates, except reserve_logprobs. */
#pragma once

#include "tasks/scheduler/job.h"

typedef struct candidate {
    float score;
    int32_t id;
} candidate;

typedef struct distribution {
    const kernels *set;
    const float *logits;
    size_t count;
    float best;
    float log_total; /* of exp(logit - best); not finite if a logit is NaN or +infinity */
} distribution;

distribution distribution_of(const lq_model *model, const float *logits);

static inline float logprob_of(const distribution *odds, int32_t id) {
    return odds->logits[id] - odds->best - odds->log_total;
}

/* Best first, and ties by id. */
void sort_candidates(candidate *all, size_t count);
/* Finds up to `most` of the best scores above -infinity, sorted. Returns how many. */
size_t best_candidates(const kernels *set, const float *scores, size_t count, size_t most,
                       candidate *best);

/* Makes room in the job's log-probabilities for this many places in all. */
bool reserve_logprobs(lq_job *job, size_t places);
/* Writes one place of them, without changing their count. */
void record_logprobs(lq_job *job, const distribution *odds, size_t place, int32_t id);
