#include "bench/timing.h"

#include "base/machine.h"

typedef struct round_state {
    size_t input_tokens;
    size_t new_tokens;
    size_t unfinished;
    size_t unstarted; /* of those, how many have no token yet */
} round_state;

static lq_status read_state(lq_job *const *jobs, size_t count, round_state *state,
                            lq_error *error) {
    *state = (round_state){0};
    for (size_t i = 0; i < count; i++) {
        const lq_result *result = lq_job_result(jobs[i]);
        if (result->error) {
            *error = *result->error;
            return error->status;
        }
        state->input_tokens += result->input_tokens;
        state->new_tokens += result->id_count;
        state->unfinished += result->finish == LQ_FINISH_NONE;
        state->unstarted += result->finish == LQ_FINISH_NONE && !result->id_count;
    }
    return LQ_OK;
}

static lq_status timed_step(model_run *run, phase *into, lq_error *error) {
    double started = machine_seconds();
    TRY(lq_scheduler_step(run->scheduler, error));
    into->seconds += machine_seconds() - started;
    into->steps++;
    return LQ_OK;
}

static lq_status time_generation(model_run *run, lq_job *const *jobs, size_t count,
                                 size_t new_tokens, timing *measured, lq_error *error) {
    round_state state;
    TRY(read_state(jobs, count, &state, error));
    while (state.unstarted) {
        TRY(timed_step(run, &measured->prefill, error));
        TRY(read_state(jobs, count, &state, error));
    }
    measured->prefill.tokens += state.input_tokens;
    size_t before = state.new_tokens;
    while (state.unfinished && state.new_tokens - before < count * new_tokens) {
        TRY(timed_step(run, &measured->decode, error));
        TRY(read_state(jobs, count, &state, error));
    }
    measured->decode.tokens += state.new_tokens - before;
    return LQ_OK;
}

static lq_status time_whole(model_run *run, lq_job *const *jobs, size_t count, timing *measured,
                            lq_error *error) {
    bool decodes = run->task == LQ_TASK_TRANSLATE;
    phase *whole = decodes ? &measured->decode : &measured->prefill;
    for (size_t i = 0; i < count; i++)
        while (lq_job_result(jobs[i])->finish == LQ_FINISH_NONE) TRY(timed_step(run, whole, error));
    round_state state;
    TRY(read_state(jobs, count, &state, error));
    whole->tokens += decodes ? state.new_tokens : state.input_tokens;
    return LQ_OK;
}

static lq_status submit_round(model_run *run, const row_item *items, const adapter_list *adapters,
                              lq_job **jobs, size_t count, lq_error *error) {
    for (size_t i = 0; i < count; i++) {
        if (adapters->count)
            run->request.adapter = adapters->items[items[i].index % adapters->count];
        TRY(in_context(error, jobs_submit(run, &items[i], &jobs[i], error), "row %zu",
                       items[i].index + 1));
    }
    return LQ_OK;
}

static lq_status time_round(model_run *run, lq_job **jobs, size_t count, size_t new_tokens,
                            timing *measured, lq_error *error) {
    if (run->task != LQ_TASK_GENERATE) return time_whole(run, jobs, count, measured, error);
    return time_generation(run, jobs, count, new_tokens, measured, error);
}

lq_status time_rows(model_run *run, const row_item *items, size_t count,
                    const adapter_list *adapters, size_t new_tokens, timing *measured,
                    lq_error *error) {
    *measured = (timing){.rows = count};
    size_t most = run->task == LQ_TASK_GENERATE ? run->batch_size : count;
    lq_status status = LQ_OK;
    for (size_t done = 0; done < count && status == LQ_OK; done += most) {
        size_t size = min_size(most, count - done);
        lq_job **jobs = calloc(size, sizeof *jobs);
        if (!jobs) return fail_memory(error);
        status = submit_round(run, items + done, adapters, jobs, size, error);
        if (status == LQ_OK) status = time_round(run, jobs, size, new_tokens, measured, error);
        for (size_t i = 0; i < size; i++) lq_job_close(jobs[i]);
        free(jobs);
    }
    return status;
}
