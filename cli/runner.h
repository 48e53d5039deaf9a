/* The loop of every command that gives a result for each row.
 *
 * It reads a window of rows, asks for each result in input order, and writes it. So memory is
 * bounded, and as a result depends only on its row and its index, a job can be cut between any two
 * windows. It also does --output, the braces and `id` of --json, --on-error, the progress bar, and
 * the counts of rows on standard error and in --stats. */
#pragma once

#include "command.h"

typedef struct row_item {
    const lq_row *row;  /* a bad one has only its `error` */
    const json *object; /* a JSON Lines row, parsed; otherwise NULL */
    size_t index;       /* among all the rows of the job, from 0 */
    size_t place;       /* in its window */
    bool truncated;     /* the task sets these two; a dropped row has no result */
    bool dropped;
    struct runner *runner;
} row_item;

/* Only `result` is required. */
typedef struct row_task {
    void *context;
    size_t window;   /* the most rows in one; 0: 1024 */
    size_t repeat;   /* each row is given this many times; 0: once */
    bool own_output; /* the task writes --output itself, and appends nothing */

    /* Starts the work on a window, bad rows included. The items last until the next call. */
    lq_status (*begin)(void *context, const row_item *items, size_t count, lq_error *error);
    /* Appends a good row's result, with no line break. Under --json that is the members of its
     * object, each begun with json_write_key. LQ_ERROR_INPUT concerns this row alone, and the
     * runner adds its file and line. */
    lq_status (*result)(void *context, row_item *item, buffer *out, lq_error *error);
    /* Hears of each bad row that --on-error skip passes over, in its place among the results. */
    lq_status (*skip)(void *context, const row_item *item, lq_error *error);
    /* Follows the last row. If it fails, the output is left unfinished. */
    lq_status (*end)(void *context, lq_error *error);
} row_task;

/* The command needs input_options and output_options among its groups. */
lq_status rows_run(invocation *call, lq_rows *rows, const row_task *task, lq_error *error);

/* For a `result` that takes a while: writes the finished rows and, except under --json, what has
 * been appended to this one. */
lq_status row_flush(const row_item *item, lq_error *error);
