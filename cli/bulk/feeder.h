/* Cuts the input into windows. */
#pragma once

#include "bulk/window.h"

/* How far the input has been read. */
typedef struct input_mark {
    uint64_t hash;   /* of every row so far, wherever the windows were cut */
    double progress; /* from 0 to 1, or NAN */
} input_mark;

typedef struct marked_window {
    window rows;
    input_mark mark; /* after its last row */
} marked_window;

/* Set the first three and zero the rest. */
typedef struct feeder {
    const row_task *task;
    lq_rows *rows;
    bool hashes;

    size_t given; /* rows, counting repeats */
    input_mark mark;

    /* Read ahead, and counted above already. */
    ARRAY(marked_window) ahead;
    size_t ahead_given;

    /* What the reader gave last. With repeats, it may fill many windows. */
    const lq_row *batch;
    size_t batch_items;
    size_t batch_given;
    double progress_before;
    double progress_after;

    /* The row being repeated. */
    lq_row row;
    span kept;
    buffer attachment;
    lq_error row_error;
} feeder;

/* Replaces the window's rows with up to `most` new ones: none at the end of the input. The thread
 * may be cancelled while it waits for the input, and at no other time. */
lq_status feeder_fill(feeder *feed, size_t most, marked_window *next, lq_error *error);
/* Passes over up to `count` rows. */
lq_status feeder_skip(feeder *feed, size_t count, lq_error *error);
/* The same, but keeps them in windows of `most` rows, which feeder_fill gives first. So even a pipe
 * can be compared with a journal, and still be worked on if it differs. */
lq_status feeder_look_ahead(feeder *feed, size_t count, size_t most, lq_error *error);
void feeder_drop_ahead(feeder *feed);
void feeder_free(feeder *feed);
