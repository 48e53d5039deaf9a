#include "tasks/scheduler/job.h"

bool id_list_append(id_list *list, const int32_t *ids, size_t count) {
    if (!array_reserve(list, list->count + count)) return false;
    if (count) memcpy(list->items + list->count, ids, count * sizeof *ids);
    list->count += count;
    return true;
}

lq_status job_make_lanes(lq_job *job, size_t count, lq_error *error) {
    job->lanes = arena_new(&job->memory, lane, count);
    if (!job->lanes) return fail_memory(error);
    job->lane_count = count;
    for (size_t i = 0; i < count; i++)
        job->lanes[i] = (lane){.adapter = adapter_serial(job->adapter), .idle = i > 0};
    return LQ_OK;
}

static const sequence_methods *sequences_of(const lq_job *job) {
    return job->model->engine->methods->sequences;
}

void lane_drop_state(lq_job *job, lane *stream) {
    if (stream->state) sequences_of(job)->close(job->session, stream->state);
    stream->state = NULL;
    stream->tokens.count -= stream->drafts;
    stream->fed = stream->drafts = 0;
    stream->branch_point = stream->turn_point = stream->fork_point = 0;
}

bool lane_continue(lq_job *job, lane *stream, int32_t id) {
    stream->first_wanted = stream->tokens.count;
    if (!array_push(&stream->tokens, id)) return false;
    if (graph_restarts(&job->model->spec.network, stream->prompt_length, stream->tokens.count)) {
        stream->prompt_length = stream->tokens.count;
        lane_drop_state(job, stream);
    }
    return true;
}

void lane_rewind(lq_job *job, lane *stream, size_t length) {
    stream->fed = sequences_of(job)->resume_point(job->session, stream->state, length);
    sequences_of(job)->rewind(job->session, stream->state, stream->fed);
}

bool lane_fork(lq_job *job, const lane *parent, lane *copy) {
    id_list tokens = copy->tokens;
    *copy = *parent;
    copy->tokens = tokens;
    copy->tokens.count = 0;
    if (parent->state) copy->state = sequences_of(job)->open(job->session, parent->state);
    return (copy->state || !parent->state) &&
           id_list_append(&copy->tokens, parent->tokens.items, parent->tokens.count);
}

void job_publish(lq_job *job) {
    lq_result *result = &job->result;
    result->ids = job->ids.items;
    result->id_count = job->ids.count;
    result->logprobs = job->logprobs.items;
    result->logprob_count = job->logprobs.count;
    result->top_ids = job->top_ids.items;
    result->top_logprobs = job->top_logprobs.items;
}

void job_conclude(lq_job *job, lq_status status) {
    if (status != LQ_OK) job_finish(job, LQ_FINISH_ERROR);
    job_publish(job);
}

void job_finish(lq_job *job, lq_finish reason) {
    job->result.finish = reason;
    if (reason == LQ_FINISH_ERROR) job->result.error = &job->error;
}

lq_status fail_not_finite(const lq_job *job, lq_error *error) {
    bool has_halves =
        job->model->precision != LQ_PRECISION_EXACT && strcmp(job->model->info.device, "cpu") != 0;
    if (has_halves && job->lane_count)
        return fail(error, LQ_ERROR_INPUT,
                    "the model's output is not finite: a key or value is too large for the 16-bit "
                    "cache, so use `precision` exact; or else its weights hold NaN or infinity");
    return fail(
        error, LQ_ERROR_FORMAT,
        "the model's output is not finite: its weights hold NaN or infinity, or they overflow");
}
