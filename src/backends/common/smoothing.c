#include "backends/common/smoothing.h"

#include "backends/common/channel_sizes.h"

/* For each input channel, over a sample of a matrix's rows. */
typedef struct channel_moments {
    float *means;   /* NULL unless they are the matrix's center */
    float *squares; /* about the center, if there is one */
    float *row;     /* scratch */
} channel_moments;

typedef struct survey {
    const graph *network;
    const weight_rounding *rounding;
    smoothing *found;
    channel_moments *moments; /* blank for a matrix that needs none */
    float **expected; /* for each value that a quantized matrix reads: see channel_sizes.h */
} survey;

/* A layer that gives each of its matrices a part of the input has no one balance. */
static bool reads_whole_rows(const graph *network, const graph_node *subject) {
    return (subject->kind == OP_LINEAR || subject->kind == OP_GROUPED_LINEAR) &&
           network->weights.items[subject->weights[0]].columns ==
               network->nodes.items[subject->inputs[0]].width;
}

/* Two passes, since a large mean would cancel most digits of the squares. */
static void survey_matrix(void *context, size_t index, size_t thread) {
    (void)thread;
    const survey *job = context;
    channel_moments found = job->moments[index];
    if (!found.row) return;
    const weight *view = &job->network->weights.items[index];
    if (found.means) channel_average(view, false, NULL, found.row, found.means);
    channel_average(view, true, found.means, found.row, found.squares);
    weight_release_rows(view, 0, view->rows);
}

/* Scales to a mean of 1, and keeps the smallest from counting as nothing. */
static void make_relative(float *sizes, size_t count) {
    double total = 0;
    for (size_t k = 0; k < count; k++) total += sizes[k];
    bool usable = total > 0 && isfinite(total);
    for (size_t k = 0; k < count; k++)
        sizes[k] = usable ? fmaxf((float)(sizes[k] / total * (double)count), 1.0F / 64) : 1;
}

/* A block's error is its input's size times its weights' size. That is least when each channel is
 * as large in one as in the other. Layers that read one value share a balance, and so its bytes. */
static bool balance_readers(const survey *job, value_id first, arena *memory) {
    const graph *network = job->network;
    const graph_node *nodes = network->nodes.items;
    value_id input = nodes[first].inputs[0];
    size_t depth = nodes[input].width;
    float *balance = arena_new(memory, float, depth);
    if (!balance) return false;
    for (value_id i = first; i < network->nodes.count; i++) {
        weight_id id = nodes[i].weights[0];
        if (!reads_whole_rows(network, &nodes[i]) || nodes[i].inputs[0] != input ||
            job->found[id].balance || job->rounding[id] < ROUNDING_INTEGER)
            continue;
        job->found[id].balance = balance;
        make_relative(job->moments[id].squares, depth);
        for (size_t k = 0; k < depth; k++) balance[k] += job->moments[id].squares[k];
    }
    make_relative(balance, depth);
    float *expected = job->expected[input];
    make_relative(expected, depth);
    for (size_t k = 0; k < depth; k++) balance[k] = sqrtf(sqrtf(balance[k] / expected[k]));
    return true;
}

static bool smooth(survey *job, pool *workers, arena *memory, arena *scratch) {
    const graph *network = job->network;
    const graph_node *nodes = network->nodes.items;
    job->moments = arena_new(scratch, channel_moments, network->weights.count);
    job->expected = arena_new(scratch, float *, network->nodes.count);
    bool *balanced = arena_new(scratch, bool, network->nodes.count);
    if (!job->moments || !job->expected || !balanced) return false;
    bool thorough = false;
    value_id logits = graph_logits_layer(network);
    for (value_id i = 1; i < network->nodes.count; i++) {
        weight_id id = nodes[i].weights[0];
        channel_moments *moments = &job->moments[id];
        // Embeddings share a large mean, which would use up the bits that tell words apart.
        bool centers = i == logits && job->rounding[id] != ROUNDING_NONE;
        if (!reads_whole_rows(network, &nodes[i]) || moments->row ||
            (!centers && job->rounding[id] < ROUNDING_INTEGER))
            continue;
        balanced[nodes[i].inputs[0]] |= job->rounding[id] >= ROUNDING_INTEGER;
        thorough |= job->rounding[id] == ROUNDING_COARSE;
        size_t depth = network->weights.items[id].columns;
        moments->squares = arena_new(scratch, float, depth);
        moments->row = arena_new(scratch, float, depth);
        if (centers) moments->means = arena_new(memory, float, depth);
        if (!moments->squares || !moments->row || (centers && !moments->means)) return false;
        job->found[id].center = moments->means;
    }
    pool_run(workers, network->weights.count, survey_matrix, job);
    if (!channel_sizes_find(network, balanced, thorough, workers, scratch, job->expected))
        return false;
    for (value_id i = 1; i < network->nodes.count; i++) {
        weight_id id = nodes[i].weights[0];
        if (reads_whole_rows(network, &nodes[i]) && job->rounding[id] >= ROUNDING_INTEGER &&
            !job->found[id].balance && !balance_readers(job, i, memory))
            return false;
    }
    return true;
}

lq_status smoothing_find(const graph *network, const weight_rounding *rounding, pool *workers,
                         arena *memory, smoothing *found, lq_error *error) {
    arena scratch = {0};
    survey job = {.network = network, .rounding = rounding, .found = found};
    bool fits = smooth(&job, workers, memory, &scratch);
    arena_free(&scratch);
    return fits ? LQ_OK : fail_memory(error);
}
