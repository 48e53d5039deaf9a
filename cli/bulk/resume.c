#include "bulk/resume.h"

#include "bulk/digest.h"
#include "bulk/identity.h"
#include "io/report.h"

#include "base/file.h"
#include "base/staging.h"

static const char INPUT[] = "the input";

static lq_status refuse(const resume_request *job, span changed, lq_error *error) {
    return fail(error, LQ_ERROR_UNSUPPORTED,
                "can't resume %s: %.*s changed since the earlier run: undo that, or leave out "
                "--resume to start again",
                job->product, SPAN_ARGS(changed));
}

lq_status resume_digest_product(const row_task *task, const char *path, uint64_t *digest,
                                lq_error *error) {
    *digest = 0;
    return (task->folder ? digest_prepared : digest_file_ends)(digest, path, error);
}

lq_status resume_check_file(const row_task *task, const char *path, uint64_t *check,
                            lq_error *error) {
    span contents;
    TRY(file_map(path, &contents, error));
    *check = 0;
    digest_running_mapped(check, span_after(contents, task->header_size));
    file_unmap(contents);
    return LQ_OK;
}

static lq_status check_product(const resume_request *job, bookmark seal, bool *intact,
                               lq_error *error) {
    const row_task *task = job->task;
    uint64_t digest = 0, check = 0;
    *intact = false;
    if (!path_exists(job->product)) return LQ_OK;
    TRY(task->folder && !seal.checked ? digest_names(&digest, job->product, error)
                                      : resume_digest_product(task, job->product, &digest, error));
    if (digest != seal.output) return LQ_OK;
    if (!task->folder && seal.checked) TRY(resume_check_file(task, job->product, &check, error));
    *intact = check == seal.output_check;
    return LQ_OK;
}

/* Sets `end` and `last` by the journal's last entry, usable or not. */
static earlier_run at_last_entry(journal_reader bookmarks) {
    earlier_run run = {.bookmarks = bookmarks};
    for (span memo; journal_next(&bookmarks, &run.last, &memo);) run.end = bookmarks.position;
    return run;
}

static bool input_agrees(const feeder *feed, bookmark mark) {
    return feed->given == mark.counts.rows && feed->mark.hash == mark.input_hash;
}

/* The seal is the journal's last entry, or else is on the product. */
static lq_status find_finished(const resume_request *job, feeder *feed, arena *memory,
                               earlier_run *found, lq_error *error) {
    earlier_run sealed = at_last_entry(found->bookmarks);
    if (!sealed.last.finished) {
        journal_reader seal;
        TRY(journal_read_seal(memory, job->product, &seal, error));
        sealed = at_last_entry(seal);
    }
    bool intact = false;
    if (sealed.last.finished) TRY(check_product(job, sealed.last, &intact, error));
    if (!intact) return LQ_OK;
    span changed = identity_difference(job->identity, sealed.bookmarks.identity);
    // A journal shows that this job had set out to replace the other one's output.
    if (changed.data) return found->bookmarks.identity.data ? LQ_OK : refuse(job, changed, error);
    TRY(feeder_skip(feed, sealed.last.counts.rows + 1, error));
    if (!input_agrees(feed, sealed.last)) return refuse(job, span_from(INPUT), error);
    found->end = sealed.end;
    found->last = sealed.last;
    return LQ_OK;
}

/* A bookmark is usable if the output that it speaks of, and the rows, are still as they were. */
static lq_status follow_bookmarks(const resume_request *job, span written, feeder *feed,
                                  earlier_run *found, lq_error *error) {
    journal_reader reader = found->bookmarks;
    bookmark mark;
    uint64_t check = 0;
    size_t checked = job->task->header_size;
    for (span memo; journal_next(&reader, &mark, &memo) && mark.output <= written.size;) {
        digest_running_mapped(&check, span_slice(written, checked, mark.output));
        checked = mark.output;
        if (mark.checked && mark.output_check != check) break;
        size_t rows = mark.counts.rows - feed->given;
        TRY(job->insists ? feeder_skip(feed, rows, error)
                         : feeder_look_ahead(feed, rows, job->window, error));
        if (!input_agrees(feed, mark)) {
            found->difference = span_from(INPUT);
            break;
        }
        feeder_drop_ahead(feed);
        mark.output_check = check;
        found->end = reader.position;
        found->last = mark;
        found->last_memo = memo;
    }
    return LQ_OK;
}

static lq_status find_unfinished(const resume_request *job, feeder *feed, earlier_run *found,
                                 lq_error *error) {
    earlier_run all = at_last_entry(found->bookmarks);
    bool has_work = all.end && !all.last.finished;
    if (!found->bookmarks.identity.data || (!has_work && !job->insists)) return LQ_OK;
    found->difference = identity_difference(job->identity, found->bookmarks.identity);
    if (found->difference.data || !has_work) return LQ_OK;
    if (job->task->folder && !staging_has_unfinished(job->task->folder)) return LQ_OK;
    if (identity_rounds_differently(job->identity, found->bookmarks.identity))
        report("loquo: another release began this job, and in this --precision it rounds a little "
               "differently: for rows that are all alike, remove its unfinished output first");
    span written = SPAN("");
    if (job->partial) TRY(file_map(job->partial, &written, error));
    lq_status status = follow_bookmarks(job, written, feed, found, error);
    file_unmap(written);
    return status;
}

lq_status resume_find(const resume_request *job, feeder *feed, arena *memory, earlier_run *found,
                      lq_error *error) {
    TRY(find_unfinished(job, feed, found, error));
    if (!job->insists) return LQ_OK;
    if (found->difference.data) return refuse(job, found->difference, error);
    return found->end ? LQ_OK : find_finished(job, feed, memory, found, error);
}
