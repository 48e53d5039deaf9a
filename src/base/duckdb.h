/* DuckDB's C library, which reads and writes Parquet. It is loaded when first needed.
 *
 * A database here is empty, has no threads of its own, and never fetches or loads an extension. It
 * is given a file as "/dev/fd/N", so that no file's name can be taken for a pattern or a URL. Use
 * one from one thread at a time. */
#pragma once

#include "base/buffer.h"

typedef struct duckdb duckdb;

lq_status duckdb_start(duckdb **database, lq_error *error);
void duckdb_stop(duckdb *database);

/* Runs the statement in `sql`, which it frees, in place of any earlier one. Its errors, and those
 * of its rows, call a file `name`, which is borrowed until the next statement. */
lq_status duckdb_run(duckdb *database, buffer *sql, const char *name, lq_error *error);
/* The next row of a statement whose columns are all VARCHAR, or NULL after the last. It is valid
 * until the next call. A null cell has NULL data. */
lq_status duckdb_next_row(duckdb *database, const span **cells, lq_error *error);

/* Appends users' text to a statement: between ' as a string, or between " as a name. */
void sql_append_quoted(buffer *sql, char quote, span text);
/* Appends one of DuckDB's own names of a type, with VARCHAR for each part that JSON would spoil:
 * bytes, and decimals with more digits than a double has. */
void sql_append_type_for_json(buffer *sql, span type);
