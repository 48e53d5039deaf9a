#include "runner.h"

#include "input.h"
#include "output.h"
#include "report.h"

#include "base/size.h"

#include <sys/stat.h>
#include <unistd.h>

enum { DEFAULT_WINDOW = 1024, WRITE_SIZE = 64 << 10 };

typedef struct runner {
    const row_task *task;
    lq_rows *rows;

    /* What the reader gave last. With repeats, it may fill many windows. */
    const lq_row *batch;
    size_t batch_items;
    size_t batch_done;
    double progress_before;
    double progress_after;

    row_item *items;
    arena objects;

    output out;
    buffer pending;
    size_t row_start; /* where the current row begins in `pending` */
    progress bar;
    bool shows_bar;

    size_t done;
    size_t truncated;
    size_t dropped;
    size_t skipped;
} runner;

static lq_status write_pending(runner *run, size_t size, lq_error *error) {
    TRY(buffer_status(&run->pending, error));
    if (size == 0) return LQ_OK;
    lq_status status = output_write(&run->out, (span){run->pending.data, size}, error);
    memmove(run->pending.data, run->pending.data + size, run->pending.size - size);
    run->pending.size -= size;
    run->row_start = 0;
    return status;
}

static void show_progress(runner *run) {
    if (!run->shows_bar) return;
    double share = (double)run->batch_done / (double)max_size(run->batch_items, 1);
    progress_show(&run->bar, run->done,
                  run->progress_before + share * (run->progress_after - run->progress_before));
}

lq_status row_flush(const row_item *item, lq_error *error) {
    runner *run = item->runner;
    show_progress(run);
    return write_pending(run, output_settings.json ? run->row_start : run->pending.size, error);
}

static void open_row(runner *run, const row_item *item) {
    run->pending.size = run->row_start;
    if (!output_settings.json) return;
    buffer_append_byte(&run->pending, '{');
    const json *id = json_member(item->object, SPAN("id"));
    if (!id) return;
    json_write_key(&run->pending, "id");
    json_write(&run->pending, id);
}

static void close_row(runner *run, const row_item *item) {
    if (item->dropped || run->task->own_output)
        run->pending.size = run->row_start;
    else
        buffer_append_string(&run->pending, output_settings.json ? "}\n" : "\n");
    run->row_start = run->pending.size;
    run->truncated += item->truncated;
    run->dropped += item->dropped;
    run->batch_done++;
    run->done++;
}

static lq_status append_result(runner *run, row_item *item, lq_error *error) {
    if (item->row->error) {
        *error = *item->row->error;
        return LQ_ERROR_INPUT;
    }
    lq_status status = run->task->result(run->task->context, item, &run->pending, error);
    if (status != LQ_ERROR_INPUT) return status;
    return in_context(error, status, "%s:%zu", lq_rows_get_info(run->rows)->name, item->row->line);
}

static lq_status skip_row(runner *run, const row_item *item, lq_error *error) {
    report("loquo: skipped %s", error->message);
    run->skipped++;
    open_row(run, item);
    if (output_settings.json) {
        json_write_key(&run->pending, "error");
        json_write_string(&run->pending, span_from(error->message));
    }
    return run->task->skip ? run->task->skip(run->task->context, item, error) : LQ_OK;
}

static lq_status run_row(runner *run, row_item *item, lq_error *error) {
    open_row(run, item);
    lq_status status = append_result(run, item, error);
    if (status == LQ_ERROR_INPUT && input_settings.on_error == ON_ERROR_SKIP)
        status = skip_row(run, item, error);
    TRY(status);
    close_row(run, item);
    return run->pending.size >= WRITE_SIZE ? row_flush(item, error) : LQ_OK;
}

static lq_status read_batch(runner *run, size_t window, size_t repeat, lq_error *error) {
    size_t count = 0;
    TRY(lq_rows_read(run->rows, max_size(window / repeat, 1), &run->batch, &count, error));
    run->batch_items = count * repeat;
    run->batch_done = 0;
    run->progress_before = run->progress_after;
    run->progress_after = lq_rows_get_info(run->rows)->progress;
    return LQ_OK;
}

static lq_status fill_window(runner *run, size_t window, size_t *count, lq_error *error) {
    size_t repeat = max_size(run->task->repeat, 1);
    if (run->batch_done == run->batch_items) TRY(read_batch(run, window, repeat, error));
    *count = min_size(run->batch_items - run->batch_done, window);
    arena_clear(&run->objects);
    for (size_t place = 0; place < *count; place++) {
        const lq_row *row = &run->batch[(run->batch_done + place) / repeat];
        row_item *item = &run->items[place];
        *item = (row_item){.row = row, .index = run->done + place, .place = place, .runner = run};
        if (place && row == item[-1].row)
            item->object = item[-1].object;
        else if (row->json.data)
            TRY(json_parse(&run->objects, row->json, &item->object, error));
    }
    return LQ_OK;
}

static lq_status run_windows(runner *run, lq_error *error) {
    const row_task *task = run->task;
    size_t window = task->window ? task->window : DEFAULT_WINDOW;
    run->items = calloc(window, sizeof *run->items);
    if (!run->items) return fail_memory(error);
    for (size_t count = 0;;) {
        TRY(write_pending(run, run->row_start, error)); // before the reader may wait for a pipe
        show_progress(run);
        TRY(fill_window(run, window, &count, error));
        if (count == 0) return task->end ? task->end(task->context, error) : LQ_OK;
        if (task->begin) TRY(task->begin(task->context, run->items, count, error));
        for (size_t place = 0; place < count; place++) TRY(run_row(run, &run->items[place], error));
    }
}

static lq_status check_input_survives(lq_rows *rows, lq_error *error) {
    struct stat in, out;
    if (!output_settings.path || stat(output_settings.path, &out) != 0 || !S_ISREG(out.st_mode) ||
        stat(lq_rows_get_info(rows)->name, &in) != 0 || in.st_dev != out.st_dev ||
        in.st_ino != out.st_ino)
        return LQ_OK;
    return fail(error, LQ_ERROR_ARGUMENT, "--output %s would replace the input",
                output_settings.path);
}

static void report_counts(const runner *run) {
    const char *const names[] = {"truncated", "dropped", "skipped"};
    const size_t counts[] = {run->truncated, run->dropped, run->skipped};
    stats_count("rows", run->done);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        stats_count(names[i], counts[i]);
        if (counts[i])
            report("%s %zu of %zu row%s", names[i], counts[i], run->done, plural(run->done));
    }
}

lq_status rows_run(invocation *call, lq_rows *rows, const row_task *task, lq_error *error) {
    runner run = {.task = task, .rows = rows, .bar = {.unit = "rows"}};
    TRY(check_input_survives(rows, error));
    TRY(output_open(task->own_output ? NULL : output_settings.path, &run.out, error));
    run.shows_bar = task->own_output || !isatty(run.out.descriptor);
    lq_status status = run_windows(&run, error);
    if (status != LQ_OK) write_pending(&run, run.row_start, NULL); // the rows before the fault
    status = output_close(&run.out, status, error);
    progress_clear();
    if (status == LQ_OK) report_counts(&run);
    call->skipped += run.skipped;
    free(run.items);
    arena_free(&run.objects);
    buffer_free(&run.pending);
    return status;
}
