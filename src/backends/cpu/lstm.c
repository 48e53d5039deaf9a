/* An LSTM's recurrence, for all of a batch's segments at once. They are sorted longest first, so at
 * each time step those still running are the first rows of one matmul. */
#include "backends/cpu/pass.h"

typedef struct lstm_job {
    const pass *run;
    value_id x;
    size_t prepared_stride;
    size_t time;
    size_t active;
    size_t stride; /* of `hidden` and `cell` */
    float *hidden;
    float *cell;
    float *gates;
    size_t gate_stride;
    char *prepared;
} lstm_job;

size_t lstm_shared_bytes(const graph_node *subject, size_t segments) {
    size_t prepared = padded_width(subject->width + HADAMARD_BLOCK);
    return segments *
           (2 * padded_width(subject->width) + padded_width(4 * subject->width) + prepared) *
           sizeof(float);
}

static int longest_first(const void *a, const void *b) {
    const row_group *left = a;
    const row_group *right = b;
    if (left->count != right->count) return left->count > right->count ? -1 : 1;
    return left->first < right->first ? -1 : 1;
}

/* NULL on the source side, where nothing lasts. */
static float *kept_state(const lstm_job *job, size_t index) {
    if (job->run->nodes[job->x].tokens == SIDE_SOURCE) return NULL;
    return recurrent_state(job->run, job->x, job->run->row_groups[index].state);
}

static void prepare_hidden(const lstm_job *job, size_t index) {
    if (job->prepared_stride)
        linear_prepare(job->run->set, layer_of(job->run, job->x).weights,
                       job->hidden + index * job->stride,
                       job->prepared + index * job->prepared_stride);
}

static void start_row(void *context, size_t index, size_t thread) {
    (void)thread;
    const lstm_job *job = context;
    size_t width = job->run->nodes[job->x].width;
    const float *kept = kept_state(job, index);
    float *const parts[] = {job->hidden + index * job->stride, job->cell + index * job->stride};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (kept)
            memcpy(parts[i], kept + i * width, width * sizeof(float));
        else
            memset(parts[i], 0, width * sizeof(float));
    }
    prepare_hidden(job, index);
}

static void step_row(void *context, size_t index, size_t thread) {
    (void)thread;
    const lstm_job *job = context;
    const pass *run = job->run;
    const graph_node *subject = &run->nodes[job->x];
    const row_group *tokens = &run->row_groups[index];
    size_t width = subject->width;
    size_t row = tokens->first + (subject->reverse ? tokens->count - 1 - job->time : job->time);
    float *gates = job->gates + index * job->gate_stride;
    float *hidden = job->hidden + index * job->stride;
    float *cell = job->cell + index * job->stride;
    run->set->combine(&(combination){.rows = 1,
                                     .columns = 4 * width,
                                     .input = {.data = gates},
                                     .addend = rows_from(run, subject->inputs[0], row),
                                     .output = gates});
    run->set->lstm_cell(gates, width, cell, hidden);
    memcpy(row_of(run, job->x, row), hidden, width * sizeof *hidden);

    float *kept = kept_state(job, index);
    if (job->time + 1 < tokens->count) {
        prepare_hidden(job, index);
    } else if (kept) {
        memcpy(kept, hidden, width * sizeof *kept);
        memcpy(kept + width, cell, width * sizeof *kept);
    }
}

void run_lstm(const pass *run, value_id x) {
    size_t width = run->nodes[x].width;
    size_t count = run->work->segment_count;
    for (size_t i = 0; i < count; i++) {
        const segment *part = &run->work->segments[i];
        run->row_groups[i] =
            (row_group){.state = part->state, .first = part->first, .count = part->count};
    }
    qsort(run->row_groups, count, sizeof *run->row_groups, longest_first);

    layer recurrent = layer_of(run, x);
    lstm_job job = {.run = run,
                    .x = x,
                    .prepared_stride = linear_prepared_stride(run->set, recurrent.weights),
                    .active = count,
                    .stride = padded_width(width),
                    .hidden = run->shared,
                    .gate_stride = padded_width(4 * width)};
    job.cell = job.hidden + count * job.stride;
    job.gates = job.cell + count * job.stride;
    job.prepared = (char *)(job.gates + count * job.gate_stride);
    linear_job from_hidden = {
        .input = (const char *)job.hidden,
        .input_stride = job.stride * sizeof(float),
        .parts = {{.main = recurrent, .output = job.gates, .output_stride = job.gate_stride}},
        .part_count = 1};
    if (job.prepared_stride) {
        from_hidden.input = job.prepared;
        from_hidden.input_stride = job.prepared_stride;
    }

    pool_run(run->workers, count, start_row, &job);
    for (; job.time < run->row_groups[0].count; job.time++) {
        while (run->row_groups[job.active - 1].count <= job.time) job.active--;
        from_hidden.rows = job.active;
        linear_run(run->set, run->workers, run->scratch, &from_hidden);
        pool_run(run->workers, job.active, step_row, &job);
    }
}
