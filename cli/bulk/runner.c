/* Joins the parts in bulk/: the feeder, conveyor and recorder on the first rank, and a worker on
 * each. */
#include "bulk/runner.h"

#include "bulk/identity.h"
#include "bulk/ranks.h"
#include "bulk/recorder.h"
#include "bulk/spread.h"
#include "bulk/worker.h"
#include "io/report.h"
#include "io/results.h"
#include "io/stats.h"

#include "base/machine.h"
#include "base/size.h"

#include <pthread.h>
#include <time.h>

enum { DEFAULT_WINDOW = 1024, SMALLEST_SHARED_WINDOW = 4, SHARES_OF_A_RANK = 32 };

typedef struct runner {
    const row_task *task;
    const char *origin;
    buffer identity;
    feeder feed;
    conveyor *belt;
    recorder sink;
    bool *waiting_ranks;

    marked_window reading;
    lq_error read_error;
    lq_error write_error;

    /* CPU time. */
    double read_seconds;
    double write_seconds;
    double relay_seconds_per_row;
} runner;

/* Among ranks a window is a small part of the job so far, so that they all finish together. */
static size_t window_size(const runner *run) {
    size_t most = run->task->window ? run->task->window : DEFAULT_WINDOW;
    if (ranks_count() == 1) return most;
    size_t share = (run->feed.given - run->sink.resumed_rows) / (SHARES_OF_A_RANK * ranks_count());
    return min_size(most, SMALLEST_SHARED_WINDOW + share);
}

static void *read_windows(void *context) {
    runner *run = context;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    lq_error error;
    do {
        if (feeder_fill(&run->feed, window_size(run), &run->reading, &error) == LQ_OK) continue;
        run->read_error = error;
        break;
    } while (run->reading.rows.count &&
             conveyor_put(run->belt, &run->reading.rows, run->reading.mark));
    conveyor_end_input(run->belt);
    run->read_seconds = machine_thread_seconds();
    return NULL;
}

static void *write_outcomes(void *context) {
    runner *run = context;
    lq_error error;
    input_mark mark;
    for (const outcome *result; (result = conveyor_collect(run->belt, &mark));) {
        if (recorder_commit(&run->sink, result, mark, &error) == LQ_OK) continue;
        run->write_error = error;
        conveyor_stop(run->belt);
    }
    run->write_seconds = machine_thread_seconds();
    return NULL;
}

static void *serve_ranks(void *context) {
    runner *run = context;
    run->relay_seconds_per_row = spread_serve_ranks(
        run->belt, run->task->seed ? *run->task->seed : 0, run->origin, run->waiting_ranks);
    return NULL;
}

static take_result take_window(void *context, bool idle, window *rows) {
    return conveyor_take(((runner *)context)->belt, idle, idle, rows);
}

static void deliver_outcome(void *context, outcome *result) {
    conveyor_deliver(((runner *)context)->belt, result);
}

static lq_status write_early(void *context, size_t sequence, span text, lq_error *error) {
    runner *run = context;
    if (!conveyor_await_turn(run->belt, sequence)) return fail(error, LQ_CANCELLED, "stopped");
    return output_write(&run->sink.out, text, error);
}

typedef struct thread {
    pthread_t handle;
    bool started;
} thread;

static lq_status start_thread(thread *self, void *(*work)(void *), runner *run, lq_error *error) {
    int cause = pthread_create(&self->handle, NULL, work, run);
    self->started = cause == 0;
    return cause ? fail(error, LQ_ERROR_MEMORY, "can't start a thread: %s", strerror(cause))
                 : LQ_OK;
}

/* After a failure, the reader may be waiting on a pipe that never ends. */
static void join_reader(thread reader) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    if (pthread_timedjoin_np(reader.handle, NULL, &deadline) == 0) return;
    pthread_cancel(reader.handle);
    pthread_join(reader.handle, NULL);
}

static lq_status run_threads(runner *run, thread *server, lq_error *error) {
    thread reader = {0}, sink = {0};
    lq_status status = start_thread(&reader, read_windows, run, error);
    if (status == LQ_OK) status = start_thread(&sink, write_outcomes, run, error);
    if (status == LQ_OK && ranks_count() > 1)
        status = start_thread(server, serve_ranks, run, error);
    if (status == LQ_OK) {
        bool live = !run->sink.product && ranks_count() == 1;
        work_through(run->task, &(supply){.context = run,
                                          .take = take_window,
                                          .deliver = deliver_outcome,
                                          .write_early = live ? write_early : NULL,
                                          .origin = run->origin});
    } else {
        conveyor_stop(run->belt);
    }
    if (sink.started) pthread_join(sink.handle, NULL);
    if (reader.started) join_reader(reader);
    TRY(status);
    *error = run->write_error.status != LQ_OK ? run->write_error : run->read_error;
    return error->status;
}

static lq_status start_job(invocation *call, runner *run, lq_error *error) {
    const lq_rows_info *input = lq_rows_get_info(run->feed.rows);
    run->origin = arena_printf(&call->memory, "%s: %s", input->name, input->unit);
    run->waiting_ranks = arena_new(&call->memory, bool, ranks_count());
    if (!run->origin || !run->waiting_ranks) return fail_memory(error);
    TRY(conveyor_open(ranks_count(), &run->belt, error));
    TRY(recorder_open(&run->sink, run->task, &call->memory, error));
    run->feed.hashes = run->sink.product;
    if (run->sink.product && !run->identity.size)
        TRY(identity_write(call, run->task, &run->identity, error));
    return recorder_start(&run->sink, &run->feed, window_size(run), buffer_span(&run->identity),
                          &call->memory, error);
}

/* What bounds the rate of a job, however many ranks it has. */
static void record_first_ranks_cost(const runner *run) {
    double rows = (double)(run->feed.given - run->sink.resumed_rows);
    stats_number("first_rank_seconds_per_row",
                 (run->read_seconds + run->write_seconds) / rows + run->relay_seconds_per_row);
}

static void report_textless_rows(lq_rows *rows) {
    const lq_rows_info *info = lq_rows_get_info(rows);
    if (info->textless_line)
        report("loquo: %s: line %zu is the first row with no text: if it holds totals or units, "
               "remove it",
               info->name, info->textless_line);
}

static lq_status lead_job(invocation *call, runner *run, lq_error *error) {
    thread server = {0};
    lq_status status = spread_check_ranks(buffer_span(&run->identity), error);
    if (status == LQ_OK) status = start_job(call, run, error);
    if (status == LQ_OK && !run->sink.finished_before) status = run_threads(run, &server, error);
    if (run->sink.task) status = recorder_close(&run->sink, status, error);
    if (status == LQ_OK) report_textless_rows(run->feed.rows);
    call->skipped += run->sink.reached.counts.skipped;
    if (server.started) {
        pthread_join(server.handle, NULL);
        record_first_ranks_cost(run);
    } else {
        spread_dismiss_ranks();
    }
    conveyor_close(run->belt);
    feeder_free(&run->feed);
    buffer_free(&run->reading.rows.rows);
    return status;
}

static lq_status run_among_ranks(invocation *call, runner *run, lq_error *error) {
    TRY(identity_write(call, run->task, &run->identity, error));
    TRY(ranks_open(error));
    lq_status status = LQ_OK;
    if (ranks_is_first())
        status = lead_job(call, run, error);
    else
        spread_join(run->task, &run->identity);
    ranks_close();
    return status;
}

lq_status rows_run(invocation *call, lq_rows *rows, const row_task *task, lq_error *error) {
    TRY(results_begin(call, task->keys, rows, error));
    runner run = {.task = task, .feed = {.task = task, .rows = rows}};
    lq_status status = (ranks_count() > 1 ? run_among_ranks : lead_job)(call, &run, error);
    buffer_free(&run.identity);
    return status;
}
