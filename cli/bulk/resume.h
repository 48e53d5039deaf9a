/* Finds what an earlier run left, and how much of it is this job's work. */
#pragma once

#include "bulk/feeder.h"
#include "bulk/journal.h"

typedef struct earlier_run {
    journal_reader bookmarks; /* at the first */
    size_t end;               /* of the last usable one; 0 if there is nothing to resume */
    bookmark last;
    span last_memo;
    /* If the journal has work that is another job's, what differs, such as "the model". */
    span difference;
} earlier_run;

typedef struct resume_request {
    const row_task *task;
    const char *product;
    const char *partial; /* the unfinished output, unless the product is a folder */
    span identity;
    size_t window;
    bool insists; /* as --resume does: another job is refused, and a finished one counts */
} resume_request;

/* `found->bookmarks` holds the job's journal, and is replaced if the product's seal says more.
 * Leaves the feeder to go on after the rows that were done. */
lq_status resume_find(const resume_request *job, feeder *feed, arena *memory, earlier_run *found,
                      lq_error *error);

/* What a seal keeps of the product, which is now at `path`, beside the check of its contents. */
lq_status resume_digest_product(const row_task *task, const char *path, uint64_t *digest,
                                lq_error *error);
/* That check, for a file. */
lq_status resume_check_file(const row_task *task, const char *path, uint64_t *check,
                            lq_error *error);
