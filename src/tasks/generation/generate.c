/* Generating and translating. A decoder continues the input. A translator takes it as its source,
 * and continues a start token. */
#include "base/machine.h"
#include "tasks/generation/generation.h"
#include "tasks/generation/languages.h"

history history_at(const lq_job *job, size_t lane_index, size_t token) {
    const generation *self = job->progress;
    history past = self->bounds;
    past.allowed =
        guide_mask(&self->steering, self->beams ? lane_index : token - job->lanes->first_wanted);
    past.tokens = job->lanes[lane_index].tokens.items;
    past.count = token + 1;
    past.source = job->source.ids.count
                      ? (id_set){.ids = job->source.ids.items, .count = job->source.ids.count}
                      : (id_set){.ids = past.tokens, .count = past.prompt};
    return past;
}

/* The time counts from the first token, so that waiting for a turn takes none of it. */
bool generation_is_late(generation *self) {
    if (self->settings.max_time == INFINITY) return false;
    double now = machine_seconds();
    if (self->began == 0) self->began = now;
    return now - self->began >= self->settings.max_time;
}

lq_status generation_show(lq_job *job, int32_t id, lq_error *error) {
    generation *self = job->progress;
    lq_status status = transcript_push(&self->output, id, error);
    job->result.text = transcript_text(&self->output);
    TRY(status);
    return answer_update(&self->parts, &self->output, LQ_FINISH_NONE, &job->result, error);
}

/* Whether the answer has to be whole to be of use. */
static bool is_bound(const generation *self) {
    const reply_plan *plan = self->parts.plan;
    return plan ? plan->constraint || plan->needs_call : self->steering.rules != NULL;
}

lq_status generation_finish(lq_job *job, lq_finish reason, lq_error *error) {
    generation *self = job->progress;
    lq_status status = transcript_finish(&self->output, error);
    job->result.text = transcript_text(&self->output);
    if (self->output.stopped) {
        job->result.stop = self->output.stopped->text;
        reason = is_bound(self) ? LQ_FINISH_LENGTH : LQ_FINISH_STOP;
    }
    if (status == LQ_OK)
        status = answer_update(&self->parts, &self->output, reason, &job->result, error);
    job_finish(job, reason);
    return status;
}

lq_status fail_all_banned(const lq_job *job, lq_error *error) {
    if (job->is_guided)
        return fail(error, LQ_ERROR_INPUT,
                    "the constraint allows no token that the vocabulary has and the generation "
                    "settings leave");
    return fail(error, LQ_ERROR_INPUT, "the generation settings ban every token");
}

/* The token that a lane begins with when the input gives it none. */
static lq_status push_first_token(lq_job *job, int64_t id, const char *if_none, lq_error *error) {
    if (id < 0 || id >= (int64_t)job->model->info.vocabulary)
        return fail(error, LQ_ERROR_INPUT, "%s", if_none);
    return array_push(&job->lanes->tokens, (int32_t)id) ? LQ_OK : fail_memory(error);
}

static lq_status read_prompt(lq_job *job, const lq_request *request, lq_encoder *encoder,
                             size_t *limit, lq_error *error) {
    const generation_settings *settings = &((generation *)job->progress)->settings;
    input_rules rules = {.limit = job->model->info.context, .overflow = LQ_OVERFLOW_ERROR};
    rules.room = settings->max_new_tokens > 0 ? (size_t)settings->max_new_tokens : SIZE_MAX;
    rules.answers = settings->max_new_tokens != 0;
    TRY(input_limit(request, rules, limit, error));
    TRY(job_read_input(job, request, encoder, rules, &job->lanes->tokens, NULL, error));
    if (job_finished(job) || job->lanes->tokens.count) return LQ_OK;
    return push_first_token(job, settings->bos_id,
                            "the prompt is empty, and the model has no bos_token_id to begin with",
                            error);
}

static lq_status read_source(lq_job *job, const lq_request *request, lq_encoder *encoder,
                             size_t *limit, lq_error *error) {
    generation_settings *settings = &((generation *)job->progress)->settings;
    size_t context = job->model->info.context;
    input_rules rules = translation_rules(job->model);
    TRY(input_limit(request, rules, limit, error));
    // The limit is the source's. It bounds the translation only if nothing else does.
    if (settings->max_new_tokens != LQ_UNSET || settings->max_length != LQ_UNSET)
        *limit = context ? context : INT32_MAX / 2;
    else if (!context)
        *limit = max_size(*limit, TRANSLATION_LIMIT);
    if (request->echo)
        return fail(error, LQ_ERROR_ARGUMENT, "echo does not apply to a model with an encoder");
    direction chosen;
    TRY(direction_choose(job, request, &chosen, error));
    direction_steer(job->model, chosen, settings);
    rules.prefix = chosen.prefix;
    job->source.head = HEAD_CROSS_CACHE;
    if (request->task == LQ_TASK_GENERATE || request->ids || span_trim(request->text).size)
        TRY(job_read_input(job, request, encoder, rules, &job->source.ids, NULL, error));
    direction_mark(job->model, chosen.source_id, &job->source.ids);
    if (!job_finished(job) && !job->source.ids.count) job_finish(job, LQ_FINISH_STOP);
    int64_t start = settings->start_id != LQ_UNSET ? settings->start_id : settings->bos_id;
    return push_first_token(job, start, "the model has no decoder_start_token_id", error);
}

static history find_bounds(const generation_settings *settings, size_t prompt, size_t limit) {
    history bounds = {.prompt = prompt, .longest = limit};
    if (settings->max_length != LQ_UNSET)
        bounds.longest = min_size(bounds.longest, (size_t)settings->max_length);
    if (settings->max_new_tokens != LQ_UNSET)
        bounds.longest = min_size(bounds.longest, prompt + (size_t)settings->max_new_tokens);
    if (settings->min_new_tokens != LQ_UNSET)
        bounds.shortest = prompt + (size_t)settings->min_new_tokens;
    else if (settings->min_length != LQ_UNSET)
        bounds.shortest = (size_t)settings->min_length;
    return bounds;
}

/* A template ends each turn with the tokenizer's eos_token, which many a checkpoint's configs do
 * not list, since they were the base model's. */
static lq_status add_end_of_turn(lq_job *job, id_set *ends, lq_error *error) {
    const lq_tokenizer *tokenizer = job->model->tokenizer;
    int32_t id = tokenizer ? lq_tokenizer_get_info(tokenizer)->eos_id : -1;
    if (id < 0 || id_set_has(*ends, id)) return LQ_OK;
    return id_set_add(&job->memory, ends, (id_set){.ids = &id, .count = 1}, error);
}

static lq_status read_settings(lq_job *job, const lq_request *request,
                               generation_settings *settings, lq_error *error) {
    lq_request limited = *request;
    if (request->max_new_tokens == LQ_UNLIMITED) limited.max_new_tokens = INT32_MAX;
    if (request->top_k == LQ_UNLIMITED) limited.top_k = LQ_UNSET;
    TRY(settings_resolve(job, &limited, settings, error));
    if (request->top_k == LQ_UNLIMITED) settings->top_k = 0;
    if (!request->chat_template || request->eos_ids || request->ignore_eos) return LQ_OK;
    return add_end_of_turn(job, &settings->end_ids, error);
}

static lq_status fail_no_room(const lq_job *job, const lq_request *request, size_t limit,
                              lq_error *error) {
    const history *bounds = &((generation *)job->progress)->bounds;
    bool own = bounds->longest < limit && request->max_length == LQ_UNSET;
    return fail(error, LQ_ERROR_INPUT,
                "the prompt has %zu token%s, which leaves no room to answer in the %s of %zu%s",
                bounds->prompt, bounds->prompt == 1 ? "" : "s",
                own                        ? "checkpoint's max_length"
                : bounds->longest == limit ? "limit"
                                           : "max_length",
                bounds->longest, own ? ": ask for a number of new tokens" : "");
}

/* Call it while the first lane has no drafts, and no token that another lacks. */
static bool index_history(lq_job *job) {
    generation *self = job->progress;
    const id_list *tokens = &job->lanes->tokens;
    return history_index_extend(&self->index, &self->settings, tokens->items, tokens->count,
                                self->bounds.prompt);
}

static lq_status start(lq_job *job, const lq_request *request, lq_encoder *encoder,
                       lq_error *error) {
    generation *self = job->progress = arena_new(&job->memory, generation, 1);
    if (!self) return fail_memory(error);
    TRY(read_settings(job, request, &self->settings, error));
    job->result.sampled = self->settings.sample;
    TRY(job_make_lanes(job, (size_t)self->settings.beams, error));
    lane *stream = job->lanes;
    bool has_source = model_has(job->model, HEAD_CROSS_CACHE);
    size_t limit = 0;
    TRY((has_source ? read_source : read_prompt)(job, request, encoder, &limit, error));
    lq_request with_stops = *request;
    with_stops.stop = self->settings.stop;
    with_stops.stop_count = self->settings.stop_count;
    TRY(transcript_open(&self->output, job, &with_stops,
                        has_source ? &(id_list){0} : &stream->tokens, error));
    job->result.text = transcript_text(&self->output);
    if (job_finished(job)) return LQ_OK;
    TRY(structure_start(job, request, error));

    stream->prompt_length = stream->tokens.count;
    for (size_t i = 0; i < stream->prompt_length; i++)
        if (id_set_has(self->settings.end_ids, stream->tokens.items[i])) stream->turn_end = i + 1;
    stream->first_wanted = stream->tokens.count - 1;
    self->bounds = find_bounds(&self->settings, stream->tokens.count, limit);
    if (self->first_state == EXPR_EMPTY) return generation_finish(job, LQ_FINISH_STOP, error);
    if (self->settings.max_new_tokens == 0) return generation_finish(job, LQ_FINISH_LENGTH, error);
    if (stream->tokens.count >= self->bounds.longest)
        return fail_no_room(job, request, limit, error);
    self->bounds.index = &self->index;
    if (!index_history(job)) return fail_memory(error);
    if (self->settings.beams > 1) return beams_start(job, error);
    return reserve_logprobs(job, 1) ? LQ_OK : fail_memory(error);
}

static void prepare(lq_job *job) {
    generation *self = job->progress;
    guide_prepare(&self->steering, self->beams ? beams_live(self->beams) : 1 + job->lanes->drafts);
}

static logit_request request_logits(const lq_job *job, size_t lane_index, size_t token) {
    const generation *self = job->progress;
    history past = history_at(job, lane_index, token);
    logit_request wanted = sampling_request(&self->settings, &past, job->model->info.vocabulary,
                                            self->beams ? beams_candidates(self->beams) : 1);
    wanted.all |= wanted.allowed && job->result.top_count; // those are the best of all tokens
    wanted.top = max_size(wanted.top, job->result.top_count);
    return wanted;
}

/* A prediction after a draft assumes that the drafts up to it are accepted. */
static void on_logits(lq_job *job, const prediction *output) {
    generation *self = job->progress;
    if (self->beams) {
        beams_on_logits(job, output);
        return;
    }
    int32_t *choice = &self->choices[output->token - job->lanes->first_wanted];
    *choice = output->choice;
    if (job->model->engine->chooses) return;
    softmax logits = prediction_softmax(job, output);
    history past = history_at(job, output->lane, output->token);
    *choice = isfinite(logits.log_total)
                  ? choose_token(&self->settings, &logits, &past, output->scratch)
                  : CHOICE_NOT_FINITE;
    if (*choice >= 0) record_logprobs(job, &logits, past.count - past.prompt, *choice);
}

static lq_status accept(lq_job *job, int32_t choice, lq_error *error) {
    generation *self = job->progress;
    expr *state = job->is_guided ? self->steering.states : &(expr){0};
    TRY(guide_status(&self->steering, error));
    if (choice < 0)
        return choice == CHOICE_NOT_FINITE ? fail_not_finite(job, error)
                                           : fail_all_banned(job, error);
    if (!array_push(&job->ids, choice)) return fail_memory(error);
    if (!job->model->engine->chooses) job->logprobs.count++;
    bool ends = false;
    *state = structure_after(self, *state, choice, &ends);
    TRY(guide_status(&self->steering, error));
    TRY(generation_show(job, choice, error));
    if (ends || self->output.stopped || answer_is_full(&self->parts))
        return generation_finish(job, LQ_FINISH_STOP, error);
    if (self->bounds.prompt + job->ids.count >= self->bounds.longest || generation_is_late(self))
        return generation_finish(job, LQ_FINISH_LENGTH, error);
    return LQ_OK;
}

/* A recurrent state goes back to before all of a step's tokens, so those that were accepted are fed
 * again. They take rows that drafts would have had, and so the lane always catches up. */
static size_t most_drafts(const lq_job *job, size_t rows) {
    const generation *self = job->progress;
    const lane *stream = job->lanes;
    const id_list *tokens = &stream->tokens;
    size_t most = rows - min_size(rows, tokens->count - stream->fed);
    most = min_size(min_size(most, MOST_DRAFTS), self->bounds.longest - tokens->count - 1);
    if (stream->fed < stream->prompt_length ||
        graph_restarts(&job->model->spec.network, tokens->count, tokens->count + most))
        return 0;
    return most;
}

static bool add_drafts(lq_job *job, draft_room room) {
    enum { SURE_MATCH = 6 };
    generation *self = job->progress;
    id_list *tokens = &job->lanes->tokens;
    size_t most = most_drafts(job, room.free_rows), count = most;
    int32_t drafts[MOST_DRAFTS];
    if (!draft_next(&self->drafting, tokens->items, tokens->count, &count, drafts)) return false;
    // Only a long match is a better guess than a draft model's.
    if (job->model->draft && !job->is_guided && count < min_size(most, SURE_MATCH)) {
        job->room_for_drafts = most;
        count = 0;
    }
    if (job->is_guided)
        count = structure_draft(self, drafts, count, most, most_drafts(job, room.sure_rows));
    if (!id_list_append(tokens, drafts, count)) return false;
    job->lanes->drafts = count;
    return reserve_logprobs(job, job->ids.count + 1 + count);
}

static lq_status add_model_draft(lq_job *job, const prediction *output, lq_error *error) {
    generation *self = job->progress;
    lane *stream = job->lanes;
    softmax logits = prediction_softmax(job, output);
    history past = history_at(job, 0, output->token);
    if (!isfinite(logits.log_total)) return LQ_OK;
    int32_t choice = choose_token(&self->settings, &logits, &past, output->scratch);
    if (choice < 0) return LQ_OK;
    if (!array_push(&stream->tokens, choice)) return fail_memory(error);
    stream->drafts++;
    return reserve_logprobs(job, job->ids.count + 1 + stream->drafts) ? LQ_OK : fail_memory(error);
}

static lq_status advance(lq_job *job, draft_room room, lq_error *error) {
    generation *self = job->progress;
    if (self->beams) return beams_advance(job, error);
    lane *stream = job->lanes;
    const int32_t *drafts = stream->tokens.items + stream->first_wanted + 1;
    size_t accepted = 0;
    for (;; accepted++) {
        TRY(accept(job, self->choices[accepted], error));
        if (job_finished(job) || accepted == stream->drafts ||
            drafts[accepted] != self->choices[accepted])
            break;
    }
    job->accepted_drafts += accepted;
    if (stream->drafts) {
        if (!job->has_model_drafts) draft_learn(&self->drafting, stream->drafts, accepted);
        stream->tokens.count -= stream->drafts - accepted;
        stream->drafts = 0;
        lane_rewind(job, stream, stream->tokens.count);
    }
    if (job_finished(job)) return LQ_OK;
    bool fits = lane_continue(job, stream, self->choices[accepted]) && index_history(job) &&
                add_drafts(job, room);
    return fits ? LQ_OK : fail_memory(error);
}

static void release(lq_job *job) {
    generation *self = job->progress;
    transcript_close(&self->output);
    answer_close(&self->parts);
    guide_close(&self->steering);
    history_index_free(&self->index);
    drafter_free(&self->drafting);
    if (self->beams) beams_release(self->beams);
}

const task generate_task = {.shares_prefix = true,
                            .start = start,
                            .prepare = prepare,
                            .request = request_logits,
                            .on_logits = on_logits,
                            .advance = advance,
                            .draft = add_model_draft,
                            .release = release};
