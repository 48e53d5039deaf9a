#include "bulk/recorder.h"

#include "bulk/digest.h"
#include "io/input.h"
#include "io/progress.h"
#include "io/reads.h"
#include "io/report.h"
#include "io/results.h"
#include "io/stats.h"

#include "base/file.h"
#include "base/machine.h"
#include "base/size.h"

#include <signal.h>
#include <unistd.h>

/* Durable points are this many seconds apart at least, and take at most this share of the time. */
static const double SHORTEST_INTERVAL = 0.05, DURABILITY_SHARE = 0.05;
/* One comes sooner if this many bytes of notes are waiting to be saved. */
enum { MOST_NOTES = 256 << 10 };

lq_status recorder_open(recorder *self, const row_task *task, arena *memory, lq_error *error) {
    *self = (recorder){.task = task,
                       .out = {.descriptor = -1},
                       .record = {.descriptor = -1},
                       .bar = {.unit = "rows"}};
    TRY(task->own_output ? output_hold(NULL, &self->out, error) : results_hold(&self->out, error));
    self->shows_bar = task->own_output || !isatty(self->out.descriptor);
    if (task->header_size && !self->out.target)
        return fail(error, LQ_ERROR_ARGUMENT, "%s is not a regular file", self->out.name);
    self->product = task->folder ? task->folder : self->out.target;
    if (!self->product && input_settings.resume)
        return fail(error, LQ_ERROR_ARGUMENT, "--resume needs results that go to --output FILE");
    if (!self->product) return LQ_OK;
    self->record.path = task->folder ? path_join(memory, task->folder, ".loquo-resume")
                                     : arena_printf(memory, "%s.resume", self->product);
    return self->record.path ? LQ_OK : fail_memory(error);
}

static lq_status tally_notes(const row_task *task, span notes, lq_error *error) {
    for (span note; task->tally && (note = field_next(&notes)).data;)
        TRY(task->tally(task->context, note, error));
    return LQ_OK;
}

static lq_status find_earlier_run(recorder *self, feeder *feed, size_t window_size, arena *memory,
                                  lq_error *error) {
    resume_request job = {.task = self->task,
                          .product = self->product,
                          .partial = self->out.partial,
                          .identity = self->record.identity,
                          .window = window_size,
                          .insists = input_settings.resume};
    reads_ignore(true);
    lq_status status = journal_read(self->record.path, &self->earlier.bookmarks, error);
    if (status == LQ_OK) status = resume_find(&job, feed, memory, &self->earlier, error);
    reads_ignore(false);
    return status;
}

static lq_status restore_task(const row_task *task, earlier_run earlier, lq_error *error) {
    if (task->open)
        TRY(task->open(task->context, task->save ? earlier.last_memo : SPAN(""), error));
    journal_reader *reader = &earlier.bookmarks;
    bookmark mark;
    for (span notes;
         !task->save && reader->position < earlier.end && journal_next(reader, &mark, &notes);) {
        TRY(tally_notes(task, notes, error));
        file_release(notes);
    }
    return LQ_OK;
}

/* Makes the journal and the unfinished output this job's, and adds what it has held back. */
static lq_status take_over(recorder *self, lq_error *error) {
    const row_task *task = self->task;
    TRY(reads_check(error));
    TRY(restore_task(task, self->earlier, error));
    journal_reader_close(&self->earlier.bookmarks);
    if (self->product) TRY(journal_begin(&self->record, self->earlier.end, error));
    TRY(output_cut(&self->out, self->reached.output - self->held_text.size, error));
    TRY(output_write(&self->out, buffer_span(&self->held_text), error));
    buffer_free(&self->held_text);
    TRY(tally_notes(task, buffer_span(&self->notes), error));
    if (task->save) self->notes.size = 0;
    self->holds_back = false;
    return LQ_OK;
}

static void say_how_to_go_on(int number) {
    static const char line[] =
        "\nloquo: interrupted: to go on, run the same command again, with or "
        "without --resume\n";
    size_t skipped = !isatty(STDERR_FILENO); // a terminal has echoed ^C, perhaps after a bar
    ssize_t written = write(STDERR_FILENO, &line[skipped], sizeof line - 1 - skipped);
    (void)written;
    raise(number);
}

/* A signal that the parent had us ignore stays ignored. */
static void handle_interrupts(void (*handler)(int)) {
    const int numbers[] = {SIGINT, SIGTERM};
    const struct sigaction wanted = {.sa_handler = handler, .sa_flags = SA_RESETHAND};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction present;
        if (sigaction(numbers[i], NULL, &present) == 0 && present.sa_handler != SIG_IGN)
            sigaction(numbers[i], &wanted, NULL);
    }
}

static lq_status go_on(recorder *self, lq_error *error) {
    const row_task *task = self->task;
    const earlier_run *earlier = &self->earlier;
    self->reached = earlier->end ? earlier->last : (bookmark){.output = task->header_size};
    self->reached.checked = 1;
    self->resumed_rows = self->durable_rows = self->reached.counts.rows;
    self->finished_before = self->reached.finished;
    if (self->finished_before) {
        report("%s is finished already", self->product);
        return LQ_OK;
    }
    self->holds_back = earlier->difference.data;
    if (self->holds_back)
        report("%s has an unfinished job, but %.*s changed: this job will take its place",
               self->product, SPAN_ARGS(earlier->difference));
    if (earlier->end)
        report("resuming after %zu row%s", self->durable_rows, plural(self->durable_rows));
    if (task->seed && earlier->end) *task->seed = earlier->bookmarks.seed;
    if (task->seed) self->record.seed = *task->seed;
    if (self->product) handle_interrupts(say_how_to_go_on);
    return self->holds_back ? LQ_OK : take_over(self, error);
}

lq_status recorder_start(recorder *self, feeder *feed, size_t window_size, span identity,
                         arena *memory, lq_error *error) {
    self->record.identity = identity;
    if (self->product) TRY(find_earlier_run(self, feed, window_size, memory, error));
    TRY(go_on(self, error));
    self->next_durable_point = machine_seconds() + SHORTEST_INTERVAL;
    if (self->shows_bar) progress_show(&self->bar, self->durable_rows, feed->mark.progress);
    return LQ_OK;
}

/* The output reaches the disk before the bookmark that speaks of it. */
static lq_status make_durable_point(recorder *self, lq_error *error) {
    const row_task *task = self->task;
    if (self->holds_back) TRY(take_over(self, error));
    double started = machine_seconds();
    self->durable_rows = self->reached.counts.rows;
    if (task->save) TRY(task->save(task->context, &self->notes, error));
    TRY(buffer_status(&self->notes, error));
    if (self->out.target && fdatasync(self->out.descriptor) != 0)
        return fail_errno(error, self->out.name);
    TRY(journal_append(&self->record, self->reached, buffer_span(&self->notes), error));
    self->notes.size = 0;
    double now = machine_seconds();
    self->next_durable_point = now + fmax(SHORTEST_INTERVAL, (now - started) / DURABILITY_SHARE);
    return LQ_OK;
}

static void report_messages(recorder *self, const outcome *result) {
    span notices = buffer_span(&result->notices), messages = buffer_span(&result->messages);
    for (span notice; (notice = field_next(&notices)).data;) {
        if (fields_hold(buffer_span(&self->notices_given), notice)) continue;
        field_append(&self->notices_given, notice);
        report("loquo: %.*s", (int)notice.size, notice.data);
    }
    for (span cause; (cause = field_next(&messages)).data;)
        report("loquo: skipped %.*s", (int)cause.size, cause.data);
}

static lq_status write_text(recorder *self, span text, lq_error *error) {
    if (!self->holds_back) return output_write(&self->out, text, error);
    buffer_append(&self->held_text, text);
    return buffer_status(&self->held_text, error);
}

static lq_status take_notes(recorder *self, span notes, lq_error *error) {
    if (!self->holds_back) TRY(tally_notes(self->task, notes, error));
    if (self->holds_back || (self->product && !self->task->save))
        buffer_append(&self->notes, notes);
    return buffer_status(&self->notes, error);
}

lq_status recorder_commit(recorder *self, const outcome *result, input_mark mark, lq_error *error) {
    report_messages(self, result);
    TRY(write_text(self, buffer_span(&result->text), error));
    if (result->failure.status != LQ_OK) {
        *error = result->failure;
        return error->status;
    }
    self->torn = self->task->save;
    TRY(take_notes(self, buffer_span(&result->notes), error));

    row_counts *counts = &self->reached.counts;
    counts->rows += result->counts.rows;
    counts->truncated += result->counts.truncated;
    counts->dropped += result->counts.dropped;
    counts->skipped += result->counts.skipped;
    self->reached.input_hash = mark.hash;
    self->reached.output += result->text.size;
    if (self->out.target) digest_running(&self->reached.output_check, buffer_span(&result->text));
    if (self->shows_bar) progress_show(&self->bar, counts->rows, mark.progress);
    bool due = self->notes.size > MOST_NOTES || machine_seconds() >= self->next_durable_point;
    if (due && self->product) TRY(make_durable_point(self, error));
    self->torn = false;
    return LQ_OK;
}

static lq_status write_header(recorder *self, lq_error *error) {
    buffer header = {0};
    self->task->header(self->task->context, &header);
    lq_status status = buffer_status(&header, error);
    lseek(self->out.descriptor, 0, SEEK_SET);
    if (status == LQ_OK) status = output_write(&self->out, buffer_span(&header), error);
    buffer_free(&header);
    return status;
}

/* It may take a while, and no row is to be computed again if it is cut short. */
static lq_status convert(recorder *self, lq_error *error) {
    if (self->product && self->reached.counts.rows > self->durable_rows)
        TRY(make_durable_point(self, error));
    return results_convert(&self->out, error);
}

static lq_status finish(recorder *self, bool *journal_spent, lq_error *error) {
    const row_task *task = self->task;
    self->torn = task->save;
    if (self->holds_back) TRY(take_over(self, error));
    if (task->end) TRY(task->end(task->context, error));
    if (task->header_size) TRY(write_header(self, error));
    bool converts = !task->own_output && results_are_converted();
    if (converts) TRY(convert(self, error));
    if (!self->product) return LQ_OK;
    const char *path = task->folder ? task->folder : self->out.partial;
    bookmark seal = self->reached;
    reads_ignore(true);
    lq_status status = resume_digest_product(task, path, &seal.output, error);
    if (status == LQ_OK && converts)
        status = resume_check_file(task, path, &seal.output_check, error);
    reads_ignore(false);
    TRY(status);
    return journal_seal(&self->record, path, seal, journal_spent, error);
}

static void report_counts(row_counts totals) {
    const char *const names[] = {"truncated", "dropped", "skipped"};
    const size_t counts[] = {totals.truncated, totals.dropped, totals.skipped};
    stats_count("rows", totals.rows);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        stats_count(names[i], counts[i]);
        if (counts[i])
            report("%s %zu of %zu row%s", names[i], counts[i], totals.rows, plural(totals.rows));
    }
}

lq_status recorder_close(recorder *self, lq_status status, lq_error *error) {
    progress_clear();
    bool journal_spent = false;
    if (status == LQ_OK && !self->finished_before) status = finish(self, &journal_spent, error);
    if (status != LQ_OK && self->product && !self->holds_back && !self->torn &&
        self->reached.counts.rows > self->durable_rows)
        make_durable_point(self, NULL);
    if (self->finished_before) {
        output_abandon(&self->out);
        stats_keep_earlier();
    } else {
        status = output_close(&self->out, status, error);
    }
    journal_close(&self->record, journal_spent && status == LQ_OK);
    if (self->product) handle_interrupts(SIG_DFL);
    journal_reader_close(&self->earlier.bookmarks);
    buffer_free(&self->notes);
    buffer_free(&self->held_text);
    buffer_free(&self->notices_given);
    if (status == LQ_OK) report_counts(self->reached.counts);
    return status;
}
