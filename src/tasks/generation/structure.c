/* Joins a generation to its constraint, and to the format of a chat's answer. */
#include "tasks/constraints.h"
#include "tasks/generation/generation.h"

static lq_status find_plan(lq_job *job, const lq_request *request, const reply_plan **plan,
                           lq_error *error) {
    const lq_constraint *constraint = request->constraint;
    if (constraint && constraint->model != job->model)
        return fail(error, LQ_ERROR_ARGUMENT, "the constraint was opened for another model");
    bool chats = request->task == LQ_TASK_GENERATE && request->chat && request->chat_template &&
                 job->model->tokenizer;
    if (!request->input && chats)
        TRY(model_plan_reply(job->model, request, &job->lanes->tokens, &job->input.plan, error));
    *plan = (request->input ? request->input : &job->input)->plan;
    if (!*plan || (*plan)->constraint == (constraint ? constraint->rules : NULL)) return LQ_OK;
    return fail(error, LQ_ERROR_ARGUMENT, "the input was opened with another constraint");
}

static lq_status start_guide(lq_job *job, const grammar *rules, lq_error *error) {
    generation *self = job->progress;
    const generation_settings *settings = &self->settings;
    const token_trie *tokens = NULL;
    TRY(model_token_trie(job->model, &tokens, error));
    self->steering = (guide){.rules = rules,
                             .tokens = tokens,
                             .end_ids = settings->end_ids,
                             .markers = self->output.markers,
                             .drops_space = self->output.last_shown_id < 0,
                             .slot_count = max_size(job->lane_count, MOST_DRAFTS + 1)};
    TRY(guide_open(&self->steering, &job->memory, &self->first_state, error));
    // A first token that the checkpoint forces comes before the answer.
    bool is_forced = settings->forced_bos_id >= 0 && job->lanes->tokens.count == 1;
    *self->steering.states = is_forced ? EXPR_NOTHING : self->first_state;
    job->is_guided = true;
    return transcript_spell_with(&self->output, tokens, self->steering.drops_space, error);
}

lq_status structure_start(lq_job *job, const lq_request *request, lq_error *error) {
    generation *self = job->progress;
    const reply_plan *plan = NULL;
    TRY(find_plan(job, request, &plan, error));
    self->output.end_ids = self->settings.end_ids;
    if (plan) {
        answer_open(&self->parts, plan, &job->result);
        self->output.markers =
            (id_set){.ids = plan->format->markers.items, .count = plan->format->markers.count};
    }
    const grammar *rules = plan                  ? plan->rules
                           : request->constraint ? request->constraint->rules
                                                 : NULL;
    return rules ? start_guide(job, rules, error) : LQ_OK;
}

expr structure_after(generation *self, expr state, int32_t id, bool *ends) {
    *ends = id_set_has(self->settings.end_ids, id);
    if (!self->steering.rules || (*ends && state)) return EXPR_NOTHING;
    state = state ? guide_after(&self->steering, state, id) : self->first_state;
    *ends |= state && guide_is_complete(&self->steering, state);
    return state;
}

size_t structure_draft(generation *self, int32_t *drafts, size_t count, size_t most,
                       size_t most_sure) {
    guide *steering = &self->steering;
    size_t made = 0;
    for (bool sure = true, ends = false; made < max_size(most, most_sure); made++) {
        bool only = false;
        int32_t forced = guide_forced_token(steering, steering->states[made], &only);
        // A text that repeats itself shows how the model likes to cut the forced bytes.
        bool repeats = made < count && token_trie_bytes(steering->tokens, drafts[made]).size &&
                       guide_after(steering, steering->states[made], drafts[made]);
        if (!repeats) {
            drafts[made] = forced;
            count = 0;
        }
        sure &= only;
        if (drafts[made] < 0 || made >= (sure ? max_size(most, most_sure) : most)) break;
        expr next = structure_after(self, steering->states[made], drafts[made], &ends);
        if (ends || !next) break;
        steering->states[made + 1] = next;
    }
    return made;
}
