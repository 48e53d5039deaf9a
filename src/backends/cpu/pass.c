/* Lays out a pass in memory that grows to the largest batch and is then reused. */
#include "backends/cpu/pass.h"

/* What the steps of a pass need beside their slots. */
typedef struct needs {
    size_t scratch;
    size_t prepared;
    size_t shared;
    bool aligns;
} needs;

static needs find_needs(const pass *run) {
    needs found = {.scratch = linear_scratch_bytes()};
    size_t rows = run->work->tokens;
    for (size_t i = 0; i < run->program->order.steps.count; i++) {
        const step *planned = &run->program->order.steps.items[i];
        const graph_node *subject = &run->nodes[planned->subject];
        if (planned->kind == STEP_NARROW) rows = run->work->output_count;
        if (planned->kind == STEP_PREPARE)
            found.prepared = max_size(
                found.prepared,
                rows * linear_prepared_stride(run->set, &run->model->matrices[planned->reader]));
        if (planned->kind == STEP_GROUPED) {
            found.scratch = max_size(found.scratch, grouped_scratch_bytes());
            found.shared = max_size(found.shared, grouped_shared_bytes(run, planned, rows));
        }
        if (planned->kind != STEP_MIX) continue;
        if (subject->kind == OP_ATTEND) {
            found.scratch = max_size(found.scratch, attention_scratch_bytes(subject));
            found.shared = max_size(found.shared, attention_shared_bytes(run, planned->subject));
        }
        if (subject->kind == OP_LSTM)
            found.shared =
                max_size(found.shared, lstm_shared_bytes(subject, run->work->segment_count));
        found.aligns |= subject->kind == OP_ATTEND_ADDITIVE;
    }
    return found;
}

static void lay_out_pass(pass *run, const needs *wants, bump_allocator *from) {
    const batch *work = run->work;
    const buffer_plan *program = &run->program->buffers;
    const graph *network = run->model->network;
    run->scratch = bump(from, pool_threads(run->workers), sizeof *run->scratch);
    for (size_t thread = 0; thread < pool_threads(run->workers); thread++) {
        char *own = bump(from, wants->scratch, 1);
        if (run->scratch) run->scratch[thread] = own;
    }
    run->slots = bump(from, program->slots.count, sizeof *run->slots);
    run->places = bump(from, work->tokens, sizeof *run->places);
    run->row_groups = bump(from, work->segment_count, sizeof *run->row_groups);
    run->angles = bump(from, network->rotaries.count, sizeof *run->angles);
    for (rotary_id id = 1; id < network->rotaries.count; id++) {
        float *rows = bump(from, work->tokens * network->rotaries.items[id].width, sizeof(float));
        if (run->angles) run->angles[id] = rows;
    }
    run->prepared = bump(from, wants->prepared, 1);
    run->shared = bump(from, wants->shared, 1);
    adapted_lay_out(run, from);
    if (wants->aligns)
        run->alignments = bump(from, work->tokens * padded_width(run->most_keys), sizeof(float));
    for (size_t i = 0; i < program->slots.count; i++) {
        const buffer_slot *shape = &program->slots.items[i];
        float *rows =
            bump(from, (shape->every_token ? work->tokens : work->output_count) * shape->stride,
                 sizeof(float));
        if (run->slots) run->slots[i] = rows;
    }
}

bool pass_allocate(pass *run, region *memory) {
    const batch *work = run->work;
    for (size_t i = 0; i < work->segment_count; i++) {
        const sequence *state = work->segments[i].state;
        size_t keys = work->segments[i].count;
        if (state) keys = max_size(state->length[SIDE_SOURCE], state->length[SIDE_TARGET] + keys);
        run->most_keys = max_size(run->most_keys, keys);
    }
    needs wants = find_needs(run);
    bump_allocator sizes = {0};
    lay_out_pass(run, &wants, &sizes);
    if (!region_reserve(memory, sizes.used)) return false;
    lay_out_pass(run, &wants, &(bump_allocator){.memory = memory->data});
    for (size_t i = 0; i < work->segment_count; i++) {
        const segment *part = &work->segments[i];
        size_t past = part->state ? part->state->length[head_side(work->head)] : 0;
        for (size_t k = 0; k < part->count; k++)
            run->places[part->first + k] = (token_place){.state = part->state, .index = past + k};
    }
    adapted_find_runs(run, false);
    return true;
}
