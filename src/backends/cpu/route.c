/* Chooses a row's experts: see `routing` in graph/graph.h. A rank of NaN marks one that is out. */
#include "backends/cpu/pass.h"

#include <math.h>

/* The first of the best that are still in, which is then out. */
static size_t take_best(const kernels *set, float *ranks, size_t count) {
    size_t best = set->find_at_least(ranks, count, set->maximum(ranks, count));
    ranks[best] = NAN;
    return best;
}

static float or_lowest(float rank) {
    return isnan(rank) ? -INFINITY : rank;
}

static float sum_of_best_two(const float *ranks, size_t count) {
    float best = -INFINITY, second = -INFINITY;
    for (size_t i = 0; i < count; i++) {
        second = fmaxf(second, fminf(best, ranks[i]));
        best = fmaxf(best, ranks[i]);
    }
    return or_lowest(best + second);
}

static void keep_best_groups(const kernels *set, const routing *options, float *ranks,
                             size_t experts) {
    float sums[MOST_EXPERTS / 2];
    size_t size = experts / options->groups;
    for (size_t i = 0; i < options->groups; i++) sums[i] = sum_of_best_two(ranks + i * size, size);
    for (size_t i = 0; i < options->kept_groups; i++) take_best(set, sums, options->groups);
    for (size_t i = 0; i < experts; i++)
        if (!isnan(sums[i / size])) ranks[i] = NAN;
}

static void score(const kernels *set, const routing *options, const float *logits, size_t experts,
                  float *scores) {
    if (options->sigmoid) {
        set->combine(&(combination){.rows = 1,
                                    .columns = experts,
                                    .input = {.data = logits},
                                    .activate = ACTIVATION_SIGMOID,
                                    .output = scores});
        return;
    }
    float total = set->exponentiate(logits, experts, set->maximum(logits, experts), 1, scores);
    set->scale(scores, experts, 1 / total, scores);
}

void route_row(const pass *run, const graph_node *subject, const float *logits, float *route) {
    const routing *options = &subject->route;
    const float *bias = run->model->vectors[subject->weights[0]];
    const float *factors = run->model->vectors[subject->weights[1]];
    size_t experts = run->nodes[subject->inputs[0]].width;
    float scores[MOST_EXPERTS], ranks[MOST_EXPERTS];
    score(run->set, options, logits, experts, scores);
    const float *ranked = options->sigmoid ? scores : logits;
    for (size_t i = 0; i < experts; i++)
        ranks[i] = or_lowest(bias ? ranked[i] + bias[i] : ranked[i]);
    if (options->groups) keep_best_groups(run->set, options, ranks, experts);

    for (size_t count = 0; count < options->chosen; count++) {
        float id = (float)take_best(run->set, ranks, experts);
        size_t place = count;
        for (; place && route[place - 1] > id; place--) route[place] = route[place - 1];
        route[place] = id;
    }
    float total = 1e-20F;
    for (size_t i = 0; i < options->chosen; i++) total += scores[(size_t)route[i]];
    for (size_t i = 0; i < options->chosen; i++) {
        size_t id = (size_t)route[i];
        float share = (options->normalized ? scores[id] / total : scores[id]) * options->scale;
        route[options->chosen + i] = factors ? share * factors[id] : share;
    }
}
