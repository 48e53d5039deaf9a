/* Speculation with a draft model. It follows each lane in a sequence of its own, the lane's shadow,
 * and chooses tokens as the lane would, with the same draws. Nothing here can change a result: a
 * job whose shadow lacks room just gets no drafts. */
#include "tasks/scheduler/scheduler.h"

#include <math.h>

static const sequence_methods *shadows(const lq_scheduler *self) {
    return self->model->draft->engine->methods->sequences;
}

lq_status drafting_open(lq_scheduler *self, session_options settings, lq_error *error) {
    const lq_model *draft = self->model->draft;
    if (!draft || !self->options.speculate) return LQ_OK;
    size_t words = self->model->info.vocabulary;
    if (draft->info.vocabulary < words) {
        self->drafting.logits = malloc(words * sizeof(float));
        if (!self->drafting.logits) return fail_memory(error);
        for (size_t i = 0; i < words; i++) self->drafting.logits[i] = -INFINITY;
    }
    settings.cache_size = divide_up(self->session->cache_size, 2);
    settings.profile = false;
    return draft->engine->methods->open_session(draft->engine, settings, &self->drafting.session,
                                                error);
}

void drafting_close(lq_scheduler *self) {
    session *own = self->drafting.session;
    if (own) own->model->methods->close_session(own);
    free(self->drafting.logits);
}

void drafting_forget(lq_scheduler *self, lq_job *job) {
    if (job->shadow) shadows(self)->close(self->drafting.session, job->shadow);
    job->shadow = NULL;
    job->shadow_fed = job->room_for_drafts = 0;
    job->has_model_drafts = false;
}

void drafting_learn(lq_scheduler *self, lq_job *job, size_t drafted, size_t accepted) {
    const double memory = 0.98;
    draft_session *own = &self->drafting;
    if (!own->session) return;
    own->tried *= memory;
    own->right *= memory;
    if (job->has_model_drafts) {
        own->tried += (double)min_size(drafted, accepted + 1);
        own->right += (double)accepted;
    }
    job->has_model_drafts = false;
    if (!job->shadow) return;
    size_t kept = min_size(job->shadow_fed, job->lanes->tokens.count - job->lanes->drafts - 1);
    job->shadow_fed = shadows(self)->resume_point(own->session, job->shadow, kept);
    shadows(self)->rewind(own->session, job->shadow, job->shadow_fed);
}

/* How many drafts give the most tokens for their time, which goes by the bytes that are read. What
 * was learnt fades, so a drafter that has been given up on is tried again. */
static size_t best_count(const lq_scheduler *self) {
    const lq_model_info *own = &self->model->info, *draft = &self->model->draft->info;
    double chance = (self->drafting.right + 4) / (self->drafting.tried + 4.5);
    // A further row brings in further experts.
    double unread =
        1 - (double)own->step_bytes / (double)max_size(own->weight_bytes, own->step_bytes);
    // And it costs arithmetic: this much in AVX2. Where it costs less, little is lost by that.
    double cost = (double)draft->step_bytes / (double)own->step_bytes + 0.15 + 0.5 * unread;
    double tokens = 1, next = chance;
    size_t count = 0;
    for (; count < MOST_SURE_ROWS && next * (1 + cost * (double)count) > cost * tokens; count++) {
        tokens += next;
        next *= chance;
    }
    return max_size(count, self->drafting.tried < 1);
}

/* A shadow that is far behind reads a chunk in each step, and drafts once it has caught up. */
static lq_status add_shadow(lq_scheduler *self, lq_job *job, lq_error *error) {
    const lq_model *draft = self->model->draft;
    const lane *stream = job->lanes;
    session *own = self->drafting.session;
    if (!job->shadow) job->shadow = shadows(self)->open(own, NULL);
    if (!job->shadow) return fail_memory(error);
    size_t first = job->shadow_fed,
           end = min_size(stream->tokens.count, first + self->options.chunk_size);
    bool fits = !draft->info.context || end <= draft->info.context;
    if (stream->drafts == 1) shadows(self)->snapshot(own, job->shadow, SNAPSHOT_DRAFT);
    if (fits)
        TRY(shadows(self)->reserve(
            own, job->shadow, (sequence_size){.target = end, .step = end - first}, &fits, error));
    if (!fits || end < stream->tokens.count) job->room_for_drafts = 0;
    if (!fits) return LQ_OK;
    batch_arrays *next = &self->next;
    output_owner owner = {.from.job = job, .token = end - 1};
    if (!batch_add_segment(next, owner.from, job->shadow, end - first)) return fail_memory(error);
    next->segments.items[next->segments.count - 1].adapter =
        draft->adapter ? draft->adapter->loaded : NULL;
    for (size_t i = first; i < end; i++) {
        int32_t id = stream->tokens.items[i];
        int32_t inputs[TOKEN_INPUTS] = {[INPUT_IDS] = (size_t)id < draft->info.vocabulary ? id : 0,
                                        [INPUT_POSITIONS] = (int32_t)i};
        bool wanted = i + 1 == end && job->room_for_drafts;
        if (!batch_add_token(next, inputs, max_size(stream->prompt_length, i + 1),
                             wanted ? &owner : NULL))
            return fail_memory(error);
    }
    job->shadow_fed = end;
    return LQ_OK;
}

static lq_status take_draft(lq_scheduler *self, const batch_result *result, size_t row,
                            lq_error *error) {
    output_owner owner = self->next.output_owners.items[row];
    lq_job *job = owner.from.job;
    prediction output = {
        .token = owner.token, .logits = batch_logits(result, row), .scratch = self->scratch};
    if (self->drafting.logits)
        output.logits.values = memcpy(self->drafting.logits, output.logits.values,
                                      output.logits.count * sizeof(float));
    output.logits =
        (logit_row){.values = output.logits.values, .count = self->model->info.vocabulary};
    size_t before = job->lanes->drafts;
    TRY(job->hooks->draft(job, &output, error));
    job->has_model_drafts |= job->lanes->drafts > before;
    job->room_for_drafts = job->lanes->drafts > before ? job->room_for_drafts - 1 : 0;
    return LQ_OK;
}

lq_status drafting_run(lq_scheduler *self, lq_error *error) {
    if (!self->drafting.session) return LQ_OK;
    batch_arrays *next = &self->next;
    for (size_t round = 0, most = best_count(self); round < most; round++) {
        batch_clear(next);
        for (size_t i = 0; i < self->running.count; i++) {
            lq_job *job = self->running.items[i];
            if (job->room_for_drafts && !job_finished(job)) TRY(add_shadow(self, job, error));
        }
        if (!next->segments.count) break;
        batch_result result;
        TRY(batch_run(next, self->model->draft, self->drafting.session, HEAD_LOGITS, &result,
                      error));
        for (size_t row = 0; row < next->outputs.count; row++)
            TRY(take_draft(self, &result, row, error));
    }
    for (size_t i = 0; i < self->running.count; i++) self->running.items[i]->room_for_drafts = 0;
    return LQ_OK;
}
