/* Runs steps on the card. */
#include "backends/cuda/session.h"

static void release(const cuda_session *self, step_memory *memory) {
    if (memory->data)
        (memory->pinned ? gpu_free_pinned : gpu_free)(self->model->card, memory->data);
    *memory = (step_memory){.pinned = memory->pinned};
}

lq_status session_reserve(cuda_session *self, step_memory *memory, size_t bytes, lq_error *error) {
    enum { LEAST_BYTES = 64 << 10 };
    if (memory->data && bytes <= memory->capacity) return LQ_OK;
    release(self, memory);
    if (!memory->pinned) replay_clear(&self->replays, self->stream);
    size_t capacity = size_class(max_size(bytes, LEAST_BYTES));
    memory->data =
        (memory->pinned ? gpu_allocate_pinned : gpu_allocate)(self->model->card, capacity);
    if (memory->data) {
        memory->capacity = capacity;
        return LQ_OK;
    }
    TRY(gpu_wait(self->stream, error)); // after a fault, every allocation fails
    return fail(
        error, LQ_ERROR_MEMORY,
        "the %s has no %.2f GB for a step; lower `chunk_size`, `batch_size` or `cache_size`",
        memory->pinned ? "host" : "GPU", (double)capacity / 1e9);
}

static void launch_all(const cuda_pass *run) {
    for (size_t i = 0; i < run->code->instructions.count; i++)
        pass_launch(run, &run->code->instructions.items[i]);
    if (run->reduction.rows) launch_logits(run->stream, &run->reduction);
}

/* Waits after each launch, so the times add up to more than a step takes. */
static void launch_timed(cuda_session *self, const cuda_pass *run) {
    for (size_t i = 0; i < run->code->instructions.count; i++) {
        const instruction *subject = &run->code->instructions.items[i];
        gpu_timer_start(run->stream);
        pass_launch(run, subject);
        self->seconds[subject->kind] += gpu_timer_seconds(run->stream);
    }
    if (!run->reduction.rows) return;
    gpu_timer_start(run->stream);
    launch_logits(run->stream, &run->reduction);
    self->seconds[INSTRUCTION_KINDS] += gpu_timer_seconds(run->stream);
}

/* Recording costs more than launching, so a step is recorded only when its sizes come again. */
static lq_status launch_step(cuda_session *self, cuda_pass *run, lq_error *error) {
    replay unrecorded = {0};
    bool replays = self->model->tricks & TRICK_GRAPHS && !self->profiles;
    replay *entry = replays ? replay_find(&self->replays, run) : &unrecorded;
    if (!entry) return fail_memory(error);
    if (!entry->recorded) TRY(tuner_choose(&self->tilings, run, error));
    if (entry->steps == 1) {
        gpu_capture_begin(self->stream);
        launch_all(run);
        entry->recorded = gpu_capture_end(self->stream);
    }
    if (entry->recorded)
        gpu_graph_launch(self->stream, entry->recorded);
    else if (self->profiles)
        launch_timed(self, run);
    else
        launch_all(run);
    return LQ_OK;
}

static lq_status run_batch(session *base, const batch *work, batch_result *result,
                           lq_error *error) {
    cuda_session *self = (cuda_session *)base;
    cuda_pass run;
    lq_status status = stage_step(self, work, &run, error);
    if (status == LQ_OK) status = launch_step(self, &run, error);
    if (status == LQ_OK) status = collect_step(self, work, &run, result, error);
    if (status == LQ_OK)
        pages_advance(work);
    else
        gpu_wait(self->stream, NULL); // the next step may reuse its memory
    return status;
}

static void report(session *base, lq_scheduler_state *state) {
    static const char *const names[INSTRUCTION_KINDS + 1] = {
        [RUN_EMBED] = "embed",
        [RUN_NORM] = "norm",
        [RUN_ELEMENTWISE] = "elementwise",
        [RUN_CONCAT] = "concat",
        [RUN_FINISH] = "add and norm",
        [RUN_HEADS] = "rotate and cache",
        [RUN_MATMUL] = "linear",
        [RUN_EXACT_LINEAR] = "exact linear",
        [RUN_ATTENTION] = "attend",
        [RUN_ADDITIVE] = "attend additive",
        [RUN_LSTM] = "lstm",
        [RUN_ROUTE] = "route",
        [RUN_SORT] = "sort products",
        [RUN_GROUPED] = "grouped linear",
        [RUN_EXACT_GROUPED] = "exact grouped linear",
        [RUN_WEIGHTED_SUM] = "weighted sum",
        [RUN_CONVOLVE] = "convolution",
        [RUN_LINEAR_ATTENTION] = "linear attention",
        [INSTRUCTION_KINDS] = "reduce logits"};
    cuda_session *self = (cuda_session *)base;
    state->cache_peak = self->paged.pool.peak;
    state->profile = self->profile;
    state->profile_count = 0;
    for (size_t kind = 0; kind < COUNT_OF(names); kind++)
        if (self->seconds[kind] > 0)
            self->profile[state->profile_count++] =
                (lq_op_time){.op = names[kind], .seconds = self->seconds[kind]};
}

static void close_session(session *base) {
    cuda_session *self = (cuda_session *)base;
    if (self->stream) gpu_wait(self->stream, NULL);
    replay_clear(&self->replays, self->stream);
    tuner_free(&self->tilings);
    page_pool_close(&self->paged.pool);
    slabs_close(&self->slabs);
    step_memory *memories[] = {&self->staged, &self->upload, &self->working, &self->summaries,
                               &self->results};
    for (size_t i = 0; i < COUNT_OF(memories); i++) release(self, memories[i]);
    for (size_t i = 0; self->angles && i < self->model->network->rotaries.count; i++)
        angles_free(&self->angles[i]);
    free(self->angles);
    arena_free(&self->memory);
    gpu_stream_close(self->stream);
    free(self);
}

static lq_status start(cuda_session *self, lq_error *error) {
    const cuda_engine *model = self->model;
    size_t cache_size = self->paged.base.cache_size;
    self->angles = calloc(model->network->rotaries.count, sizeof *self->angles);
    if (!self->angles) return fail_memory(error);
    TRY(gpu_stream_open(model->card, model->tricks & TRICK_OVERLAP, &self->stream, error));
    TRY(slabs_open(&self->slabs, self->stream, &model->layout.pages, cache_size, error));
    return page_pool_open(&self->paged.pool, &model->layout.pages, slabs_storage(&self->slabs),
                          cache_size, error);
}

static lq_status open_session(const engine *base, session_options options, session **opened,
                              lq_error *error) {
    const cuda_engine *model = (const cuda_engine *)base;
    cuda_session *self = malloc(sizeof *self);
    if (!self) return fail_memory(error);
    // The rest of the card's memory is for the steps' working memory and their graphs.
    size_t cache_size =
        options.cache_size ? options.cache_size : gpu_free_memory(model->card) / 4 * 3;
    *self = (cuda_session){.paged = {.base = {.model = base, .cache_size = cache_size}},
                           .model = model,
                           .staged = {.pinned = true},
                           .summaries = {.pinned = true},
                           .results = {.pinned = true},
                           .profiles = options.profile};
    lq_status status = start(self, error);
    if (status == LQ_OK)
        *opened = &self->paged.base;
    else
        close_session(&self->paged.base);
    return status;
}

const backend cuda_backend = {.close_engine = cuda_engine_close,
                              .open_session = open_session,
                              .close_session = close_session,
                              .run = run_batch,
                              .report = report,
                              .sequences = &paged_sequences};
