#include "tasks/scheduler/scheduler.h"

void batch_free(batch_arrays *next) {
    array_free(&next->segments);
    array_free(&next->segment_owners);
    for (size_t i = 0; i < TOKEN_INPUTS; i++) array_free(&next->inputs[i]);
    array_free(&next->live_lengths);
    array_free(&next->outputs);
    array_free(&next->output_owners);
    array_free(&next->requests);
}

void batch_clear(batch_arrays *next) {
    next->segments.count = next->segment_owners.count = next->live_lengths.count = 0;
    next->outputs.count = next->output_owners.count = next->requests.count = 0;
    for (size_t i = 0; i < TOKEN_INPUTS; i++) next->inputs[i].count = 0;
}

static int by_adapter(const void *a, const void *b) {
    const lq_job *first = *(lq_job *const *)a, *second = *(lq_job *const *)b;
    uint64_t left = adapter_serial(first->adapter), right = adapter_serial(second->adapter);
    if (left != right) return left < right ? -1 : 1;
    return (first->queued.rank > second->queued.rank) - (first->queued.rank < second->queued.rank);
}

void batch_group_jobs(lq_scheduler *self) {
    lq_job **jobs = self->running.items;
    size_t alike = 1;
    while (alike < self->running.count && jobs[alike]->adapter == jobs[0]->adapter) alike++;
    if (alike < self->running.count) qsort(jobs, self->running.count, sizeof *jobs, by_adapter);
}

bool batch_add_segment(batch_arrays *next, segment_owner owner, sequence *state, size_t count) {
    const lq_adapter *adapter = owner.job->adapter;
    segment added = {.state = state,
                     .first = batch_tokens(next),
                     .count = count,
                     .adapter = adapter ? adapter->loaded : NULL};
    return array_push(&next->segments, added) && array_push(&next->segment_owners, owner);
}

bool batch_add_token(batch_arrays *next, const int32_t inputs[TOKEN_INPUTS], size_t live_length,
                     const output_owner *wanted_by) {
    if (wanted_by && !(array_push(&next->outputs, batch_tokens(next)) &&
                       array_push(&next->output_owners, *wanted_by)))
        return false;
    for (size_t i = 0; i < TOKEN_INPUTS; i++)
        if (!array_push(&next->inputs[i], inputs[i])) return false;
    return array_push(&next->live_lengths, (int32_t)live_length);
}

lq_status batch_run(const batch_arrays *next, const lq_model *model, session *runner,
                    head_kind head, batch_result *result, lq_error *error) {
    batch work = {.head = head,
                  .segments = next->segments.items,
                  .segment_count = next->segments.count,
                  .tokens = batch_tokens(next),
                  .live_lengths = next->live_lengths.items,
                  .outputs = next->outputs.items,
                  .output_count = next->outputs.count,
                  .requests =
                      head == HEAD_LOGITS && next->requests.count ? next->requests.items : NULL};
    for (size_t i = 0; i < TOKEN_INPUTS; i++) work.inputs[i] = next->inputs[i].items;
    *result = (batch_result){0};
    // Reading a file that has shrunk would be fatal, and one that changes meanwhile spoils the run.
    TRY(model_check_unchanged(model, error));
    TRY(model->engine->methods->run(runner, &work, result, error));
    return model_check_unchanged(model, error);
}
