/* Turns windows into outcomes, by calling the task. Every rank does this. */
#pragma once

#include "bulk/conveyor.h"

/* Where windows come from and outcomes go: the conveyor, or the first rank. */
typedef struct supply {
    void *context;
    /* Waits for a window if the worker is idle. */
    take_result (*take)(void *context, bool idle, window *rows);
    void (*deliver)(void *context, outcome *result);
    /* If not NULL, writes the start of an unfinished window's text. */
    lq_status (*write_early)(void *context, size_t sequence, span text, lq_error *error);
    const char *origin; /* what precedes a row's number in a message: "data.csv: line" */
} supply;

/* Works until the supply ends or a window fails. A failure travels in its outcome. */
void work_through(const row_task *task, const supply *source);
