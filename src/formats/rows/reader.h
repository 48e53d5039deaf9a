/* What the readers of each format share. */
#pragma once

#include "base/arena.h"
#include "base/array.h"
#include "formats/rows/glue.h"
#include "formats/rows/lines.h"

/* Fills `row`, with its texts in the batch's arena, and leaves its line 0 after the last.
 * LQ_ERROR_INPUT spoils this row alone, whose line must be set. Errors name no file or line. */
typedef lq_status (*row_reader)(lq_rows *rows, lq_row *row, lq_error *error);

struct lq_rows {
    arena memory;
    lq_rows_info info;
    const char *unit;                  /* what a row's number counts: "line" */
    const char *columns[COLUMN_ROLES]; /* as the caller named them */
    const glue_task *task;
    bool task_given;
    bool decimal_commas; /* a comma in a number can't be a thousands separator */

    row_reader read;
    lines *lines; /* NULL unless the rows come from text */
    void *state;  /* the format's own, in `memory` */
    void (*close)(void *state);

    arena batch_memory;
    ARRAY(lq_row) batch;
    lq_error failure; /* ended the last batch early, and is the next read's result */
};

/* Copies text into the batch. Invalid UTF-8 is LQ_ERROR_INPUT. */
lq_status rows_keep_text(lq_rows *rows, span text, span *kept, lq_error *error);
/* Fails with LQ_ERROR_INPUT, naming the row's file and line before the cause. */
lq_status rows_blame(const lq_rows *rows, const lq_row *row, lq_error *error);

lq_status jsonl_read(lq_rows *rows, lq_row *row, lq_error *error);
/* Reads as far as the header, and sets the reader up. `delimiter` is only the likeliest one. */
lq_status table_start(lq_rows *rows, const lq_rows_options *options, char delimiter,
                      lq_error *error);
bool packed_is_folder(const char *path);
lq_status packed_start(lq_rows *rows, const char *folder, lq_error *error);
