/* One request's rows on the scheduler, and its response so far. A reader's thread begins it, and
 * then only the batcher's uses it. */
#pragma once

#include "base/array.h"
#include "server/metrics.h"
#include "server/response.h"

enum { JOB_MAX_UNSENT = 256 << 20 };

typedef struct running_row {
    lq_job *job;
    lq_job *scoring; /* of the prompt, or NULL */
    response_row written;
    size_t counted_tokens;
} running_row;

/* Set `admitted`, and zero the rest. It can't be moved once it has been read. */
typedef struct api_job {
    api_request request;
    api_response response;
    const catalog *models;
    const response_writer *writer;
    double admitted;

    size_t submitted;
    ARRAY(running_row) running;
    buffer *finished; /* the JSON of each row, unless it is streamed */
    size_t finished_size;
    bool has_token;

    buffer output;   /* for the client; whoever takes it empties it */
    unsigned status; /* of HTTP; 0 until it is known */
    bool done;
} api_job;

/* What tells one answer from another to the same request. */
typedef struct job_stamp {
    uint64_t id[2];
    uint64_t seed; /* unless the request has one */
    int64_t created;
} job_stamp;

/* At random, with the time. */
job_stamp job_stamp_draw(void);

/* Reads the request. It is done already if it is refused, or needs no run of the model. */
void api_job_read(api_job *self, const catalog *models, route kind, span body, job_stamp stamp);
/* Submits rows until `most` are unfinished. */
void api_job_feed(api_job *self, lq_scheduler *scheduler, size_t most);
/* Writes what the last step produced. `unsent` bytes of earlier output still await the client. */
void api_job_report(api_job *self, size_t unsent, batch_metrics *totals);
/* Ends the response with this error. */
void api_job_fail(api_job *self, const lq_error *error);
/* Cancels the rows that a failure has left running. The second frees its output too. */
void api_job_end_rows(api_job *self);
void api_job_free(api_job *self);
