/* The first half of a step: one run over some parts of pending sources, each of them whole. */
#include "tasks/scheduler/scheduler.h"

static bool add_part(lq_scheduler *self, lq_job *job, stretch part) {
    const model_traits *traits = &self->model->spec.traits;
    const job_source *source = &job->source;
    const int32_t *ids = source->ids.items + part.begin;
    output_owner owner = {.from.job = job};
    sequence *state = job->lane_count ? job_first_lane(job)->state : NULL;
    if (!batch_add_segment(&self->next, owner.from, state, part.count)) return false;
    head_rows rows = source->rows;
    size_t only = is_one_row(rows) ? the_one_row(rows, ids, part.count) : NOT_FOUND;
    int32_t next_position = traits->positions_follow_pad ? traits->pad_id + 1 : 0;
    int32_t start = traits->start_id == NO_MARK ? ids[part.count - 1] : traits->start_id;
    for (size_t i = 0; i < part.count; i++) {
        bool is_padding = traits->positions_follow_pad && ids[i] == traits->pad_id;
        int32_t inputs[] = {[INPUT_IDS] = ids[i],
                            [INPUT_POSITIONS] = is_padding ? ids[i] : next_position,
                            [INPUT_TYPES] =
                                source->types.count ? source->types.items[part.begin + i] : 0,
                            [INPUT_SHIFTED_IDS] = i ? ids[i - 1] : start};
        if (!is_padding) next_position++;
        bool wanted =
            i == only || rows.rule == ROWS_ALL || (rows.rule == ROWS_MARKED && ids[i] == rows.mark);
        if (!batch_add_token(&self->next, inputs, part.count, wanted ? &owner : NULL)) return false;
    }
    return true;
}

static bool add_turn(lq_scheduler *self, lq_job *job) {
    for (size_t index = job->source.part, left = job->turn; left; index++) {
        stretch part = part_at(&job->source.ends, index);
        if (!add_part(self, job, part)) return false;
        left -= part.count;
    }
    return true;
}

typedef struct source_run {
    head_kind head;
    size_t tokens;
    bool full;
} source_run;

/* The tokens of as many of its parts as the run has room for. */
static size_t longest_turn(const lq_scheduler *self, const job_source *source, source_run *run) {
    size_t turn = 0;
    for (size_t index = source->part; index < source->ends.count && !run->full; index++) {
        size_t taken = run->tokens + turn, count = part_at(&source->ends, index).count;
        run->full = taken && taken + count > self->options.chunk_size;
        if (!run->full) turn += count;
    }
    return turn;
}

static lq_status offer_turn(lq_scheduler *self, lq_job *job, source_run *run, lq_error *error) {
    if (!job->source.pending || job->in_step || (run->tokens && job->source.head != run->head))
        return LQ_OK;
    size_t count = longest_turn(self, &job->source, run);
    if (!count) return LQ_OK;
    if (!step_include(self, job)) return fail_memory(error);
    bool ready = false;
    TRY(cache_allocate(self, job, &ready, error));
    run->full |= !ready;
    if (!ready) return LQ_OK;
    run->head = job->source.head;
    run->tokens += job->turn = count;
    return LQ_OK;
}

/* Translations leave the batch one by one. Encoding those that wait behind it along with the one
 * that joins keeps the encoder's batches large too. */
static lq_status choose_sources(lq_scheduler *self, source_run *run, lq_error *error) {
    input_queue *sources = &self->queue.sources;
    for (lq_job *job = step_first_input(self, sources); job && !run->full;
         job = queue_next_input(sources, job))
        TRY(offer_turn(self, job, run, error));
    queue_note_turns(sources, run->tokens);
    size_t ahead = run->tokens && run->head == HEAD_CROSS_CACHE ? self->options.batch_size : 0;
    for (lq_job *job = NULL;
         ahead-- && !run->full && (job = queue_next_waiting(&self->queue, job));)
        TRY(offer_turn(self, job, run, error));
    return LQ_OK;
}

static void deliver_parts(const batch_arrays *next, const batch_result *result) {
    for (size_t i = 0, row = 0; i < next->segments.count; i++) {
        lq_job *job = next->segment_owners.items[i].job;
        const segment *part = &next->segments.items[i];
        size_t first = row;
        while (row < next->outputs.count && next->outputs.items[row] < part->first + part->count)
            row++;
        if (row > first && !job_finished(job)) {
            operand rows = {.data = result->values + first * result->stride,
                            .stride = result->stride};
            job_conclude(job, job->hooks->on_source(job, rows, result->width, &job->error));
        }
        job->source.pending = ++job->source.part < job->source.ends.count;
    }
}

lq_status step_sources(lq_scheduler *self, lq_error *error) {
    batch_arrays *next = &self->next;
    source_run run = {0};
    TRY(choose_sources(self, &run, error));
    batch_clear(next);
    batch_group_jobs(self);
    for (size_t i = 0; i < self->running.count; i++)
        if (!add_turn(self, self->running.items[i])) return fail_memory(error);
    if (!next->segments.count) return LQ_OK;
    batch_result result;
    TRY(batch_run(&self->next, self->model, self->session, run.head, &result, error));
    deliver_parts(next, &result);
    return LQ_OK;
}
