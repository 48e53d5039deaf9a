/* Shares out the cache. Older jobs come first, so the oldest always gets on. A job that loses its
 * state feeds its tokens again later, which gives the same bits: preemption by recomputation. A job
 * fails only if the whole cache can't hold its next token, so what runs alone runs in company. */
#include "tasks/scheduler/scheduler.h"

static size_t full_step(const lq_scheduler *self) {
    return max_size(self->options.chunk_size, self->model->engine->defaults.free_rows);
}

static size_t bytes_needed(const lq_scheduler *self, const lq_job *job, size_t more, size_t step) {
    sequence_size size = {
        .source = job->source.ids.count, .target = job->lanes->tokens.count + more, .step = step};
    return self->sequences->bytes_needed(self->session, size);
}

size_t cache_least(const lq_scheduler *self, const lq_job *job) {
    return job->lane_count ? bytes_needed(self, job, 0, 1) : 0;
}

bool cache_could_hold(const lq_scheduler *self, const lq_job *job, size_t more) {
    return bytes_needed(self, job, more, full_step(self)) <= self->session->cache_size;
}

void cache_release(lq_scheduler *self, lq_job *job) {
    prefix_forget(self, job);
    drafting_forget(self, job);
    for (size_t i = 0; i < job->lane_count; i++) lane_drop_state(job, &job->lanes[i]);
    job->source.pending = job->source.ids.count > 0;
    job->source.part = 0;
    job->turn = 0;
    if (job->queued.holds) TAILQ_REMOVE(&self->holders, job, queued.holding);
    job->queued.holds = false;
}

static bool drop_snapshots(lq_scheduler *self) {
    bool dropped = false;
    lq_job *job = self->model->engine->rewinds ? TAILQ_FIRST(&self->holders) : NULL;
    for (; job; job = TAILQ_NEXT(job, queued.holding))
        for (size_t i = 0; i < job->lane_count; i++)
            if (job->lanes[i].state)
                dropped |= self->sequences->drop_snapshots(self->session, job->lanes[i].state);
    return dropped;
}

static bool evict_youngest(lq_scheduler *self, const lq_job *job) {
    lq_job *victim = NULL, *other = NULL;
    TAILQ_FOREACH (other, &self->holders, queued.holding)
        if (other->queued.rank > job->queued.rank &&
            (!victim || other->queued.rank >= victim->queued.rank))
            victim = other;
    self->crowded = true;
    if (!victim) return false;
    cache_release(self, victim);
    queue_update(&self->queue, victim);
    return true;
}

static bool is_alone(const lq_scheduler *self, const lq_job *job) {
    return TAILQ_FIRST(&self->holders) == job && !TAILQ_NEXT(job, queued.holding);
}

/* A window needs more pages for a chunk than for one token, so a job that was generated in a small
 * cache may have to be fed anew in smaller steps. */
static bool narrow_step(lq_scheduler *self, lq_job *job) {
    size_t step = min_size(job_unread(job), job->narrow_step ? job->narrow_step : full_step(self));
    if (job->source.pending || step == 1) return false;
    job->narrow_step = step / 2;
    for (size_t i = 0; self->model->engine->rewinds && i < job->lane_count; i++) {
        const lane *stream = &job->lanes[i];
        if (stream->state &&
            self->sequences->resume_point(self->session, stream->state, stream->fed) == stream->fed)
            self->sequences->rewind(self->session, stream->state, stream->fed);
    }
    return true;
}

/* Frees what matters least, if that matters less than the job. */
static bool make_room(lq_scheduler *self, lq_job *job) {
    return prefix_cache_drop_oldest(self) || drop_snapshots(self) || evict_youngest(self, job) ||
           (is_alone(self, job) && narrow_step(self, job));
}

static sequence_size size_of(const lq_scheduler *self, const lq_job *job, const lane *stream) {
    size_t narrow = job->narrow_step, count = stream->tokens.count;
    return (sequence_size){.source = job->source.ids.count,
                           .target = narrow ? min_size(count, stream->fed + narrow) : count,
                           .step = narrow ? narrow : full_step(self)};
}

static lq_status reserve_lanes(lq_scheduler *self, lq_job *job, bool *fits, lq_error *error) {
    *fits = true;
    for (const lane *stream = job->lanes; stream < job->lanes + job->lane_count; stream++) {
        bool lane_fits = true;
        if (stream->state)
            TRY(self->sequences->reserve(self->session, stream->state, size_of(self, job, stream),
                                         &lane_fits, error));
        *fits &= lane_fits;
    }
    return LQ_OK;
}

static bool open_lanes(lq_scheduler *self, lq_job *job) {
    if (!job->queued.holds) TAILQ_INSERT_TAIL(&self->holders, job, queued.holding);
    job->queued.holds = true;
    lane *first = job_first_lane(job);
    if (!first->state) first->state = self->sequences->open(self->session, NULL);
    return first->state && (job->source.pending || forks_make(self, job));
}

lq_status cache_allocate(lq_scheduler *self, lq_job *job, bool *ready, lq_error *error) {
    *ready = true;
    if (!job->lane_count) return LQ_OK;
    if (!open_lanes(self, job)) return fail_memory(error);
    do {
        TRY(reserve_lanes(self, job, ready, error));
        // A later beam may have freed the page behind their window that an earlier one needs.
        if (!*ready) TRY(reserve_lanes(self, job, ready, error));
    } while (!*ready && make_room(self, job));
    if (*ready || !is_alone(self, job)) return LQ_OK;
    error_set(&job->error, LQ_ERROR_INPUT,
              "the row has outgrown the cache of %zu bytes; raise `cache_size`",
              self->session->cache_size);
    job_finish(job, LQ_FINISH_ERROR);
    return LQ_OK;
}
