/* The unit of a bulk job: some rows, and what came of them. Both are plain bytes, so that they can
 * pass between threads and between ranks. */
#pragma once

#include "bulk/runner.h"

typedef struct window {
    size_t sequence; /* from 0 in this run */
    size_t first;    /* the index of its first row in the job */
    size_t count;
    buffer rows;
} window;

typedef struct row_counts {
    size_t rows;
    size_t truncated;
    size_t dropped;
    size_t skipped;
} row_counts;

typedef struct outcome {
    size_t sequence;
    row_counts counts;
    buffer text;
    buffer notes;     /* a list of fields */
    buffer messages;  /* the same: why rows were skipped */
    buffer notices;   /* the same: each is given once in a job */
    lq_error failure; /* if its status is not LQ_OK, the job ends after `text` */
} outcome;

/* A field is bytes after their size. It may be absent, and keeps 4-byte alignment. */
void field_append(buffer *out, span field);
/* Takes the first field off a list. Its data is NULL if it is absent or the list has ended. */
span field_next(span *list);
bool fields_hold(span list, span field);

/* Returns the bytes that stand for the row in a journal's hash, valid until the next call. */
span window_append_row(window *rows, const lq_row *row, span kept, span attachment);
/* The items point into the window and the arena. */
lq_status window_items(const window *rows, arena *memory, row_item **items, lq_error *error);
bool outcome_lacks_memory(const outcome *result);
void outcome_free(outcome *result);

/* As messages between ranks. A buffer's failure marks a lack of memory. */
void window_write(const window *rows, buffer *message);
void window_read(span message, window *rows);
void outcome_write(const outcome *result, buffer *message);
void outcome_read(span message, outcome *result);
