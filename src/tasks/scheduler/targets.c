/* The second half of a step: for each head, one run over its lanes' new tokens. This is continuous
 * batching, with long prompts read in chunks. */
#include "tasks/scheduler/scheduler.h"

/* How many tokens each of the job's lanes is ready to feed. They keep abreast of each other. */
static size_t longest_turn(const lq_job *job) {
    const lane *first = job_first_lane(job);
    size_t end = first->fed < first->branch_point ? first->branch_point : first->tokens.count;
    if (first->fed < first->turn_point) end = min_size(end, first->turn_point);
    size_t count = min_size(end, forks_next(job)) - first->fed;
    return job->narrow_step ? min_size(count, job->narrow_step) : count;
}

/* Reserves what the job needs, and gives it the longest turn that it can take, or none. */
static lq_status reserve_turn(lq_scheduler *self, lq_job *job, lq_error *error) {
    prefix_snapshot(self, job);
    if (job->lanes->drafts)
        self->sequences->snapshot(self->session, job->lanes->state, SNAPSHOT_DRAFT);
    bool ready = false;
    TRY(cache_allocate(self, job, &ready, error));
    job->turn = ready ? longest_turn(job) : 0;
    return LQ_OK;
}

/* A job that is decoding always gets its turn, unless an older one takes its cache. */
static lq_status choose_decoding(lq_scheduler *self, lq_error *error) {
    lq_job *job = NULL;
    TAILQ_FOREACH (job, &self->queue.decoding, queued.in_stage)
        if (!step_include(self, job)) return fail_memory(error);
    for (size_t i = 0; i < self->running.count; i++)
        if (self->running.items[i]->queued.stage == STAGE_DECODING)
            TRY(reserve_turn(self, self->running.items[i], error));
    return LQ_OK;
}

/* What is left of a step for prompts. */
typedef struct chunk_budget {
    size_t tokens;
    size_t outputs;
    size_t given; /* in turns */
    size_t begun; /* prompts */
} chunk_budget;

static void cut_turn(lq_job *job, chunk_budget *left) {
    const lane *first = job_first_lane(job);
    size_t lanes = 1;
    for (const lane *other = first + 1; other < job->lanes + job->lane_count; other++)
        lanes += other->state != NULL;
    size_t unwanted = first->first_wanted - min_size(first->fed, first->first_wanted);
    size_t share = max_size(left->tokens / lanes, 1);
    job->turn = min_size(job->turn, min_size(share, unwanted + left->outputs));
    size_t wanted = job->turn - min_size(job->turn, unwanted);
    left->tokens -= min_size(left->tokens, lanes * job->turn);
    left->outputs -= min_size(left->outputs, lanes * wanted);
    left->given += job->turn;
    left->begun += !first->fed && !job->source.ids.count;
}

/* A prompt gets cache only with its first turn, so those that wait cost nothing. */
static lq_status offer_chunk(lq_scheduler *self, lq_job *job, chunk_budget *left, lq_error *error) {
    if (job->in_step) { // it has just lost its cache, so no younger one should get any
        left->tokens = 0;
        return LQ_OK;
    }
    bool ready = false;
    forks_plan(job);
    TRY(prefix_reuse(self, job, &ready, error));
    if (!ready) return LQ_OK;
    if (!step_include(self, job)) return fail_memory(error);
    TRY(reserve_turn(self, job, error));
    if (job->turn)
        cut_turn(job, left);
    else
        left->tokens = 0;
    return LQ_OK;
}

/* An engine of fixed rows reads that many prompts for the price of one. So when a prompt joins,
 * those that wait behind the batch are read with it. */
static lq_status choose_prompts(lq_scheduler *self, head_kind head, lq_error *error) {
    const engine *loaded = self->model->engine;
    input_queue *prompts = &self->queue.prompts;
    chunk_budget left = {.tokens = self->options.chunk_size,
                         .outputs = head == HEAD_LOGITS ? loaded->defaults.most_outputs
                                                        : self->options.chunk_size};
    for (lq_job *job = step_first_input(self, prompts); job && left.tokens && left.outputs;
         job = queue_next_input(prompts, job))
        if (job->lane_head == head) TRY(offer_chunk(self, job, &left, error));
    queue_note_turns(prompts, left.given);
    size_t ahead = loaded->fixed_rows ? self->options.batch_size : 0;
    for (lq_job *job = NULL; ahead-- && left.tokens && left.begun % loaded->fixed_rows &&
                             (job = queue_next_waiting(&self->queue, job));)
        if (!job->source.ids.count && !job->lanes->fed) TRY(offer_chunk(self, job, &left, error));
    return LQ_OK;
}

static void prepare_job(void *context, size_t index, size_t thread) {
    (void)thread;
    lq_job *job = ((const lq_scheduler *)context)->running.items[index];
    if (job->turn && job->is_guided) job->hooks->prepare(job);
}

static void prepare_jobs(lq_scheduler *self) {
    size_t count = self->running.count;
    while (count && !self->running.items[count - 1]->is_guided) count--;
    if (count) pool_run(self->workers, count, prepare_job, self);
}

static bool add_lane(batch_arrays *next, segment_owner from, size_t count) {
    const lane *stream = &from.job->lanes[from.lane];
    if (!batch_add_segment(next, from, stream->state, count)) return false;
    for (size_t i = stream->fed; i < stream->fed + count; i++) {
        int32_t inputs[TOKEN_INPUTS] = {
            [INPUT_IDS] = stream->tokens.items[i], [INPUT_POSITIONS] = (int32_t)i};
        output_owner owner = {.from = from, .token = i};
        bool wanted = i >= stream->first_wanted;
        if (!batch_add_token(next, inputs, max_size(stream->prompt_length, i + 1),
                             wanted ? &owner : NULL))
            return false;
        if (wanted &&
            !array_push(&next->requests, from.job->hooks->request(from.job, from.lane, i)))
            return false;
    }
    return true;
}

static bool gather_targets(lq_scheduler *self) {
    batch_clear(&self->next);
    batch_group_jobs(self);
    for (size_t i = 0; i < self->running.count; i++) {
        lq_job *job = self->running.items[i];
        for (size_t k = 0; job->turn && k < job->lane_count; k++)
            if (job->lanes[k].state &&
                !add_lane(&self->next, (segment_owner){.job = job, .lane = k}, job->turn))
                return false;
    }
    return true;
}

typedef struct logits_task {
    const lq_scheduler *self;
    batch_result result;
    size_t rows_per_task;
} logits_task;

static void deliver_rows(void *context, size_t index, size_t thread) {
    const logits_task *work = context;
    const batch_arrays *next = &work->self->next;
    const batch_result *result = &work->result;
    size_t end = min_size(next->outputs.count, (index + 1) * work->rows_per_task);
    for (size_t row = index * work->rows_per_task; row < end; row++) {
        output_owner owner = next->output_owners.items[row];
        prediction output = {.lane = owner.from.lane,
                             .token = owner.token,
                             .scratch = work->self->scratch + thread * work->self->scratch_bytes};
        if (result->choices)
            output.choice = result->choices[row];
        else
            output.logits = batch_logits(result, row);
        if (result->alignments)
            output.alignment =
                result->alignments + next->outputs.items[row] * result->alignment_stride;
        owner.from.job->hooks->on_logits(owner.from.job, &output);
    }
}

/* Reduced rows take less time to read than a thread takes to wake. */
static void deliver_logits(const lq_scheduler *self, const batch_result *result) {
    size_t rows = self->next.outputs.count;
    logits_task work = {.self = self, .result = *result, .rows_per_task = rows};
    if (!rows) return;
    for (size_t row = 0; row < rows; row++)
        if (!result->logits || !result->logits[row].ids) work.rows_per_task = 1;
    pool_run(self->workers, rows / work.rows_per_task, deliver_rows, &work);
}

static draft_room draft_room_for(const lq_scheduler *self, const lq_job *job) {
    const engine *loaded = self->model->engine;
    size_t rows =
        loaded->defaults.free_rows / min_size(self->queue.count, self->options.batch_size);
    draft_room room = {0};
    if (!self->options.speculate || !loaded->rewinds) return room;
    // A draft must never be the reason why a row outgrows the cache.
    if (rows > 1 && cache_could_hold(self, job, rows)) room.free_rows = rows;
    if (job->is_guided && cache_could_hold(self, job, MOST_SURE_ROWS))
        room.sure_rows = MOST_SURE_ROWS;
    return room;
}

static void advance(lq_scheduler *self, lq_job *job) {
    size_t accepted = job->accepted_drafts, drafted = job->lanes->drafts;
    self->drafted_tokens += drafted;
    job->narrow_step = 0;
    job_conclude(job, job->hooks->advance(job, draft_room_for(self, job), &job->error));
    self->accepted_tokens += job->accepted_drafts - accepted;
    drafting_learn(self, job, drafted, job->accepted_drafts - accepted);
}

lq_status step_targets(lq_scheduler *self, head_kind head, lq_error *error) {
    batch_arrays *next = &self->next;
    if (head == HEAD_LOGITS) TRY(choose_decoding(self, error));
    TRY(choose_prompts(self, head, error));
    prepare_jobs(self);
    if (!gather_targets(self)) return fail_memory(error);
    if (!next->segments.count) return LQ_OK;
    batch_result result;
    TRY(batch_run(&self->next, self->model, self->session, head, &result, error));
    deliver_logits(self, &result);
    for (size_t i = 0; i < next->segment_owners.count; i++) {
        segment_owner from = next->segment_owners.items[i];
        from.job->lanes[from.lane].fed += next->segments.items[i].count;
    }
    for (size_t i = 0; i < self->running.count; i++) {
        lq_job *job = self->running.items[i];
        if (job->turn && !job_unread(job)) advance(self, job);
    }
    return drafting_run(self, error);
}
