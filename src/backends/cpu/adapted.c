#include "backends/cpu/pass.h"

enum { MOST_RUN = 24 /* rows, so that threads can share a long prompt */ };

_Static_assert(STEP_MOST_LAYERS == 2 * STEP_MOST_PARTS, "a part has two layers");

void adapted_lay_out(pass *run, bump_allocator *from) {
    const batch *work = run->work;
    size_t rank = 0;
    for (size_t i = 0; i < work->segment_count; i++)
        if (work->segments[i].adapter)
            rank = max_size(rank, work->segments[i].adapter->most_rank + 1);
    if (!rank) return;
    adapted_rows *rows = &run->adapted;
    rows->runs = bump(from, work->segment_count + work->tokens / MOST_RUN, sizeof *rows->runs);
    rows->run_of = bump(from, work->tokens, sizeof *rows->run_of);
    rows->shrunk_stride = padded_width(rank - 1);
    rows->shrunk = bump(from, STEP_MOST_LAYERS * work->tokens * rows->shrunk_stride, sizeof(float));
}

void adapted_find_runs(pass *run, bool narrowed) {
    adapted_rows *rows = &run->adapted;
    const segment *part = run->work->segments;
    adapter_run *last = NULL;
    rows->run_count = 0;
    for (size_t row = 0; rows->runs && row < run->rows; row++) {
        size_t token = narrowed ? run->work->outputs[row] : row;
        while (token >= part->first + part->count) part++;
        if (!last || last->adapter != part->adapter || last->count == MOST_RUN) {
            last = &rows->runs[rows->run_count++];
            *last = (adapter_run){.adapter = part->adapter, .first = row};
        }
        last->count++;
        rows->run_of[row] = rows->run_count - 1;
    }
}

static const packed_change *change_of(const adapter_run *some, value_id x) {
    return some->adapter ? some->adapter->changes[x] : NULL;
}

/* `block` comes with its rows and its output. */
static void multiply(const layer_update *update, const adapter_run *some, const narrow_matrix *by,
                     size_t panel, operand input, product block) {
    size_t bytes = by->depth * by->stride;
    block.input = input.data;
    block.input_stride = input.stride * sizeof(float);
    block.panel = by->data + panel * bytes;
    block.panel_stride = by->stride;
    block.depth = by->depth;
    block.columns = min_size(PANEL, by->outputs - panel * PANEL);
    block.next = (const char *)block.panel + bytes;
    block.next_bytes = bytes;
    update->set->formats[some->adapter->format].multiply(&block);
}

static operand rows_at(operand all, size_t row) {
    return (operand){all.data + row * all.stride, all.stride};
}

typedef struct shrinking {
    const layer_update *updates;
    size_t count;
} shrinking;

static void shrink(void *context, size_t index, size_t thread) {
    (void)thread;
    const shrinking *job = context;
    const layer_update *update = &job->updates[index % job->count];
    const adapter_run *some = &update->rows->runs[index / job->count];
    const packed_change *change = change_of(some, update->node);
    if (!change || !change->down.data) return;
    size_t stride = update->rows->shrunk_stride, rank = change->down.outputs;
    float *output = update->shrunk + some->first * stride;
    for (size_t first = 0; first < rank; first += PANEL)
        multiply(update, some, &change->down, first / PANEL, rows_at(update->input, some->first),
                 (product){.rows = some->count, .output = output + first, .output_stride = stride});
    for (size_t row = 0; row < some->count; row++, output += stride)
        update->set->scale(output, rank, change->scale, output);
}

/* False if no adapter changes the layer. */
static bool attach(const pass *run, value_id x, layer *target, layer_update *update) {
    const adapted_rows *rows = &run->adapted;
    for (const adapter_run *some = rows->runs; x && some < rows->runs + rows->run_count; some++) {
        const packed_change *change = change_of(some, x);
        if (change) target->update = update;
        if (!change || !change->vectors[1] || !target->bias) continue;
        update->bias = target->bias;
        target->bias = NULL;
    }
    update->node = x;
    return target->update != NULL;
}

void adapted_begin_linear(const pass *run, const step *planned, linear_job *job,
                          layer_update updates[STEP_MOST_LAYERS]) {
    const adapted_rows *rows = &run->adapted;
    size_t count = 0;
    for (size_t i = 0; rows->runs && i < 2 * planned->part_count; i++) {
        const fusion *fused = &planned->parts[i / 2];
        linear_part *part = &job->parts[i / 2];
        updates[count] =
            (layer_update){.set = run->set,
                           .rows = rows,
                           .input = rows_from(run, planned->subject, 0),
                           .shrunk = rows->shrunk + count * run->rows * rows->shrunk_stride};
        count += i % 2 ? attach(run, fused->factor, &part->factor, &updates[count])
                       : attach(run, fused->main, &part->main, &updates[count]);
    }
    if (count)
        pool_run(run->workers, count * rows->run_count, shrink, &(shrinking){updates, count});
}

static void update_run(const layer_update *update, const adapter_run *some, panel_sums sums) {
    const packed_change *change = change_of(some, update->node);
    product block = {.rows = sums.rows, .output = sums.output, .output_stride = sums.output_stride};
    if (change && change->own.data) {
        multiply(update, some, &change->own, sums.panel, rows_at(update->input, sums.first_row),
                 block);
        for (size_t row = 0; row < sums.rows; row++) {
            float *output = sums.output + row * sums.output_stride;
            update->set->scale(output, sums.columns, change->own.scale, output);
        }
    }
    block.resume = true;
    if (change && change->up.data)
        multiply(update, some, &change->up, sums.panel,
                 rows_at((operand){update->shrunk, update->rows->shrunk_stride}, sums.first_row),
                 block);
    if (!update->bias) return;
    const float *bias = change && change->vectors[1] ? change->vectors[1] : update->bias;
    update->set->combine(&(combination){.rows = sums.rows,
                                        .columns = sums.columns,
                                        .input = {sums.output, sums.output_stride},
                                        .bias = bias + sums.panel * PANEL,
                                        .output = sums.output,
                                        .output_stride = sums.output_stride});
}

void adapted_update_panel(const layer_update *update, const panel_sums *sums) {
    const adapted_rows *rows = update->rows;
    panel_sums part = *sums;
    for (size_t end = sums->first_row + sums->rows; part.first_row < end;) {
        const adapter_run *some = &rows->runs[rows->run_of[part.first_row]];
        part.rows = min_size(end, some->first + some->count) - part.first_row;
        update_run(update, some, part);
        part.first_row += part.rows;
        part.output += part.rows * part.output_stride;
    }
}
