/* Additive attention, which also leaves its weights for a search that rewards coverage. */
#include "backends/cpu/paged.h"
#include "backends/cpu/pass.h"

typedef struct additive_job {
    const pass *run;
    value_id x;
} additive_job;

static void attend_additively(void *context, size_t row, size_t thread) {
    (void)thread;
    const pass *run = ((const additive_job *)context)->run;
    value_id x = ((const additive_job *)context)->x;
    const graph_node *subject = &run->nodes[x];
    const sequence *state = run->places[row].state;
    paged keys = in_cache(run->pages, state, cache_of(run, subject->inputs[1]), 0);
    paged values = in_cache(run->pages, state, cache_of(run, subject->inputs[2]), 0);
    score_block block = {.weights = run->alignments + row * padded_width(run->most_keys),
                         .rows = 1,
                         .end = state->length[SIDE_SOURCE]};

    const float *query = row_of(run, subject->inputs[0], row);
    for (size_t i = 0; i < block.end; i++) {
        const float *key = (const float *)(page_at(&keys, i / PANEL) + i % PANEL * keys.line_bytes);
        block.weights[i] = run->set->additive_score(
            query, key, run->model->vectors[subject->weights[0]], keys.state->head_size);
    }
    float total = run->set->exponentiate(
        block.weights, block.end, run->set->maximum(block.weights, block.end), 1, block.weights);
    run->set->scale(block.weights, block.end, 1 / total, block.weights);
    sum_values(run->set, &block, &values, row_of(run, x, row), 0);
}

void run_additive_attention(const pass *run, value_id x) {
    pool_run(run->workers, run->rows, attend_additively, &(additive_job){.run = run, .x = x});
}
