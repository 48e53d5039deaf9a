/* What the scheduler's files share. */
#pragma once

#include "tasks/scheduler/job.h"

/* Whose a segment of the batch is. */
typedef struct segment_owner {
    lq_job *job;
    size_t lane;
} segment_owner;

/* Whose a wanted row is. */
typedef struct output_owner {
    segment_owner from;
    size_t token;
} output_owner;

/* The arrays behind a batch, kept from step to step. */
typedef struct batch_arrays {
    ARRAY(segment) segments;
    ARRAY(segment_owner) segment_owners;
    id_list inputs[TOKEN_INPUTS];
    id_list live_lengths;
    ARRAY(size_t) outputs;
    ARRAY(output_owner) output_owners;
    ARRAY(logit_request) requests;
} batch_arrays;

/* Lanes whose first tokens a new row may share. It can't be moved. */
typedef struct prefix_cache {
    ARRAY(struct prefix_entry *) sorted; /* by their tokens, so that the likest are neighbours */
    TAILQ_HEAD(, prefix_entry) finished; /* those whose job has ended, oldest first */
    size_t finished_count;
} prefix_cache;

/* What runs the draft model. It is zeroed if there is none. */
typedef struct draft_session {
    session *session;
    float *logits;       /* a row as wide as the model's own, if the draft model's is not */
    double tried, right; /* of its drafts, with the older ones counting less */
} draft_session;

struct lq_scheduler {
    const lq_model *model;
    const sequence_methods *sequences;
    lq_scheduler_options options; /* with the engine's defaults filled in */
    pool *workers;
    session *session;
    lq_encoder *encoder; /* NULL if there is no tokenizer */
    char *scratch;       /* for each thread's predictions */
    size_t scratch_bytes;

    job_queue queue;
    size_t lane_jobs[HEAD_KINDS]; /* how many queued jobs have lanes for each head */
    job_list holders;             /* the jobs that may have cache */
    bool crowded;                 /* in this step, a job lacked cache or lost it */
    bool was_crowded;             /* and in the last */
    ARRAY(lq_job *) running;      /* the jobs that this half of the step may change */
    prefix_cache prefixes;
    draft_session drafting;
    batch_arrays next;
    ARRAY(sequence *) counted;
    size_t drafted_tokens, accepted_tokens, reused_tokens;
    lq_scheduler_state state;
    bool state_is_counted; /* its figures of the cache still hold */
};

/* Adds a job to `running`, with no turn yet. False if memory ran out. */
static inline bool step_include(lq_scheduler *self, lq_job *job) {
    return job->in_step = array_push(&self->running, job);
}

/* Begins a step's pass over some inputs. While the cache is short, none may overtake another. */
static inline lq_job *step_first_input(const lq_scheduler *self, input_queue *inputs) {
    inputs->oldest_first |= self->crowded || self->was_crowded;
    return queue_next_input(inputs, NULL);
}

/* ---- allocation.c: who gets the cache ---- */

/* The fewest bytes with which the job can begin. */
size_t cache_least(const lq_scheduler *self, const lq_job *job);
/* Whether the whole cache is sure to hold the job's one lane with this many tokens more. */
bool cache_could_hold(const lq_scheduler *self, const lq_job *job, size_t more);
/* Reserves cache for the job's source if that is pending, and otherwise for its lanes, at the cost
 * of younger jobs if need be. `*ready` is false if it has to wait, or has been ended. */
lq_status cache_allocate(lq_scheduler *self, lq_job *job, bool *ready, lq_error *error);
/* Frees the job's states, and takes its turn. If it runs again, it feeds its tokens anew. */
void cache_release(lq_scheduler *self, lq_job *job);

/* ---- forks.c: beams that are fed anew ---- */

/* Finds what each lane without a state has in common with the first. */
void forks_plan(lq_job *job);
/* How far the lanes can be fed before another has to fork; SIZE_MAX if none is waiting. */
size_t forks_next(const lq_job *job);
/* Gives a state to the lanes whose time has come. False if memory ran out. */
bool forks_make(lq_scheduler *self, lq_job *job);

/* ---- prefix_cache.c: rows that begin alike ---- */

/* Starts a lane from the longest prefix of it that another holds, and offers it to later ones.
 * `*ready` is false if a much longer prefix is on its way. */
lq_status prefix_reuse(lq_scheduler *self, lq_job *job, bool *ready, lq_error *error);
/* Withdraws that offer. */
void prefix_forget(lq_scheduler *self, lq_job *job);
/* Takes a snapshot, if a later row may want to start where the job's lane now stands. */
void prefix_snapshot(lq_scheduler *self, lq_job *job);
/* Takes over the first lane of a job that has finished, if it is worth keeping. */
void prefix_cache_add(lq_scheduler *self, lq_job *job);
/* False if it is empty. */
bool prefix_cache_drop_oldest(lq_scheduler *self);

/* ---- batch.c: the batch that is being put together ---- */

void batch_clear(batch_arrays *next);
void batch_free(batch_arrays *next);
/* Puts the running jobs that share an adapter side by side, so that a step reads it once. */
void batch_group_jobs(lq_scheduler *self);
/* Both give false if memory ran out. `wanted_by` is NULL if no one wants the token's result. */
bool batch_add_segment(batch_arrays *next, segment_owner owner, sequence *state, size_t count);
bool batch_add_token(batch_arrays *next, const int32_t inputs[TOKEN_INPUTS], size_t live_length,
                     const output_owner *wanted_by);
lq_status batch_run(const batch_arrays *next, const lq_model *model, session *runner,
                    head_kind head, batch_result *result, lq_error *error);

static inline size_t batch_tokens(const batch_arrays *next) {
    return next->live_lengths.count;
}

/* ---- sources.c and targets.c: the parts of a step, each one run of the model at most ---- */

lq_status step_sources(lq_scheduler *self, lq_error *error);
lq_status step_targets(lq_scheduler *self, head_kind head, lq_error *error);

/* ---- drafting.c: speculation with a draft model ---- */

/* `settings` are those of the model's own session. */
lq_status drafting_open(lq_scheduler *self, session_options settings, lq_error *error);
void drafting_close(lq_scheduler *self);
/* Follows a step's check of the job's drafts. */
void drafting_learn(lq_scheduler *self, lq_job *job, size_t drafted, size_t accepted);
/* Runs the draft model, a token at a time, for the running jobs that have room for drafts. */
lq_status drafting_run(lq_scheduler *self, lq_error *error);
void drafting_forget(lq_scheduler *self, lq_job *job);
