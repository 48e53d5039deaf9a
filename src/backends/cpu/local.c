/* Steps that work on each row alone. */
#include "backends/cpu/pass.h"

static const float *vector_of(const pass *run, value_id x, size_t k, size_t row) {
    const packed_change *change = adapted_change(&run->adapted, x, row);
    return change && change->vectors[k] ? change->vectors[k]
                                        : run->model->vectors[run->nodes[x].weights[k]];
}

static void normalize_row(const pass *run, value_id x, size_t row, const float *input,
                          float *output) {
    const graph_node *subject = &run->nodes[x];
    normalization norm = {.width = graph_norm_size(run->model->network, subject),
                          .centered = subject->norm.centered,
                          .epsilon = subject->norm.epsilon,
                          .gain = vector_of(run, x, 0, row),
                          .bias = vector_of(run, x, 1, row)};
    for (size_t i = 0; i < subject->width; i += norm.width) {
        run->set->normalize(&norm, input + i, output + i);
        norm.gain += subject->norm.group;
        if (norm.bias) norm.bias += subject->norm.group;
    }
}

static void concat_row(const pass *run, const graph_node *subject, const float *left,
                       const float *right, float *output) {
    size_t heads = max_size(subject->heads, 1);
    size_t size = subject->width / heads, left_size = run->nodes[subject->inputs[0]].width / heads;
    for (size_t head = 0; head < heads; head++, output += size) {
        memcpy(output, left + head * left_size, left_size * sizeof *output);
        memcpy(output + left_size, right + head * (size - left_size),
               (size - left_size) * sizeof *output);
    }
}

static void rotate_row(const pass *run, const graph_node *subject, size_t row, const float *input,
                       float *output) {
    const rotary *rope = &run->model->network->rotaries.items[subject->rotate.rotary];
    const float *angles = run->angles[subject->rotate.rotary] + row * rope->width;
    size_t head_size = subject->rotate.head_size;
    rotation turn = {.pairs = rope->width / 2,
                     .interleaved = rope->interleaved,
                     .cosines = angles,
                     .sines = angles + rope->width / 2};
    if (rope->width < head_size) memcpy(output, input, subject->width * sizeof *output);
    for (size_t i = subject->rotate.first_channel; i < subject->width; i += head_size)
        run->set->rotate(&turn, input + i, output + i);
}

static void compute_row(const pass *run, value_id x, size_t row) {
    const graph_node *subject = &run->nodes[x];
    size_t width = subject->width;
    float *output = row_of(run, x, row);
    const float *input = subject->inputs[0] ? row_of(run, subject->inputs[0], row) : output;
    const float *second = subject->inputs[1] ? row_of(run, subject->inputs[1], row) : output;
    combination plain = {.rows = 1, .columns = width, .input = {.data = input}, .output = output};
    switch (subject->kind) {
    case OP_EMBED: {
        const packed_change *change = adapted_change(&run->adapted, x, row);
        const weight *table =
            change ? &change->table : &run->model->network->weights.items[subject->weights[0]];
        read_weights(run->set, table, (size_t)run->work->inputs[subject->index][row], 0, width,
                     output);
        return;
    }
    case OP_NORM: normalize_row(run, x, row, input, output); return;
    case OP_ROTATE: rotate_row(run, subject, row, input, output); return;
    case OP_AFFINE:
        run->set->affine(input, width, subject->affine.scale, subject->affine.offset, output);
        return;
    case OP_CLAMP:
        run->set->clamp(input, width, subject->clamp.lowest, subject->clamp.highest, output);
        return;
    case OP_SLICE: memcpy(output, input + subject->first_channel, width * sizeof *output); return;
    case OP_CONCAT: concat_row(run, subject, input, second, output); return;
    case OP_ROUTE: route_row(run, subject, input, output); return;
    case OP_WEIGHTED_SUM: {
        size_t chosen = run->nodes[subject->inputs[1]].route.chosen;
        run->set->weighted_sum(input, second + chosen, chosen, width, output);
        return;
    }
    case OP_ACTIVATE: plain.activate = subject->activate; break;
    case OP_MULTIPLY:
        if (run->nodes[subject->inputs[1]].width < width) {
            run->set->scale(input, width, *second, output);
            return;
        }
        plain.factor.data = second;
        break;
    case OP_ADD: plain.addend.data = second; break;
    case OP_NONE:
    case OP_LINEAR:
    case OP_CACHE:
    case OP_ATTEND:
    case OP_ATTEND_ADDITIVE:
    case OP_LSTM:
    case OP_GROUPED_LINEAR:
    case OP_CONVOLVE:
    case OP_ATTEND_LINEAR:
    case OPS: return; // the planner gives these other kinds of step
    }
    run->set->combine(&plain);
}

static void store_row(const pass *run, value_id x, size_t row) {
    for (size_t head = 0; head < cache_of(run, x)->heads; head++) store_head(run, x, row, head);
}

static void prepare_row(const pass *run, const step *planned, size_t row) {
    const matrix *reader = &run->model->matrices[planned->reader];
    linear_prepare(run->set, reader, row_of(run, planned->subject, row),
                   run->prepared + row * linear_prepared_stride(run->set, reader));
}

static void find_angles(const pass *run, rotary_id id, size_t row) {
    const rotary *rope = &run->model->network->rotaries.items[id];
    float *angles = run->angles[id] + row * rope->width;
    rotary_row(rope, (size_t)run->work->inputs[INPUT_POSITIONS][row],
               (size_t)run->work->live_lengths[row], angles, angles + rope->width / 2);
}

static void run_row(const pass *run, const step *planned, size_t row) {
    switch (planned->kind) {
    case STEP_ROWS: compute_row(run, planned->subject, row); break;
    case STEP_ANGLES: find_angles(run, planned->rotary, row); break;
    case STEP_STORE: store_row(run, planned->subject, row); break;
    case STEP_PREPARE: prepare_row(run, planned, row); break;
    case STEP_LINEAR:
    case STEP_GROUPED:
    case STEP_MIX:
    case STEP_NARROW: break;
    }
}

bool step_is_local(const step *planned) {
    switch (planned->kind) {
    case STEP_ROWS:
    case STEP_ANGLES:
    case STEP_STORE:
    case STEP_PREPARE: return true;
    case STEP_LINEAR:
    case STEP_GROUPED:
    case STEP_MIX:
    case STEP_NARROW: break;
    }
    return false;
}

typedef struct local_job {
    const pass *run;
    const step *steps;
    size_t count;
    size_t block;
} local_job;

static void run_block(void *context, size_t index, size_t thread) {
    (void)thread;
    const local_job *job = context;
    size_t end = min_size(job->run->rows, (index + 1) * job->block);
    for (size_t row = index * job->block; row < end; row++)
        for (size_t i = 0; i < job->count; i++) run_row(job->run, &job->steps[i], row);
}

void run_local_steps(const pass *run, const step *steps, size_t count) {
    // Neighbouring tokens share cache lines of transposed keys, so blocks stay fairly large.
    local_job job = {
        .run = run,
        .steps = steps,
        .count = count,
        .block = min_size(2 * (size_t)LANES, divide_up(run->rows, pool_threads(run->workers)))};
    pool_run(run->workers, divide_up(run->rows, job.block), run_block, &job);
}
