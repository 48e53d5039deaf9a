/* Beam search. Each step ranks the best continuations of every beam. A scorer, transformers' or
 * GNMT's, then says which of them go on, and when the search is over. Beams that share a past share
 * its state. */
#include "base/elementary.h"
#include "tasks/generation/generation.h"

/* Every hypothesis is a path through one tree. Entry 0 is its root, the prompt. */
typedef struct branch {
    size_t parent;
    size_t length; /* in new tokens */
    int32_t id;
    float logprob;
} branch;

typedef struct hypothesis {
    size_t tip;
    float score;
    bool ended;
    expr state; /* of the guide */
} hypothesis;

/* A beam with one more token. A beam that has ended is its own continuation, with the id -1. */
typedef struct continuation {
    size_t beam;
    int32_t id;
    float logprob;
    float score; /* with the beam's own */
    bool ends;
    expr state;
} continuation;

struct beam_search {
    size_t width;
    size_t steps;
    size_t live;       /* the first of the lanes and `beams` that are in use */
    hypothesis *beams; /* best first */
    hypothesis *next_beams;
    lane *next_lanes;
    size_t *last_child; /* for each beam: the continuation that takes over its state */
    ARRAY(branch) tree;

    size_t per_beam;             /* from each beam */
    continuation *continuations; /* `per_beam` places for each */
    size_t *counts;              /* or SIZE_MAX if its logits were not finite */

    hypothesis *finished; /* transformers': best first, by their final scores */
    size_t finished_count;
    float *coverage; /* GNMT's: the attention that each slot has paid to each source token */
};

static generation *generation_of(const lq_job *job) {
    return job->progress;
}

lq_status beams_start(lq_job *job, lq_error *error) {
    arena *memory = &job->memory;
    beam_search *self = generation_of(job)->beams = arena_new(memory, beam_search, 1);
    if (!self) return fail_memory(error);
    bool gnmt = job->model->spec.traits.scorer == SCORER_GNMT;
    size_t width = job->lane_count;
    // transformers keeps enough continuations to fill the beams even if every end token is among
    // them.
    size_t each =
        gnmt ? width : width * (1 + max_size(1, generation_of(job)->settings.end_ids.count));
    *self = (beam_search){
        .width = width, .live = 1, .per_beam = min_size(each, job->model->info.vocabulary)};
    self->beams = arena_new(memory, hypothesis, width);
    self->next_beams = arena_new(memory, hypothesis, width);
    self->next_lanes = arena_new(memory, lane, width);
    self->last_child = arena_new(memory, size_t, width);
    self->continuations = arena_new(memory, continuation, width * self->per_beam);
    self->counts = arena_new(memory, size_t, width);
    self->finished = arena_new(memory, hypothesis, width + 1);
    if (gnmt) self->coverage = arena_new(memory, float, width * job->source.ids.count);
    bool fits = self->beams && self->next_beams && self->next_lanes && self->last_child &&
                self->continuations && self->counts && self->finished &&
                (self->coverage || !gnmt) && array_push(&self->tree, (branch){0});
    if (fits && job->is_guided) self->beams->state = *generation_of(job)->steering.states;
    return fits ? LQ_OK : fail_memory(error);
}

void beams_release(beam_search *self) {
    for (size_t i = 0; self->next_lanes && i < self->width; i++)
        array_free(&self->next_lanes[i].tokens);
    array_free(&self->tree);
}

/* As upstream does, coverage stays with the slot, and at first every slot holds the one beam. */
static void add_coverage(beam_search *self, const prediction *output, size_t source_tokens) {
    size_t end = output->token == 0 ? self->width : output->lane + 1;
    for (size_t slot = output->lane; slot < end; slot++)
        for (size_t i = 0; i < source_tokens; i++)
            self->coverage[slot * source_tokens + i] += output->alignment[i];
}

size_t beams_candidates(const beam_search *self) {
    return self->per_beam;
}

size_t beams_live(const beam_search *self) {
    return self->live;
}

void beams_on_logits(lq_job *job, const prediction *output) {
    beam_search *self = generation_of(job)->beams;
    softmax logits = prediction_softmax(job, output);
    self->counts[output->lane] = SIZE_MAX;
    if (!isfinite(logits.log_total)) return;
    if (self->coverage) add_coverage(self, output, job->source.ids.count);
    history past = history_at(job, output->lane, output->token);
    const float *scores =
        adjust_scores(&generation_of(job)->settings, &logits, &past, true, output->scratch);
    candidate *best = (candidate *)((float *)output->scratch + logits.row.count);
    size_t count = best_candidates(logits.set, scores, logits.row.count, self->per_beam, best);
    self->counts[output->lane] = count;
    for (size_t i = 0; i < count; i++) {
        float logprob = logprob_at(&logits, best[i].place);
        float gained = scores == logits.row.values ? logprob : best[i].score;
        self->continuations[output->lane * self->per_beam + i] =
            (continuation){.beam = output->lane,
                           .id = id_at(&logits, best[i].place),
                           .logprob = logprob,
                           .score = self->beams[output->lane].score + gained};
    }
}

static int best_first(const void *a, const void *b) {
    const continuation *left = a;
    const continuation *right = b;
    if (left->score != right->score) return left->score > right->score ? -1 : 1;
    if (left->beam != right->beam) return left->beam < right->beam ? -1 : 1;
    return left->id < right->id ? -1 : 1;
}

static lq_status rank_continuations(const lq_job *job, size_t *count, lq_error *error) {
    beam_search *self = generation_of(job)->beams;
    *count = 0;
    TRY(guide_status(&generation_of(job)->steering, error));
    for (size_t beam = 0; beam < self->live; beam++) {
        if (self->beams[beam].ended) {
            self->continuations[(*count)++] =
                (continuation){.beam = beam, .id = -1, .score = self->beams[beam].score};
            continue;
        }
        if (self->counts[beam] == SIZE_MAX) return fail_not_finite(job, error);
        memmove(self->continuations + *count, self->continuations + beam * self->per_beam,
                self->counts[beam] * sizeof(continuation));
        *count += self->counts[beam];
    }
    qsort(self->continuations, *count, sizeof(continuation), best_first);
    *count = min_size(*count, max_size(self->per_beam, self->width));
    for (continuation *each = self->continuations; each < self->continuations + *count; each++)
        if (each->id >= 0)
            each->state = structure_after(generation_of(job), self->beams[each->beam].state,
                                          each->id, &each->ends);
    TRY(guide_status(&generation_of(job)->steering, error));
    return *count || self->finished_count ? LQ_OK : fail_all_banned(job, error);
}

/* The tree must have room. */
static hypothesis extend(const lq_job *job, const continuation *taken) {
    beam_search *self = generation_of(job)->beams;
    hypothesis parent = self->beams[taken->beam];
    if (parent.ended) return parent;
    self->tree.items[self->tree.count] = (branch){.parent = parent.tip,
                                                  .length = self->tree.items[parent.tip].length + 1,
                                                  .id = taken->id,
                                                  .logprob = taken->logprob};
    return (hypothesis){.tip = self->tree.count++,
                        .score = taken->score,
                        .ended = taken->ends,
                        .state = taken->state};
}

/* Makes the first `count` continuations the beams. A beam's last one takes over its state. */
static lq_status continue_with(lq_job *job, size_t count, lq_error *error) {
    beam_search *self = generation_of(job)->beams;
    for (size_t i = 0; i < count; i++) {
        self->next_beams[i] = extend(job, &self->continuations[i]);
        if (!self->next_beams[i].ended) self->last_child[self->continuations[i].beam] = i;
    }
    bool fits = true;
    for (size_t i = 0; i < self->width; i++) {
        lane *next = &self->next_lanes[i];
        next->idle = true;
        if (i >= count || self->next_beams[i].ended) continue;
        lane *parent = &job->lanes[self->continuations[i].beam];
        if (self->last_child[self->continuations[i].beam] == i) {
            lane spare = *next;
            *next = *parent;
            *parent = spare;
        } else {
            fits &= lane_fork(job, parent, next);
        }
        fits = fits && lane_continue(job, next, self->continuations[i].id);
    }
    for (size_t i = 0; i < self->width; i++) {
        lane_drop_state(job, &job->lanes[i]);
        lane spare = job->lanes[i];
        job->lanes[i] = self->next_lanes[i];
        self->next_lanes[i] = spare;
    }
    memcpy(self->beams, self->next_beams, count * sizeof *self->beams);
    for (size_t i = 0; job->is_guided && i < count; i++)
        generation_of(job)->steering.states[i] = self->beams[i].state;
    self->live = count;
    return fits ? LQ_OK : fail_memory(error);
}

static lq_status answer_with(lq_job *job, hypothesis best, lq_error *error) {
    const branch *tree = generation_of(job)->beams->tree.items;
    size_t length = tree[best.tip].length;
    if (!array_reserve(&job->ids, length) || !array_reserve(&job->logprobs, length))
        return fail_memory(error);
    job->ids.count = job->logprobs.count = length;
    for (const branch *at = &tree[best.tip]; at->length; at = &tree[at->parent]) {
        job->ids.items[at->length - 1] = at->id;
        job->logprobs.items[at->length - 1] = at->logprob;
    }
    for (size_t i = 0; i < length; i++) TRY(generation_show(job, job->ids.items[i], error));
    return generation_finish(job, best.ended ? LQ_FINISH_STOP : LQ_FINISH_LENGTH, error);
}

/* ---- transformers' scorer: an answer that ends leaves the beams, and is replaced ---- */

static float per_length(float score, size_t length, float penalty) {
    return score / (float)exact_pow((double)length, penalty);
}

static void add_finished(beam_search *self, hypothesis answer) {
    size_t at = self->finished_count;
    for (; at && self->finished[at - 1].score < answer.score; at--)
        self->finished[at] = self->finished[at - 1];
    self->finished[at] = answer;
    self->finished_count = min_size(self->finished_count + 1, self->width);
}

static lq_status publish_finished(lq_job *job, lq_error *error) {
    const beam_search *self = generation_of(job)->beams;
    const branch *tree = self->tree.items;
    lq_beam *all = arena_new(&job->memory, lq_beam, self->width);
    if (!all) return fail_memory(error);
    for (size_t i = 0; i < self->finished_count; i++) {
        const branch *at = &tree[self->finished[i].tip];
        int32_t *ids = arena_new(&job->memory, int32_t, at->length);
        if (!ids) return fail_memory(error);
        all[i] = (lq_beam){.ids = ids, .id_count = at->length, .score = self->finished[i].score};
        for (; at->length; at = &tree[at->parent]) ids[at->length - 1] = at->id;
    }
    job->result.beams = all;
    job->result.beam_count = self->finished_count;
    return LQ_OK;
}

static bool may_improve(const lq_job *job, float best_score, size_t length) {
    const generation *run = generation_of(job);
    const generation_settings *settings = &run->settings;
    if (run->beams->finished_count < run->beams->width) return true;
    if (settings->early_stopping == LQ_EARLY_STOPPING_TRUE) return false;
    if (settings->early_stopping == LQ_EARLY_STOPPING_NEVER && settings->length_penalty > 0)
        length = run->bounds.longest - run->bounds.prompt;
    return per_length(best_score, length, settings->length_penalty) >
           run->beams->finished[run->beams->width - 1].score;
}

static lq_status advance_as_transformers(lq_job *job, size_t continuations, size_t length,
                                         bool last, lq_error *error) {
    const generation_settings *settings = &generation_of(job)->settings;
    beam_search *self = generation_of(job)->beams;
    size_t going_on = 0;
    for (size_t rank = 0; rank < continuations && going_on < self->width; rank++) {
        if (!last && !self->continuations[rank].ends) {
            self->continuations[going_on++] = self->continuations[rank];
        } else if (rank < self->width) {
            hypothesis answer = extend(job, &self->continuations[rank]);
            answer.score = per_length(answer.score, length, settings->length_penalty);
            add_finished(self, answer);
        }
    }
    if (going_on && may_improve(job, self->continuations[0].score, length))
        return continue_with(job, going_on, error);
    TRY(publish_finished(job, error));
    return answer_with(job, self->finished[0], error);
}

/* ---- GNMT's scorer: an answer that ends keeps competing for its place ---- */

static double gnmt_final_score(const lq_job *job, size_t slot) {
    const double length_constant = 5;
    const double coverage_factor = 0.1;
    const beam_search *self = generation_of(job)->beams;
    double length = (double)self->tree.items[self->beams[slot].tip].length + 1;
    double coverage = 0;
    for (size_t i = 0; i < job->source.ids.count; i++) {
        float paid = self->coverage[slot * job->source.ids.count + i];
        if (paid > 0 && paid < 1) coverage += exact_log(paid);
    }
    double penalty = exact_pow((length_constant + length) / (length_constant + 1),
                               generation_of(job)->settings.length_penalty);
    return self->beams[slot].score / penalty + coverage_factor * coverage;
}

static lq_status advance_as_gnmt(lq_job *job, size_t continuations, bool last, lq_error *error) {
    beam_search *self = generation_of(job)->beams;
    TRY(continue_with(job, min_size(continuations, self->width), error));
    if (last) return answer_with(job, self->beams[0], error); // as upstream does: no penalties
    size_t best = 0;
    for (size_t slot = 0; slot < self->live; slot++)
        if (!self->beams[slot].ended) return LQ_OK;
    for (size_t slot = 1; slot < self->live; slot++)
        if (gnmt_final_score(job, slot) > gnmt_final_score(job, best)) best = slot;
    return answer_with(job, self->beams[best], error);
}

lq_status beams_advance(lq_job *job, lq_error *error) {
    generation *run = generation_of(job);
    beam_search *self = run->beams;
    size_t continuations = 0;
    TRY(rank_continuations(job, &continuations, error));
    if (!array_reserve(&self->tree, self->tree.count + 2 * self->width)) return fail_memory(error);
    size_t length = ++self->steps;
    bool last = run->bounds.prompt + length >= run->bounds.longest || generation_is_late(run);
    return self->coverage ? advance_as_gnmt(job, continuations, last, error)
                          : advance_as_transformers(job, continuations, length, last, error);
}
