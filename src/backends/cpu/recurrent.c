/* Convolutions and linear attention. Channels never meet in either, so a task takes some channels
 * of one sequence through all of its new tokens, and alone touches that part of its state. */
#include "backends/cpu/pass.h"

enum { CONVOLVED_CHANNELS = 1024 };

typedef struct recurrent_job {
    const pass *run;
    value_id x;
    size_t parts; /* of each segment */
} recurrent_job;

/* The state holds the last inputs, earliest first. */
static void convolve_channels(void *context, size_t task, size_t thread) {
    (void)thread;
    const recurrent_job *job = context;
    const pass *run = job->run;
    const graph_node *subject = &run->nodes[job->x];
    const segment *tokens = &run->work->segments[task / job->parts];
    size_t width = subject->width, first = task % job->parts * CONVOLVED_CHANNELS;
    const float *bias = run->model->vectors[subject->weights[1]];
    const float *inputs[MOST_TAPS] = {0};
    convolution work = {
        .channels = min_size(CONVOLVED_CHANNELS, width - first),
        .taps = run->model->network->weights.items[subject->weights[0]].rows,
        .inputs = inputs,
        .weights = {.data = run->model->vectors[subject->weights[0]] + first, .stride = width},
        .bias = bias ? bias + first : NULL};
    float *kept = recurrent_state(run, job->x, tokens->state) + first;
    size_t last = work.taps - 1;
    for (size_t tap = 0; tap < last; tap++) inputs[tap] = kept + tap * width;
    for (size_t row = tokens->first; row < tokens->first + tokens->count; row++) {
        float *output = row_of(run, job->x, row) + first;
        inputs[last] = row_of(run, subject->inputs[0], row) + first;
        if (row + 1 < tokens->first + tokens->count) {
            work.next_input = inputs[last] + stride_of(run, subject->inputs[0]);
            work.next_output = output + stride_of(run, job->x);
        }
        run->set->convolve(&work, output);
        if (subject->activate)
            run->set->combine(&(combination){.rows = 1,
                                             .columns = work.channels,
                                             .input = {.data = output},
                                             .activate = subject->activate,
                                             .output = output});
        for (size_t tap = 0; tap < last; tap++) inputs[tap] = inputs[tap + 1];
    }
    for (size_t tap = 0; tap < last; tap++)
        memcpy(kept + tap * width, inputs[tap], work.channels * sizeof *kept);
}

void run_convolution(const pass *run, value_id x) {
    recurrent_job job = {
        .run = run, .x = x, .parts = divide_up(run->nodes[x].width, CONVOLVED_CHANNELS)};
    pool_run(run->workers, run->work->segment_count * job.parts, convolve_channels, &job);
}

/* A head's state lies strip after strip. Whole strips are followed by those of one vector. */
static size_t strips_in(size_t value_size) {
    return value_size / STRIP + divide_up(value_size % STRIP, LANES);
}

typedef struct strip_place {
    const segment *tokens;
    size_t head;
    size_t column; /* among those of all heads */
    size_t columns;
    float *state;
} strip_place;

static strip_place strip_at(const recurrent_job *job, size_t task) {
    const linear_attention *options = &job->run->nodes[job->x].attend_linear;
    size_t strips = strips_in(options->value_size), whole = options->value_size / STRIP;
    size_t index = task % strips;
    size_t first = index < whole ? index * STRIP : whole * STRIP + (index - whole) * LANES;
    strip_place found = {.tokens = &job->run->work->segments[task / job->parts],
                         .head = task % job->parts / strips,
                         .columns =
                             index < whole ? STRIP : min_size(LANES, options->value_size - first)};
    found.column = found.head * options->value_size + first;
    found.state =
        recurrent_state(job->run, job->x, found.tokens->state) + found.column * options->key_size;
    return found;
}

static operand input_from(const recurrent_job *job, size_t index, const segment *tokens,
                          size_t column) {
    operand rows = rows_from(job->run, job->run->nodes[job->x].inputs[index], tokens->first);
    rows.data += column;
    return rows;
}

static void attend_strip(void *context, size_t task, size_t thread) {
    (void)thread;
    const recurrent_job *job = context;
    const pass *run = job->run;
    const graph_node *subject = &run->nodes[job->x];
    const linear_attention *options = &subject->attend_linear;
    strip_place own = strip_at(job, task);
    size_t key_heads = run->nodes[subject->inputs[1]].width / options->key_size;
    size_t key_column =
        own.head / (subject->width / options->value_size / key_heads) * options->key_size;
    const float *skips = run->model->vectors[subject->weights[1]];
    bool is_last = task + 1 == run->work->segment_count * job->parts;
    run->set->attend_linearly(&(state_strip){
        .state = own.state,
        .columns = own.columns,
        .key_size = options->key_size,
        .delta_rule = options->delta_rule,
        .tokens = own.tokens->count,
        .queries = input_from(job, 0, own.tokens, key_column),
        .keys = input_from(job, 1, own.tokens, key_column),
        .values = input_from(job, 2, own.tokens, own.column),
        .steps = input_from(job, 3, own.tokens, own.head),
        .rates = input_from(job, 4, own.tokens, own.head),
        .log_decay = run->model->vectors[subject->weights[0]][own.head],
        .skip = skips ? skips + own.head : NULL,
        .output = row_of(run, job->x, own.tokens->first) + own.column,
        .output_stride = stride_of(run, job->x),
        .next = (const char *)(is_last ? own.state : strip_at(job, task + 1).state)});
}

void run_linear_attention(const pass *run, value_id x) {
    size_t value_size = run->nodes[x].attend_linear.value_size;
    recurrent_job job = {
        .run = run, .x = x, .parts = run->nodes[x].width / value_size * strips_in(value_size)};
    pool_run(run->workers, run->work->segment_count * job.parts, attend_strip, &job);
}
