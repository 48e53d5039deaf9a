#include "backends/common/channel_sizes.h"

enum { SAMPLED_ROWS = 256, SAMPLED_EXPERTS = 4, TASK_ROWS = 64, PART = 1024, SUMS = 16 };

/* About what is left of a mean square by a rectifier, or by averaging over tokens. */
#define KEPT 0.3F

void channel_average(const weight *view, bool squared, const float *center, float *row,
                     float *mean) {
    size_t rows = weight_matrices(view) * view->rows, count = min_size(rows, SAMPLED_ROWS);
    size_t depth = view->columns;
    for (size_t i = 0; i < count; i++) {
        size_t index = i * rows / count;
        weight sampled = weight_from_stack(*view, index / view->rows);
        weight_read_row(&sampled, index % view->rows, row);
        for (size_t k = 0; k < depth; k++) {
            float x = center ? row[k] - center[k] : row[k];
            mean[k] += squared ? x * x : x;
        }
    }
    for (size_t k = 0; k < depth; k++) mean[k] *= 1 / (float)count;
}

/* Σ weight² · input, in sums that a compiler can keep side by side. */
static float row_square(const weight *view, size_t row, const float *input) {
    float sums[SUMS] = {0}, values[PART], total = 0;
    for (size_t first = 0; first < view->columns; first += PART) {
        weight part = weight_columns(*view, first, min_size(PART, view->columns - first));
        weight_read_row(&part, row, values);
        size_t k = 0;
        for (; k + SUMS <= part.columns; k += SUMS)
            for (size_t i = 0; i < SUMS; i++)
                sums[i] += values[k + i] * values[k + i] * input[first + k + i];
        for (; k < part.columns; k++) total += values[k] * values[k] * input[first + k];
    }
    for (size_t i = 0; i < SUMS; i++) total += sums[i];
    return total;
}

typedef struct projection {
    const weight *view;
    const float *input;
    float *output;
} projection;

/* A stack counts as the mean of a few of its matrices. */
static void project_rows(void *context, size_t index, size_t thread) {
    (void)thread;
    const projection *job = context;
    size_t first = index * TASK_ROWS, end = min_size(first + TASK_ROWS, job->view->rows);
    size_t count = min_size(weight_matrices(job->view), SAMPLED_EXPERTS);
    for (size_t i = 0; i < count; i++) {
        weight one = weight_from_stack(*job->view, i * weight_matrices(job->view) / count);
        for (size_t row = first; row < end; row++)
            job->output[row] += row_square(&one, row, job->input) / (float)count;
    }
}

typedef struct estimate {
    const graph *network;
    pool *workers;
    float **squares;
    float *scratch; /* as wide as any value */
} estimate;

/* A node's gain or bias, repeated to its width. NULL if it has none that fits. */
static const float *read_vector(const estimate *job, const graph_node *subject, size_t which) {
    const weight *view = &job->network->weights.items[subject->weights[which]];
    size_t count = view->rows * view->columns;
    if (!subject->weights[which] || view->stack || subject->width % count) return NULL;
    weight_read(view, job->scratch);
    for (size_t k = count; k < subject->width; k++) job->scratch[k] = job->scratch[k - count];
    return job->scratch;
}

static void add_bias(const estimate *job, const graph_node *subject, float *out) {
    const float *bias = read_vector(job, subject, 1);
    for (size_t k = 0; bias && k < subject->width; k++) out[k] += bias[k] * bias[k];
}

static void project(const estimate *job, const graph_node *subject, float *out) {
    const weight *view = &job->network->weights.items[subject->weights[0]];
    pool_run(job->workers, divide_up(view->rows, TASK_ROWS), project_rows,
             &(projection){view, job->squares[subject->inputs[0]], out});
    weight_release_rows(view, 0, view->rows);
    for (size_t k = view->rows; k < subject->width; k++) out[k] = out[k - view->rows];
    add_bias(job, subject, out);
}

static void normalize(const estimate *job, const graph_node *subject, float *out) {
    const float *input = job->squares[subject->inputs[0]]; // NULL if it is not known
    const float *gain = read_vector(job, subject, 0);
    size_t group = graph_norm_size(job->network, subject);
    for (size_t first = 0; first < subject->width; first += group) {
        float total = 0;
        for (size_t k = first; input && k < first + group; k++) total += input[k];
        bool usable = input && total > 0 && isfinite(total);
        for (size_t k = first; k < first + group; k++)
            out[k] =
                (usable ? input[k] / total * (float)group : 1) * (gain ? gain[k] * gain[k] : 1);
    }
    add_bias(job, subject, out);
}

/* One channel, for an op that has no weights to read. 1 where nothing is known. */
static float channel_square(const estimate *job, const graph_node *subject, size_t k) {
    const graph_node *nodes = job->network->nodes.items;
    const value_id *inputs = subject->inputs;
    const float *a = job->squares[inputs[0]], *b = job->squares[inputs[1]];
    switch (subject->kind) {
    case OP_ACTIVATE:
        if (subject->activate == ACTIVATION_TANH || subject->activate == ACTIVATION_SIGMOID)
            return KEPT;
        return KEPT * a[k];
    case OP_ADD: return a[k] + b[k];
    case OP_MULTIPLY: return a[k] * b[k % nodes[inputs[1]].width];
    case OP_AFFINE:
        return a[k] * subject->affine.scale * subject->affine.scale +
               subject->affine.offset * subject->affine.offset;
    case OP_CLAMP:
    case OP_CACHE: return a[k];
    case OP_SLICE: return a[subject->first_channel + k];
    case OP_ATTEND: {
        size_t size = subject->attend.value_size, sharing = subject->width / nodes[inputs[2]].width;
        return KEPT * job->squares[inputs[2]][k / size / sharing * size + k % size];
    }
    case OP_WEIGHTED_SUM: return KEPT * a[k];
    default: return 1;
    }
}

/* Whether an estimate reads that input of its node. */
static bool stems_from(const graph_node *subject, size_t input) {
    switch (subject->kind) {
    case OP_ATTEND: return input == 2;
    case OP_ADD:
    case OP_MULTIPLY: return input < 2;
    default: return input == 0;
    }
}

static void estimate_node(const estimate *job, const graph_node *subject, float *out) {
    const weight *view = &job->network->weights.items[subject->weights[0]];
    switch (subject->kind) {
    case OP_EMBED:
        channel_average(view, true, NULL, job->scratch, out);
        weight_release_rows(view, 0, view->rows);
        break;
    case OP_LINEAR:
    case OP_GROUPED_LINEAR: project(job, subject, out); break;
    case OP_NORM: normalize(job, subject, out); break;
    default:
        for (size_t k = 0; k < subject->width; k++) out[k] = channel_square(job, subject, k);
    }
}

bool channel_sizes_find(const graph *network, const bool *wanted, bool thorough, pool *workers,
                        arena *memory, float **squares) {
    const graph_node *nodes = network->nodes.items;
    size_t count = network->nodes.count, widest = 1;
    bool *needed = arena_new(memory, bool, count);
    if (!needed) return false;
    for (size_t i = count - 1; i > 0; i--) {
        if (!wanted[i] && !needed[i]) continue;
        for (size_t k = 0; k < NODE_INPUTS; k++)
            needed[nodes[i].inputs[k]] |= thorough && stems_from(&nodes[i], k);
        widest = max_size(widest, nodes[i].width);
        squares[i] = arena_new(memory, float, nodes[i].width);
        if (!squares[i]) return false;
    }
    estimate job = {network, workers, squares, arena_new(memory, float, widest)};
    for (value_id i = 1; job.scratch && i < count; i++) {
        if (!squares[i]) continue;
        if (thorough || nodes[i].kind == OP_NORM)
            estimate_node(&job, &nodes[i], squares[i]);
        else
            for (size_t k = 0; k < nodes[i].width; k++) squares[i][k] = 1;
    }
    return job.scratch != NULL;
}
