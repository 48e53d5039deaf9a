/* The log-probability of each token of a text. A longer text is read in windows: each moves on by
 * the stride, and scores the tokens that the last one did not reach. */
#include "tasks/generation/logits.h"

typedef struct scoring {
    size_t window;
    size_t stride;
    size_t begin; /* of the window in the text */
    size_t end;   /* one past the last token that it scores */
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
                          self->end - 1 - self->begin)
               ? LQ_OK
               : fail_memory(error);
}

static lq_status start(lq_job *job, const lq_request *request, lq_encoder *encoder,
                       lq_error *error) {
    scoring *self = job->progress = arena_new(&job->memory, scoring, 1);
    if (!self) return fail_memory(error);
    input_rules rules = {.limit = job->model->info.context,
                         .overflow = LQ_OVERFLOW_ERROR,
                         .windowed = request->stride > 0};
    *self = (scoring){.stride = request->stride, .end = 1};
    TRY(input_limit(request, rules, &self->window, error));
    if (self->stride > self->window)
        return fail(error, LQ_ERROR_ARGUMENT, "stride %zu is longer than the window of %zu tokens",
                    self->stride, self->window);
    TRY(job_read_input(job, request, encoder, rules, &job->ids, NULL, error));
    if (!job_finished(job) && job->ids.count < 2) job_finish(job, LQ_FINISH_STOP);
    if (job_finished(job)) return LQ_OK;
    if (!reserve_logprobs(job, job->ids.count - 1)) return fail_memory(error);
    TRY(job_make_lanes(job, 1, error));
    return open_window(job, error);
}

static logit_request request_logits(const lq_job *job, size_t lane_index, size_t token) {
    (void)lane_index;
    size_t index = ((const scoring *)job->progress)->begin + token;
    return (logit_request){.top = job->result.top_count, .target = job->ids.items[index + 1]};
}

static void on_logits(lq_job *job, const prediction *output) {
    size_t index = ((const scoring *)job->progress)->begin + output->token;
    softmax logits = prediction_softmax(job, output);
    record_logprobs(job, &logits, index, job->ids.items[index + 1]);
}

static lq_status advance(lq_job *job, draft_room room, lq_error *error) {
    (void)room;
    scoring *self = job->progress;
    for (; job->logprobs.count < self->end - 1; job->logprobs.count++)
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
