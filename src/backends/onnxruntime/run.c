/* Cuts the scheduler's batch, whose segments are of any length, into what the graphs take. */
#include "backends/onnxruntime/runtime.h"

enum { FREE_PADDING = 32 }; /* tokens that cost less than running a graph once more */

/* How many of the pieces go in one call. Dynamic shapes leave out a piece that would add much
 * padding. */
static size_t group_size(const graph_set *set, const piece *pieces, size_t count) {
    if (set->batch_size) return min_size(count, set->batch_size);
    size_t tokens = 0, longest = 0;
    for (size_t i = 0; i < count; i++) {
        tokens += pieces[i].count;
        longest = max_size(longest, pieces[i].count);
        if ((i + 1) * longest > tokens + tokens / 8 + FREE_PADDING) return i;
    }
    return count;
}

static lq_status run_pieces(runtime_session *self, graph_role role, const piece *pieces,
                            size_t count, lq_error *error) {
    for (size_t size = 0; count; pieces += size, count -= size) {
        size = group_size(&self->model->options.set, pieces, count);
        TRY(runtime_call(self, role, pieces, size, error));
    }
    return LQ_OK;
}

/* How many of a segment's remaining tokens one row can take. A fixed graph gives the logits of only
 * its last, and takes several only at the start. A dynamic one rotates them all alike. */
static size_t piece_length(const runtime_session *self, const piece *rest) {
    const runtime_options *options = &self->model->options;
    const int32_t *live = self->work->live_lengths + rest->first;
    size_t count = 1;
    if (!options->set.seq_length) {
        size_t regime = graph_regime(options->network, (size_t)live[0]);
        while (count < rest->count && graph_regime(options->network, (size_t)live[count]) == regime)
            count++;
    } else if (self->model->programs[ROLE_PREFILL].session &&
               !rest->state->cached[SIDE_TARGET].from) {
        while (count < rest->count && self->output_of.items[rest->first + count - 1] == NOT_FOUND)
            count++;
    }
    return count;
}

/* Runs the next piece of every segment for which that is, or is not, a single token. */
static lq_status run_round(runtime_session *self, bool single, bool *any, lq_error *error) {
    self->pieces.count = 0;
    for (size_t i = 0; i < self->work->segment_count; i++) {
        piece *rest = &self->remaining.items[i];
        size_t count = rest->count ? piece_length(self, rest) : 0;
        if (!count || (count == 1) != single) continue;
        self->pieces.items[self->pieces.count++] =
            (piece){.state = rest->state, .first = rest->first, .count = count};
        rest->first += count;
        rest->count -= count;
        *any = true;
    }
    graph_role role = !single && self->model->options.set.seq_length ? ROLE_PREFILL : ROLE_DECODE;
    return run_pieces(self, role, self->pieces.items, self->pieces.count, error);
}

static lq_status run_steps(runtime_session *self, lq_error *error) {
    size_t count = self->work->segment_count;
    if (!array_reserve(&self->remaining, count) || !array_reserve(&self->pieces, count))
        return fail_memory(error);
    memcpy(self->remaining.items, self->work->segments, count * sizeof(piece));
    for (bool any = true; any;) {
        any = false;
        TRY(run_round(self, false, &any, error));
        TRY(run_round(self, true, &any, error));
    }
    return LQ_OK;
}

/* An unrolled graph has made every choice by now. */
static lq_status recall_choices(runtime_session *self, batch_result *result, lq_error *error) {
    const batch *work = self->work;
    if (!array_reserve(&self->choices, work->output_count)) return fail_memory(error);
    for (const segment *part = work->segments; part < work->segments + work->segment_count; part++)
        for (size_t token = part->first; token < part->first + part->count; token++)
            if (self->output_of.items[token] != NOT_FOUND)
                self->choices.items[self->output_of.items[token]] =
                    part->state->translation[work->inputs[INPUT_POSITIONS][token] + 1];
    *result = (batch_result){.choices = self->choices.items};
    return LQ_OK;
}

lq_status runtime_run(session *base, const batch *work, batch_result *result, lq_error *error) {
    runtime_session *self = (runtime_session *)base;
    const runtime_engine *model = self->model;
    self->work = work;
    if (!array_reserve(&self->output_of, work->tokens)) return fail_memory(error);
    for (size_t i = 0; i < work->tokens; i++) self->output_of.items[i] = NOT_FOUND;
    for (size_t i = 0; i < work->output_count; i++) self->output_of.items[work->outputs[i]] = i;
    bool steps = work->head == HEAD_LOGITS;
    if (steps && model->base.chooses) return recall_choices(self, result, error);

    size_t width = runtime_width(&model->options, work->head);
    if (!array_reserve(&self->results, work->output_count * width)) return fail_memory(error);
    *result = (batch_result){.values = self->results.items, .width = width, .stride = width};
    if (steps) return run_steps(self, error);
    graph_role role = model->base.chooses          ? ROLE_TRANSLATE
                      : work->head == HEAD_CLASSES ? ROLE_CLASSIFY
                                                   : ROLE_ENCODE;
    return run_pieces(self, role, work->segments, work->segment_count, error);
}
