/* The thread that runs the schedulers, with continuous batching, and the readers that supply it.
 * These calls are for one other thread: the one that serves the connections. */
#pragma once

#include "server/metrics.h"
#include "server/request.h"

typedef struct batcher batcher;
/* Refers to a submitted job, and holds its output until that is collected. */
typedef struct job_handle job_handle;

/* Writes to the eventfd `wake` whenever a job has new output. */
lq_status batcher_open(const catalog *models, lq_scheduler_options options, size_t max_queue,
                       int wake, batcher **opened, lq_error *error);
/* Release every handle first. */
void batcher_close(batcher *self);
batch_metrics batcher_get_metrics(batcher *self);
/* Fails with the cause once a step has failed with LQ_ERROR_DEVICE. So does every later job. */
lq_status batcher_check_device(batcher *self, lq_error *error);

bool batcher_has_room(batcher *self);
/* Takes over the body, unless it fails. Any fault in the body comes back as the job's output. */
lq_status batcher_submit(batcher *self, route kind, buffer *body, job_handle **handle,
                         lq_error *error);
/* Frees the handle. An unfinished job is cancelled before the next step. */
void batcher_release(batcher *self, job_handle *handle);

typedef struct job_output {
    unsigned status; /* of HTTP; 0 until it is known */
    bool streams;    /* as events */
    bool done;
    buffer bytes;
} job_output;

/* Whether batcher_collect would give anything new. */
bool batcher_has_output(batcher *self, const job_handle *handle);
/* Replaces `*output`, freeing its bytes, with what has arrived since the last call. */
void batcher_collect(batcher *self, job_handle *handle, job_output *output);
