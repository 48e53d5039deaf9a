/* The public calls on schedulers and jobs. */
#include "tasks/scheduler/scheduler.h"

#include "base/names.h"
#include "tasks/chat.h"
#include "tasks/infill.h"

enum { MOST_BATCH = 1 << 16 };

static lq_status start(lq_scheduler *self, lq_error *error) {
    lq_scheduler_options *options = &self->options;
    if (options->batch_size > MOST_BATCH)
        return fail(error, LQ_ERROR_ARGUMENT, "a batch of %zu is past the limit of %d",
                    options->batch_size, MOST_BATCH);
    const engine *loaded = self->model->engine;
    if (!options->batch_size) options->batch_size = loaded->defaults.batch_size;
    if (!options->chunk_size) options->chunk_size = loaded->defaults.chunk_size;
    if (loaded->fixed_rows) options->chunk_size = SIZE_MAX;
    if (options->shares_threads)
        self->workers = options->shares_threads->workers;
    else
        TRY(pool_open_on_cores(options->threads, &self->workers, error));
    if (self->model->tokenizer)
        TRY(lq_encoder_open(self->model->tokenizer, 1, &self->encoder, error));
    if (model_has(self->model, HEAD_LOGITS)) {
        self->scratch_bytes =
            round_up(self->model->info.vocabulary * PREDICTION_SCRATCH, CACHE_LINE);
        self->scratch =
            aligned_alloc(CACHE_LINE, self->scratch_bytes * pool_threads(self->workers));
        if (!self->scratch) return fail_memory(error);
    }
    session_options settings = {.workers = self->workers,
                                .cache_size = options->cache_size,
                                .batch_size = options->batch_size,
                                .chunk_size = options->chunk_size,
                                .profile = options->profile};
    TRY(loaded->methods->open_session(loaded, settings, &self->session, error));
    return drafting_open(self, settings, error);
}

lq_status lq_scheduler_open(const lq_model *model, const lq_scheduler_options *options,
                            lq_scheduler **scheduler, lq_error *error) {
    *scheduler = NULL;
    lq_scheduler_options settings = LQ_SCHEDULER_OPTIONS_INIT;
    TRY(options_merge(&settings, options, error));
    lq_scheduler *self = malloc(sizeof *self);
    if (!self) return fail_memory(error);
    *self = (lq_scheduler){
        .model = model, .sequences = model->engine->methods->sequences, .options = settings};
    queue_open(&self->queue);
    TAILQ_INIT(&self->holders);
    TAILQ_INIT(&self->prefixes.finished);
    lq_status status = start(self, error);
    if (status == LQ_OK)
        *scheduler = self;
    else
        lq_scheduler_close(self);
    return status;
}

void lq_scheduler_close(lq_scheduler *scheduler) {
    if (!scheduler) return;
    for (lq_job *job; (job = queue_next_waiting(&scheduler->queue, NULL));) lq_job_cancel(job);
    for (lq_job *job; (job = queue_any_placed(&scheduler->queue));) lq_job_cancel(job);
    while (prefix_cache_drop_oldest(scheduler)) continue;
    array_free(&scheduler->prefixes.sorted);
    if (scheduler->session) scheduler->model->engine->methods->close_session(scheduler->session);
    drafting_close(scheduler);
    batch_free(&scheduler->next);
    array_free(&scheduler->running);
    array_free(&scheduler->counted);
    free(scheduler->scratch);
    lq_encoder_close(scheduler->encoder);
    if (!scheduler->options.shares_threads) pool_close(scheduler->workers);
    free(scheduler);
}

static void dequeue(lq_job *job) {
    lq_scheduler *self = job->owner;
    prefix_cache_add(self, job);
    cache_release(self, job);
    queue_remove(&self->queue, job);
    self->lane_jobs[job->lane_head] -= job->lane_count > 0;
    self->state_is_counted = false;
    job->owner = NULL;
}

static lq_status check_request(const lq_model *model, const lq_request *request, lq_error *error) {
    if ((size_t)request->task >= TASK_COUNT)
        return fail(error, LQ_ERROR_ARGUMENT, "unknown task %d", (int)request->task);
    if (request->overflow > LQ_OVERFLOW_DROP)
        return fail(error, LQ_ERROR_ARGUMENT, "unknown overflow %d", (int)request->overflow);
    if (request->top_logprobs > LQ_MAX_TOP_LOGPROBS)
        return fail(error, LQ_ERROR_ARGUMENT, "top_logprobs must be at most %d",
                    LQ_MAX_TOP_LOGPROBS);
    return task_check(model->info.architecture, model->info.tasks, request->task, error);
}

/* Reads and checks a request, which needs no scheduler. `*job` needs closing even after a failure.
 */
static lq_status start_job(const lq_model *model, const lq_request *given, lq_encoder *encoder,
                           lq_request *request, lq_job **job, lq_error *error) {
    static const task *const tasks[] = {[LQ_TASK_GENERATE] = &generate_task,
                                        [LQ_TASK_SCORE] = &score_task,
                                        [LQ_TASK_CLASSIFY] = &classify_task,
                                        [LQ_TASK_EMBED] = &embed_task,
                                        [LQ_TASK_TRANSLATE] = &generate_task,
                                        [LQ_TASK_SUMMARIZE] = &generate_task,
                                        [LQ_TASK_TAG] = &tag_task,
                                        [LQ_TASK_ANSWER] = &answer_task,
                                        [LQ_TASK_FILL] = &fill_task,
                                        [LQ_TASK_RERANK] = &classify_task};
    *request = (lq_request)LQ_REQUEST_INIT;
    TRY(options_merge(request, given, error));
    TRY(check_request(model, request, error));
    lq_job *made = *job = calloc(1, sizeof *made);
    if (!made) return fail_memory(error);
    made->model = made->input.model = model;
    made->hooks = tasks[request->task];
    made->lane_head = HEAD_LOGITS;
    made->result.top_count = min_size(request->top_logprobs, model->info.vocabulary);
    TRY(adapter_for_request(model, request, &made->adapter, error));
    TRY(request_resolve_chat(model, request, &made->memory, &made->result.truncated, error));
    TRY(request_resolve_suffix(model, request, &made->memory, error));
    return made->hooks->start(made, request, encoder, error);
}

lq_status lq_input_open(const lq_model *model, const lq_request *request, lq_encoder *encoder,
                        lq_input **input, lq_error *error) {
    lq_request whole;
    lq_job *trial = NULL;
    *input = NULL;
    lq_status status = start_job(model, request, encoder, &whole, &trial, error);
    if (status == LQ_OK && whole.input)
        status = fail(error, LQ_ERROR_ARGUMENT, "the request has an input already");
    if (status == LQ_OK && !(*input = malloc(sizeof **input))) status = fail_memory(error);
    if (*input) {
        **input = trial->input;
        (*input)->truncated = trial->result.truncated;
        trial->input = (lq_input){0};
    }
    lq_job_close(trial);
    return status;
}

void lq_input_close(lq_input *input) {
    if (input) input_free(input);
    free(input);
}

static lq_status enqueue(lq_scheduler *self, lq_job *job, uint64_t group, lq_error *error) {
    input_free(&job->input);
    job_publish(job);
    if (job_finished(job)) return LQ_OK;
    job->session = self->session;
    job->source.pending = job->source.ids.count > 0;
    if (!job->source.ends.count && !array_push(&job->source.ends, job->source.ids.count))
        return fail_memory(error);
    size_t bytes = cache_least(self, job);
    if (bytes > self->session->cache_size)
        return fail(error, LQ_ERROR_INPUT,
                    "the input needs %zu bytes of cache, and there are %zu; raise `cache_size`",
                    bytes, self->session->cache_size);
    if (!queue_add(&self->queue, job, group)) return fail_memory(error);
    self->lane_jobs[job->lane_head] += job->lane_count > 0;
    job->owner = self;
    return LQ_OK;
}

lq_status lq_scheduler_submit(lq_scheduler *scheduler, const lq_request *request, lq_job **job,
                              lq_error *error) {
    lq_request whole;
    *job = NULL;
    lq_status status = start_job(scheduler->model, request, scheduler->encoder, &whole, job, error);
    if (status == LQ_OK) status = enqueue(scheduler, *job, whole.group, error);
    if (status == LQ_OK) return LQ_OK;
    lq_job_close(*job);
    *job = NULL;
    return status;
}

/* Follows each part of a step. */
static void settle(lq_scheduler *self) {
    for (size_t i = 0; i < self->running.count; i++) {
        lq_job *job = self->running.items[i];
        job->in_step = false;
        job->turn = 0;
        if (job_finished(job))
            dequeue(job);
        else
            queue_update(&self->queue, job);
    }
    self->running.count = 0;
}

static void fail_running(lq_scheduler *self, const lq_error *cause) {
    for (;;) {
        lq_job *job = queue_any_placed(&self->queue);
        if (!job) job = TAILQ_FIRST(&self->holders);
        if (!job) return;
        job->error = *cause;
        job_finish(job, LQ_FINISH_ERROR);
        dequeue(job);
    }
}

static lq_status run_step(lq_scheduler *scheduler, lq_error *error) {
    lq_error cause;
    scheduler->was_crowded = scheduler->crowded;
    scheduler->crowded = scheduler->state_is_counted = false;
    queue_place(&scheduler->queue, scheduler->options.batch_size);
    lq_status status = step_sources(scheduler, &cause);
    settle(scheduler);
    for (head_kind head = HEAD_LOGITS; head < HEAD_KINDS && status == LQ_OK; head++) {
        if (scheduler->lane_jobs[head]) status = step_targets(scheduler, head, &cause);
        settle(scheduler);
    }
    if (status == LQ_OK) return LQ_OK;
    fail_running(scheduler, &cause);
    if (error) *error = cause;
    return status;
}

lq_status lq_scheduler_step(lq_scheduler *scheduler, lq_error *error) {
    pool_tally *tally = pool_get_tally(scheduler->workers);
    *tally = (pool_tally){.counts = scheduler->options.profile && scheduler->queue.count};
    if (!tally->counts) return run_step(scheduler, error);
    double start = machine_seconds();
    lq_status status = run_step(scheduler, error);
    double seconds = machine_seconds() - start;
    scheduler->state.steps++;
    scheduler->state.step_seconds += seconds;
    scheduler->state.serial_seconds += seconds - tally->seconds;
    scheduler->state.barriers += tally->loops;
    return status;
}

/* While the cache is short, a job that has a place but no cache counts as waiting. */
static void count_cache(lq_scheduler *self) {
    size_t placed_holders = 0;
    const lq_job *job = NULL;
    self->counted.count = 0;
    TAILQ_FOREACH (job, &self->holders, queued.holding) {
        placed_holders += job->queued.stage != STAGE_WAITING;
        for (size_t i = 0; i < job->lane_count; i++)
            if (job->lanes[i].state && !array_push(&self->counted, job->lanes[i].state)) break;
    }
    self->state.running = self->crowded ? placed_holders : self->queue.placed;
    self->state.cache_used =
        self->sequences->bytes_held(self->session, self->counted.items, self->counted.count);
    self->state_is_counted = true;
}

const lq_scheduler_state *lq_scheduler_get_state(lq_scheduler *scheduler) {
    lq_scheduler_state *state = &scheduler->state;
    if (!scheduler->state_is_counted) count_cache(scheduler);
    state->waiting = scheduler->queue.count - state->running;
    state->threads = pool_threads(scheduler->workers);
    state->cache_size = scheduler->session->cache_size;
    state->batch_size = scheduler->options.batch_size;
    state->drafted_tokens = scheduler->drafted_tokens;
    state->accepted_tokens = scheduler->accepted_tokens;
    state->reused_tokens = scheduler->reused_tokens;
    scheduler->model->engine->methods->report(scheduler->session, state);
    return state;
}

const lq_result *lq_job_result(const lq_job *job) {
    return &job->result;
}

void lq_job_cancel(lq_job *job) {
    if (!job->owner) return;
    job_finish(job, LQ_FINISH_CANCELLED);
    dequeue(job);
}

void lq_job_close(lq_job *job) {
    if (!job) return;
    lq_job_cancel(job);
    if (job->progress && job->hooks->release) job->hooks->release(job);
    for (size_t i = 0; i < job->lane_count; i++) array_free(&job->lanes[i].tokens);
    input_free(&job->input);
    array_free(&job->source.ids);
    array_free(&job->source.types);
    array_free(&job->source.ends);
    array_free(&job->ids);
    array_free(&job->logprobs);
    array_free(&job->top_ids);
    array_free(&job->top_logprobs);
    arena_free(&job->memory);
    lq_adapter_close(job->adapter);
    free(job);
}
