/* What the readers of each format share. */
#pragma once

#include "base/arena.h"
#include "base/array.h"
#include "formats/rows/columns.h"
#include "formats/rows/glue.h"
#include "formats/rows/lines.h"

/* Fills `row`, with its texts in the batch's arena, and leaves its line 0 after the last.
 * LQ_ERROR_INPUT spoils this row alone, whose line must be set. Errors name no file or line. */
typedef lq_status (*row_reader)(lq_rows *rows, lq_row *row, lq_error *error);

struct lq_rows {
    arena memory;
    lq_rows_info info;
    const char *columns[COLUMN_ROLES]; /* as the caller named them */
    const glue_task *task;
    bool task_given;
    bool decimal_commas; /* a comma in a number can't be a thousands separator */
    column_uses uses;

    row_reader read;
    lines *lines; /* NULL unless the rows come from text */
    void *state;  /* the format's own, in `memory` */
    void (*close)(void *state);

    arena batch_memory;
    ARRAY(lq_row) batch;
    ARRAY(span) batch_kept;
    lq_error failure; /* ended the last batch early, and is the next read's result */
};

/* Copies text into the batch. Invalid UTF-8 is LQ_ERROR_INPUT. */
lq_status rows_keep_text(lq_rows *rows, span text, span *kept, lq_error *error);
/* Fails with LQ_ERROR_INPUT, naming the row's file and line before the cause. */
lq_status rows_blame(const lq_rows *rows, const lq_row *row, lq_error *error);

lq_status jsonl_read(lq_rows *rows, lq_row *row, lq_error *error);
/* Fills a row, whose line is set, from the text of a JSON object. */
lq_status jsonl_read_object(lq_rows *rows, span text, lq_row *row, lq_error *error);
/* Reads as far as the header, and sets the reader up. `delimiter` is only the likeliest one. */
lq_status table_start(lq_rows *rows, const lq_rows_options *options, char delimiter,
                      lq_error *error);
bool packed_is_folder(const char *path);
lq_status packed_start(lq_rows *rows, const char *folder, lq_error *error);
/* The Parquet files in a folder, in order: all of them, or those named like "SPLIT-00001". */
lq_status parquet_find_shards(arena *memory, const char *folder, const char *split,
                              const char ***paths, size_t *count, lq_error *error);
/* The paths must last as long as the reader. */
lq_status parquet_start(lq_rows *rows, const char *const *paths, size_t count, lq_error *error);
