/* The log-probability of each token of a text. A longer text is read in windows: each moves on by
 * the stride, and scores the tokens that the last one did not reach.
 *
 * An encoder-decoder scores a target, given its source. A start token precedes the target, so its
 * first token has a log-probability too. */
#include "tasks/encoders/reading.h"
#include "tasks/generation/configs.h"
#include "tasks/generation/languages.h"
#include "tasks/generation/logits.h"
#include "tokenizer/languages.h"

typedef struct scoring {
    size_t window;
    size_t stride;
    size_t begin;      /* of the window in the text */
    size_t end;        /* one past the last token that it scores */
    size_t unscored;   /* tokens at the text's start: 1, or 0 for a target */
    bool keeps_logits; /* and so a text's last token is fed too */
} scoring;

static lq_status open_window(lq_job *job, lq_error *error) {
    scoring *self = job->progress;
    lane *stream = job->lanes;
    size_t scored = self->end;
    size_t length = min_size(self->window, job->ids.count - self->begin);
    // Where windows do not overlap, the next one has no context for its own first token.
    self->end = min_size(job->ids.count, self->begin + length + (self->stride == self->window));
    lane_drop_state(job, stream);
    stream->tokens.count = 0;
    stream->prompt_length = length;
    stream->first_wanted = scored - 1 - self->begin;
    return id_list_append(&stream->tokens, job->ids.items + self->begin,
                          self->end - !self->keeps_logits - self->begin)
               ? LQ_OK
               : fail_memory(error);
}

static lq_status start_text(lq_job *job, const lq_request *request, lq_encoder *encoder,
                            lq_error *error) {
    scoring *self = job->progress;
    input_rules rules = {.limit = job->model->info.context,
                         .overflow = LQ_OVERFLOW_ERROR,
                         .windowed = request->stride > 0};
    *self = (scoring){
        .stride = request->stride, .end = 1, .unscored = 1, .keeps_logits = request->all_logits};
    if (self->stride && self->keeps_logits)
        return fail(error, LQ_ERROR_ARGUMENT, "all_logits can't go with `stride`");
    TRY(input_limit(request, rules, &self->window, error));
    if (self->stride > self->window)
        return fail(error, LQ_ERROR_ARGUMENT, "stride %zu is longer than the window of %zu tokens",
                    self->stride, self->window);
    TRY(job_read_input(job, request, encoder, rules, &job->ids, NULL, error));
    if (!job_finished(job) && job->ids.count + self->keeps_logits < 2)
        job_finish(job, LQ_FINISH_STOP);
    if (job_finished(job)) return LQ_OK;
    if (!reserve_logprobs(job, job->ids.count)) return fail_memory(error);
    TRY(job_make_lanes(job, 1, error));
    return open_window(job, error);
}

/* The target's ids go through the same checks and limit as any row's. */
static lq_status read_target(lq_job *job, const lq_request *request, const int32_t *ids,
                             size_t count, lq_error *error) {
    lq_request target = *request;
    target.ids = ids;
    target.id_count = count;
    target.type_ids = NULL;
    target.input = NULL;
    lq_status status =
        job_read_input(job, &target, NULL, translation_rules(job->model), &job->ids, NULL, error);
    input_free(&job->input); // the source is read next, and is what the input stands for
    job->input = (lq_input){.model = job->model};
    return in_context(error, status, "the target");
}

static lq_status read_target_text(lq_job *job, const lq_request *request, lq_error *error) {
    const lq_tokenizer *tokenizer = job->model->tokenizer;
    if (!request->text_pair.data || !tokenizer)
        return fail(error, LQ_ERROR_INPUT, "an encoder-decoder scores a target: give %s",
                    tokenizer ? "the source as text, and the target as text_pair"
                              : "input_ids, with token_type_ids of 1 for the target's");
    lq_encode_options options = LQ_ENCODE_OPTIONS_INIT;
    options.add_special_tokens = request->add_special_tokens;
    options.plain_text = request->plain_text;
    int32_t *ids = NULL;
    size_t count = 0;
    TRY(lq_tokenize(tokenizer_of_targets(tokenizer), request->text_pair, &options, &ids, &count,
                    error));
    lq_status status = read_target(job, request, ids, count, error);
    free(ids);
    return status;
}

/* As in any pair of ids, the types tell the second text from the first. */
static lq_status read_target_ids(lq_job *job, lq_request *source, lq_error *error) {
    size_t all = source->id_count, first = 0, end = 0;
    while (source->type_ids && first < all && source->type_ids[first] == 0) first++;
    for (end = first; source->type_ids && end < all && source->type_ids[end] == 1;) end++;
    if (first == 0 || end == first || end < all)
        return fail(error, LQ_ERROR_INPUT,
                    "an encoder-decoder scores a target: give token_type_ids of 0 for the "
                    "source's ids, and then of 1 for the target's");
    source->id_count = first;
    return read_target(job, source, source->ids + first, all - first, error);
}

/* As transformers shifts its labels: mBART's decoder starts from the target's last token, other
 * than padding. */
static lq_status find_start(lq_job *job, const lq_request *request, int32_t *start,
                            lq_error *error) {
    const lq_model *model = job->model;
    int64_t id = LQ_UNSET;
    TRY(json_read_integer(model->generation, "decoder_start_token_id", &id, error));
    if (!model->spec.traits.generation)
        TRY(json_read_integer(model->spec.source.config, "decoder_start_token_id", &id, error));
    if (strcmp(model->info.architecture, "mbart") == 0) {
        head_rows last = {ROWS_LAST_UNMARKED, model->spec.traits.pad_id};
        id = job->ids.items[the_one_row(last, job->ids.items, job->ids.count)];
    }
    const json *own = NULL;
    TRY(configs_read_own(job, request, &own, error));
    TRY(json_read_integer(own, "decoder_start_token_id", &id, error));
    *start = (int32_t)id;
    if (id >= 0 && id < (int64_t)model->info.vocabulary) return LQ_OK;
    return fail(error, LQ_ERROR_INPUT, "the model has no decoder_start_token_id");
}

static lq_status read_pair(lq_job *job, const lq_request *request, lq_encoder *encoder,
                           lq_error *error) {
    direction chosen;
    TRY(direction_choose(job, request, &chosen, error));
    lq_request source = *request;
    source.text_pair = (span){0};
    TRY(request->ids ? read_target_ids(job, &source, error)
                     : read_target_text(job, request, error));
    if (job_finished(job)) return LQ_OK;
    input_rules rules = translation_rules(job->model);
    rules.prefix = chosen.prefix;
    job->source.head = HEAD_CROSS_CACHE;
    TRY(job_read_input(job, &source, encoder, rules, &job->source.ids, NULL, error));
    job->result.input_tokens += job->ids.count;
    direction_mark(job->model, chosen.source_id, &job->source.ids);
    direction_mark(job->model, chosen.target_id, &job->ids);
    if (job_finished(job) || job->source.ids.count) return LQ_OK;
    return fail(error, LQ_ERROR_INPUT, "the source has no tokens");
}

static lq_status start_pair(lq_job *job, const lq_request *request, lq_encoder *encoder,
                            lq_error *error) {
    if (request->stride)
        return fail(error, LQ_ERROR_ARGUMENT, "stride does not apply to a model with an encoder");
    if (job->model->engine->chooses)
        return fail(error, LQ_ERROR_UNSUPPORTED,
                    "this export holds an unrolled greedy search, which can't score: use the "
                    "checkpoint");
    TRY(read_pair(job, request, encoder, error));
    size_t count = ((scoring *)job->progress)->end = job->ids.count;
    if (!job_finished(job) && !count) job_finish(job, LQ_FINISH_STOP);
    if (job_finished(job)) return LQ_OK;
    int32_t start_id = 0;
    TRY(find_start(job, request, &start_id, error));
    TRY(job_make_lanes(job, 1, error));
    lane *stream = job->lanes;
    stream->prompt_length = count;
    bool fits = reserve_logprobs(job, count) && array_push(&stream->tokens, start_id) &&
                id_list_append(&stream->tokens, job->ids.items, count - 1);
    return fits ? LQ_OK : fail_memory(error);
}

static lq_status start(lq_job *job, const lq_request *request, lq_encoder *encoder,
                       lq_error *error) {
    job->progress = arena_new(&job->memory, scoring, 1);
    if (!job->progress) return fail_memory(error);
    bool has_source = model_has(job->model, HEAD_CROSS_CACHE);
    TRY((has_source ? start_pair : start_text)(job, request, encoder, error));
    if (!request->all_logits || job_finished(job)) return LQ_OK;
    return reading_make_values(job, job->ids.count, job->model->info.vocabulary)
               ? LQ_OK
               : fail_memory(error);
}

static logit_request request_logits(const lq_job *job, size_t lane_index, size_t token) {
    (void)lane_index;
    const scoring *self = job->progress;
    size_t next = self->begin + token + self->unscored;
    return (logit_request){.all = job->result.values,
                           .top = job->result.top_count,
                           .target = next < job->ids.count ? job->ids.items[next] : NO_TARGET};
}

static void on_logits(lq_job *job, const prediction *output) {
    const scoring *self = job->progress;
    size_t index = self->begin + output->token;
    if (job->result.values)
        reading_keep_rows(job, (operand){.data = output->logits.values}, index, 1);
    if (index + self->unscored == job->ids.count) return;
    softmax logits = prediction_softmax(job, output);
    record_logprobs(job, &logits, index, job->ids.items[index + self->unscored]);
}

static lq_status advance(lq_job *job, draft_room room, lq_error *error) {
    (void)room;
    scoring *self = job->progress;
    for (; job->logprobs.count < self->end - self->unscored; job->logprobs.count++)
        if (!isfinite(job->logprobs.items[job->logprobs.count])) return fail_not_finite(job, error);
    if (self->end == job->ids.count) {
        job_finish(job, LQ_FINISH_STOP);
        return LQ_OK;
    }
    self->begin += self->stride;
    return open_window(job, error);
}

const task score_task = {
    .start = start, .request = request_logits, .on_logits = on_logits, .advance = advance};
