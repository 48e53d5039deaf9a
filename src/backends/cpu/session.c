/* Runs a head's steps over a batch. */
#include "backends/common/host.h"
#include "backends/cpu/pass.h"

enum { TIMED_PREPARE = OPS, TIMED_KINDS };

typedef struct cpu_session {
    paged_session paged;
    const cpu_engine *model;
    session_options options;
    page_memory pages;
    region memory;
    double seconds[TIMED_KINDS];
    lq_op_time profile[TIMED_KINDS];
    size_t narrowest_loop, narrowest_kind, narrowest_matmul;
} cpu_session;

static size_t run_linear_step(const pass *run, const step *planned) {
    size_t prepared_stride =
        linear_prepared_stride(run->set, &run->model->matrices[planned->reader]);
    linear_job job = {.input = (const char *)row_of(run, planned->subject, 0),
                      .input_stride = stride_of(run, planned->subject) * sizeof(float),
                      .rows = run->rows,
                      .part_count = planned->part_count};
    if (prepared_stride) {
        job.input = run->prepared;
        job.input_stride = prepared_stride;
    }
    for (size_t i = 0; i < planned->part_count; i++) {
        const fusion *fused = &planned->parts[i];
        job.parts[i] =
            (linear_part){layer_of(run, fused->main),
                          fused->activate,
                          layer_of(run, fused->factor),
                          fused->addend ? rows_from(run, fused->addend, 0) : (operand){0},
                          row_of(run, fused->result, 0),
                          stride_of(run, fused->result)};
    }
    layer_update updates[STEP_MOST_LAYERS];
    adapted_begin_linear(run, planned, &job, updates);
    return linear_run(run->set, run->workers, run->scratch, &job);
}

static void keep_output_rows(pass *run) {
    run->rows = run->work->output_count;
    adapted_find_runs(run, true);
    for (size_t i = 0; i < run->program->buffers.slots.count; i++) {
        const buffer_slot *shape = &run->program->buffers.slots.items[i];
        for (size_t row = 0; shape->narrowed && row < run->rows; row++) {
            size_t from = run->work->outputs[row];
            if (from != row)
                memcpy(run->slots[i] + row * shape->stride, run->slots[i] + from * shape->stride,
                       shape->stride * sizeof(float));
        }
    }
}

static void run_mixing_step(const pass *run, const step *planned) {
    switch (run->nodes[planned->subject].kind) {
    case OP_ATTEND: run_attention(run, planned->subject, planned->stores); break;
    case OP_ATTEND_ADDITIVE: run_additive_attention(run, planned->subject); break;
    case OP_LSTM: run_lstm(run, planned->subject); break;
    case OP_CONVOLVE: run_convolution(run, planned->subject); break;
    case OP_ATTEND_LINEAR: run_linear_attention(run, planned->subject); break;
    case OP_NONE:
    case OP_EMBED:
    case OP_LINEAR:
    case OP_NORM:
    case OP_ACTIVATE:
    case OP_ADD:
    case OP_MULTIPLY:
    case OP_AFFINE:
    case OP_CLAMP:
    case OP_SLICE:
    case OP_CONCAT:
    case OP_ROTATE:
    case OP_CACHE:
    case OP_ROUTE:
    case OP_GROUPED_LINEAR:
    case OP_WEIGHTED_SUM:
    case OPS: break; // the planner gives these other kinds of step
    }
}

/* Returns how many steps it ran: local ones go together, up to `most`. */
static size_t run_steps(pass *run, const step *planned, size_t most) {
    size_t count = 1;
    switch (planned->kind) {
    case STEP_NARROW: keep_output_rows(run); break;
    case STEP_LINEAR: run->matmul_tasks = run_linear_step(run, planned); break;
    case STEP_GROUPED: run->matmul_tasks = run_grouped(run, planned); break;
    case STEP_MIX: run_mixing_step(run, planned); break;
    case STEP_ROWS:
    case STEP_ANGLES:
    case STEP_STORE:
    case STEP_PREPARE:
        while (count < most && step_is_local(&planned[count])) count++;
        run_local_steps(run, planned, count);
        break;
    }
    return count;
}

static size_t timed_as(const pass *run, const step *planned) {
    switch (planned->kind) {
    case STEP_ANGLES: return OP_ROTATE;
    case STEP_PREPARE: return TIMED_PREPARE;
    case STEP_LINEAR: return OP_LINEAR;
    case STEP_GROUPED: return OP_GROUPED_LINEAR;
    case STEP_ROWS:
    case STEP_STORE:
    case STEP_MIX:
    case STEP_NARROW: break;
    }
    return run->nodes[planned->subject].kind;
}

static void run_timed_step(cpu_session *self, pass *run, const step *planned) {
    pool_tally *tally = pool_get_tally(run->workers);
    size_t kind = timed_as(run, planned);
    tally->narrowest = run->matmul_tasks = SIZE_MAX;
    double start = machine_seconds();
    run_steps(run, planned, 1);
    self->seconds[kind] += machine_seconds() - start;
    self->narrowest_matmul = min_size(self->narrowest_matmul, run->matmul_tasks);
    size_t tasks = run->matmul_tasks < SIZE_MAX ? run->matmul_tasks : tally->narrowest;
    if (tasks >= self->narrowest_loop) return;
    self->narrowest_loop = tasks;
    self->narrowest_kind = kind;
}

static lq_status run_batch(session *base, const batch *work, batch_result *result,
                           lq_error *error) {
    cpu_session *self = (cpu_session *)base;
    const cpu_engine *model = self->model;
    const plan *program = &model->programs[work->head].order;
    pass run = {.model = model,
                .set = &model->set,
                .nodes = model->network->nodes.items,
                .program = &model->programs[work->head],
                .work = work,
                .pages = &self->pages,
                .workers = self->options.workers,
                .rows = work->tokens};
    if (!pass_allocate(&run, &self->memory))
        return fail(error, LQ_ERROR_MEMORY, "out of memory for a step of %zu tokens", work->tokens);

    for (size_t i = 0; i < program->steps.count && run.rows;) {
        if (self->options.profile)
            run_timed_step(self, &run, &program->steps.items[i++]);
        else
            i += run_steps(&run, &program->steps.items[i], program->steps.count - i);
    }
    pages_advance(work);

    value_id last = program->result;
    *result = (batch_result){.alignments = run.alignments,
                             .alignment_stride = padded_width(run.most_keys)};
    if (!last) return LQ_OK;
    result->values = row_of(&run, last, 0);
    result->width = run.nodes[last].width;
    result->stride = stride_of(&run, last);
    return LQ_OK;
}

static void close_session(session *base) {
    cpu_session *self = (cpu_session *)base;
    page_pool_close(&self->paged.pool);
    page_memory_close(&self->pages);
    region_free(&self->memory);
    free(self);
}

static lq_status open_session(const engine *base, session_options options, session **opened,
                              lq_error *error) {
    const cpu_engine *model = (const cpu_engine *)base;
    cpu_session *self = malloc(sizeof *self);
    if (!self) return fail_memory(error);
    size_t cache_size = host_cache_size(options);
    *self = (cpu_session){.paged.base = {.model = base, .cache_size = cache_size},
                          .model = model,
                          .options = options,
                          .narrowest_loop = SIZE_MAX,
                          .narrowest_matmul = SIZE_MAX};
    lq_status status = page_memory_open(&self->pages, &model->layout, options.workers, error);
    if (status == LQ_OK)
        status = page_pool_open(&self->paged.pool, &model->layout.pages,
                                page_memory_storage(&self->pages), cache_size, error);
    if (status == LQ_OK)
        *opened = &self->paged.base;
    else
        close_session(&self->paged.base);
    return status;
}

static const char *timed_name(size_t kind) {
    return kind == TIMED_PREPARE ? "quantize" : op_name((op_kind)kind);
}

static void report(session *base, lq_scheduler_state *state) {
    cpu_session *self = (cpu_session *)base;
    state->cache_peak = self->paged.pool.peak;
    state->profile = self->profile;
    state->profile_count = 0;
    if (self->narrowest_matmul < SIZE_MAX) {
        state->narrowest_op = timed_name(self->narrowest_kind);
        state->narrowest_loop = self->narrowest_loop;
        state->narrowest_matmul = self->narrowest_matmul;
    }
    for (size_t kind = OP_NONE + 1; kind < TIMED_KINDS; kind++) {
        if (self->seconds[kind] > 0)
            self->profile[state->profile_count++] =
                (lq_op_time){.op = timed_name(kind), .seconds = self->seconds[kind]};
    }
}

const backend cpu_backend = {
    .close_engine = cpu_close,
    .open_session = open_session,
    .close_session = close_session,
    .run = run_batch,
    .report = report,
    .sequences = &paged_sequences,
    .open_adapter = cpu_open_adapter,
    .close_adapter = cpu_close_adapter,
};
