/* One order's rows on the scheduler, and its answer so far. Only the engine's thread uses it. */
#pragma once

#include "base/array.h"
#include "server/answer.h"
#include "server/metrics.h"

enum { WORK_MAX_UNSENT = 256 << 20 };

typedef struct running_row {
    lq_job *job;
    lq_job *scoring; /* of the prompt, or NULL */
    answer_row written;
    size_t counted_tokens;
} running_row;

/* Set the first three members, and zero the rest. */
typedef struct work {
    order asked;
    answer reply;
    double admitted;

    size_t submitted;
    ARRAY(running_row) running;
    buffer *finished; /* the JSON of each row, unless it is streamed */
    size_t finished_size;
    bool has_token;

    buffer output;   /* for the client; whoever takes it empties it */
    unsigned status; /* of HTTP; 0 until it is known */
    bool done;
} work;

/* Submits rows until `most` are running, so that a large order takes turns with the others. */
void work_feed(work *self, lq_scheduler *scheduler, size_t most);
/* Writes what the last step produced. `unsent` bytes of earlier output still await the client. */
void work_report(work *self, size_t unsent, engine_metrics *totals);
/* Cancels what is left of it. */
void work_free(work *self);
