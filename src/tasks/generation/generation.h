/* What generating token by token and beam search share. */
#pragma once

#include "tasks/generation/answer.h"
#include "tasks/generation/draft.h"
#include "tasks/generation/guide.h"
#include "tasks/generation/sampling.h"
#include "tasks/generation/transcript.h"

typedef struct beam_search beam_search;

typedef struct generation {
    generation_settings settings;
    history bounds; /* without its tokens */
    history_index index;
    transcript output;
    chat_answer parts;
    guide steering;
    expr first_state; /* of the guide */
    double began;
    /* With one beam: the choice after the last real token, and after each draft. */
    int32_t choices[MOST_DRAFTS + 1];
    drafter drafting;
    beam_search *beams; /* otherwise */
} generation;

enum { CHOICE_NONE_ALLOWED = -1, CHOICE_NOT_FINITE = -2 };

history history_at(const lq_job *job, size_t lane_index, size_t token);
/* Whether the checkpoint's max_time has passed. Call it once a token is chosen. */
bool generation_is_late(generation *self);
/* Adds a token to the text and to a chat's parts. */
lq_status generation_show(lq_job *job, int32_t id, lq_error *error);
lq_status generation_finish(lq_job *job, lq_finish reason, lq_error *error);
lq_status fail_all_banned(const lq_job *job, lq_error *error);

/* ---- structure.c ---- */

/* Sets up the guide and the answer's parts, once the prompt and the transcript are there. */
lq_status structure_start(lq_job *job, const lq_request *request, lq_error *error);
/* The guide's state after a token, and whether the answer ends with it. */
expr structure_after(generation *self, expr state, int32_t id, bool *ends);
/* Replaces the drafts that the grammar forbids by the tokens that it forces, and gives each its
 * slot. There are `count` of them, and may be `most`, or `most_sure` if none can be wrong. */
size_t structure_draft(generation *self, int32_t *drafts, size_t count, size_t most,
                       size_t most_sure);

/* ---- beams.c ---- */

/* The task's hooks, when there are several beams. */
lq_status beams_start(lq_job *job, lq_error *error);
/* How many of the best tokens each beam puts forward. */
size_t beams_candidates(const beam_search *self);
size_t beams_live(const beam_search *self);
void beams_on_logits(lq_job *job, const prediction *output);
lq_status beams_advance(lq_job *job, lq_error *error);
void beams_release(beam_search *self);
