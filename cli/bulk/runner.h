/* The loop of every command that gives a result for each row.
 *
 * Rows are cut into windows. One thread reads them, the calling thread of every rank computes them,
 * and another thread writes their results in input order. A result must depend only on its row and
 * its index, never on its window: that is what lets a job be resumed, or spread over ranks.
 *
 * The runner also does --output, --resume, the braces and kept columns of --json, --on-error, the
 * progress bar, and the counts of rows on standard error and in --stats. */
#pragma once

#include "command.h"

#include "base/size.h"

/* For notes and attachments: views a variable as bytes. */
#define BYTES_OF(variable) ((span){(const char *)&(variable), sizeof(variable)})

static inline span float_bytes(const float *values, size_t count) {
    return (span){(const char *)values, count * sizeof *values};
}

/* Copies the start of `bytes` back into a variable, and returns the rest. */
static inline span bytes_take(span bytes, void *variable, size_t size) {
    size = min_size(size, bytes.size);
    if (size) memcpy(variable, bytes.data, size);
    return span_after(bytes, size);
}

typedef struct row_item {
    const lq_row *row;  /* a bad one has only its `error`, and perhaps its `json` */
    const json *object; /* a row of JSON Lines or Parquet, parsed; otherwise NULL */
    const json *kept;   /* its --keep-columns, or NULL */
    span attachment;    /* from `attach` */
    size_t index;       /* among all the rows of the job, from 0 */
    size_t place;       /* in its window */
    buffer *notices;    /* for item_notify */

    /* The task fills in the rest. */
    void *work;
    buffer *note; /* what `result` appends here goes to `tally` */
    bool truncated;
    bool dropped; /* such a row has no result */
} row_item;

/* Gives a notice on standard error, once in the job however many rows ask for it. */
PRINTF_LIKE(2) void item_notify(const row_item *item, const char *format, ...);

/* Only `result` is required. From any call, LQ_ERROR_INPUT concerns one row alone. */
typedef struct row_task {
    void *context;
    const char *keys; /* "label|logits": all that `result` may write; NULL if rows get no result */
    size_t window;    /* the most rows in one; 0: 1024 */
    size_t repeat;    /* each row is given this many times; 0: once */

    /* The rows append nothing, and --output is left to the task. Such a job can be resumed if it
     * names the `folder` that it fills. */
    bool own_output;
    const char *folder;
    /* If not 0, results are binary, and follow a header of this size that `header` gives last. */
    size_t header_size;

    const char *kernels;  /* the kernel set, if results depend on it */
    uint64_t longest_row; /* a digest of its length, if results depend on it */
    uint64_t *seed;       /* one drawn at random; it is replaced by the first rank's or run's */

    /* ---- On the first rank's reading thread, for each row in order, bad ones too ---- */

    /* Appends what only the first rank can know about a row, such as its label's value. */
    lq_status (*attach)(void *context, const lq_row *row, buffer *out, lq_error *error);

    /* ---- On the calling thread of any rank ---- */

    /* Starts the work on a window, bad rows included. The items last until their `release`. Only a
     * task with `wants_rows` is given a window before the last one's results were taken. */
    lq_status (*begin)(void *context, row_item *items, size_t count, lq_error *error);
    /* For work that goes in steps: `step` is called until the next good row is `ready`. It may
     * append the start of that row's result, which then appears at once where that is possible. */
    bool (*ready)(void *context, const row_item *item);
    lq_status (*step)(void *context, row_item *item, buffer *out, lq_error *error);
    bool (*wants_rows)(void *context);
    /* Appends a good row's result, with no line break. Under --json that is the members of its
     * object, each begun with json_write_key. The runner adds the file and line to an error. */
    lq_status (*result)(void *context, row_item *item, buffer *out, lq_error *error);
    /* Appends what stands for a skipped row in binary output. */
    void (*placeholder)(void *context, row_item *item, buffer *out);
    void (*release)(void *context, row_item *item);

    /* ---- On the first rank, one at a time, beside the calls above ---- */

    /* Comes before the next two. `state` is empty, or what `save` last gave. */
    lq_status (*open)(void *context, span state, lq_error *error);
    /* Takes each row's note, if it left one, in input order. Keep every total here. A note may be
     * unaligned. A resumed job hears the earlier notes again, unless it has `save`. */
    lq_status (*tally)(void *context, span note, lq_error *error);
    /* Makes what was tallied durable, and appends the state from which `open` can go on. */
    lq_status (*save)(void *context, buffer *state, lq_error *error);

    /* ---- On the first rank's calling thread, after the last row ---- */

    /* Reports the totals. If it fails, the output is left unfinished. */
    lq_status (*end)(void *context, lq_error *error);
    void (*header)(void *context, buffer *out);
} row_task;

/* The command needs input_options and result_options among its groups. `end` is not called on the
 * other ranks, nor when --resume finds the job finished. */
lq_status rows_run(invocation *call, lq_rows *rows, const row_task *task, lq_error *error);
