/* Finds what an earlier run of the job left, and checks that it was the same job. */
#pragma once

#include "bulk/feeder.h"
#include "bulk/journal.h"

typedef struct earlier_run {
    journal_reader bookmarks; /* at the first */
    size_t end;               /* of the last usable one; 0 if there is nothing to resume */
    bookmark last;
    span last_memo;
} earlier_run;

typedef struct resume_request {
    const char *product;
    uint64_t product_digest; /* if it exists */
    uint64_t output_size;    /* of the unfinished output */
    span identity;
} resume_request;

/* `found->bookmarks` holds the job's journal, and is replaced if the product's seal says more.
 * Leaves the feeder after the rows that were done. */
lq_status resume_find(const resume_request *job, feeder *feed, arena *memory, earlier_run *found,
                      lq_error *error);
