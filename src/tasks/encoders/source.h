/* What classifying and embedding share: each runs the encoder once over its input. */
#pragma once

#include "tasks/scheduler/job.h"

/* Reads the input into the job's source. A row that is dropped finishes the job. */
lq_status source_read(lq_job *job, const lq_request *request, lq_encoder *encoder, lq_error *error);

/* Finishes the job with these values, which lie in its arena, unless one is not finite. */
lq_status source_answer(lq_job *job, const float *values, size_t rows, size_t width,
                        lq_error *error);
