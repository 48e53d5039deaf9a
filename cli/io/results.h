/* The form of a job's results: its format, and the input's columns among them.
 *
 * A job always writes lines. For a table or a gzipped file those are a draft, which is converted
 * when it is whole. So resuming and ranks know of no format, and a table's columns are those that
 * its rows turned out to have. */
#pragma once

#include "command.h"
#include "io/output.h"

/* output_options, --output-format and --keep-columns */
extern const option_group result_options;

/* For a command that lacks those options: notes whether --output ends in .gz. */
void results_choose_compression(void);
/* Whether it is CSV, TSV or Parquet. */
bool results_are_table(void);

/* Comes before the calls below. `keys`, such as "label|logits", are all that a result may have.
 * Gives notice of the kept columns that have one of those names, and so get another. */
lq_status results_begin(invocation *call, const char *keys, lq_rows *rows, lq_error *error);
/* Appends the members that come from the input: the row's `id`, and its kept columns. Either
 * object may be NULL. Thread-safe. */
void results_write_input(const json *row, const json *kept, buffer *out);

/* output_hold for --output. Call results_convert after the last line, and before closing it. */
lq_status results_hold(output *out, lq_error *error);
bool results_are_converted(void);
lq_status results_convert(output *out, lq_error *error);
/* Writes all of a command's lines at once, and frees them. */
lq_status results_and_free(buffer *lines, lq_error *error);
