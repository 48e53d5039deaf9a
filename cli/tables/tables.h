/* Converts a job's finished lines into the file that was asked for, in memory that does not grow
 * with their number. */
#pragma once

#include "base/json.h"

typedef struct table_plan {
    const char *result_keys; /* "label|logits": these columns come last, in this order */
    const json *kept;        /* as `kept_columns` in lq_rows_info; or NULL */
    bool marked;             /* CSV and TSV begin with a byte order mark */
} table_plan;

/* Both descriptors stay the caller's. */
typedef struct conversion {
    int from; /* a regular file */
    int to;
    const char *name; /* for messages */
    bool gzipped;
    table_plan plan;
} conversion;

lq_status convert_unchanged(const conversion *job, lq_error *error);
/* These two take JSON Lines. */
lq_status convert_to_cells(const conversion *job, char delimiter, lq_error *error);
lq_status convert_to_parquet(const conversion *job, lq_error *error);

/* Spreadsheets and databases tell no two columns apart by case alone. */
bool same_column_name(span a, span b);
/* The place of such a name in "a|b|c", or NOT_FOUND. */
size_t key_place(const char *keys, span name);
