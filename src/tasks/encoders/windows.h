/* Inputs of several parts: a long text in overlapping windows, or a text beside each hypothesis. */
#pragma once

#include "tasks/scheduler/job.h"

enum { MOST_LABELS = 4096, MOST_PART_TOKENS = 1 << 24 /* of one input, in all its parts */ };

/* For input_rules. Both give the origin of each token. The first moves over `text`, and the second
 * over `text_pair`, whose words it numbers. Under any `overflow`, there is only one window. */
lq_status read_windows(const lq_request *request, lq_encoder *encoder, input_rules rules,
                       size_t limit, lq_input *input, lq_error *error);
lq_status read_context_windows(const lq_request *request, lq_encoder *encoder, input_rules rules,
                               size_t limit, lq_input *input, lq_error *error);
/* For input_rules. Of a pair that is too long, it cuts the text. */
lq_status read_hypotheses(const lq_request *request, lq_encoder *encoder, input_rules rules,
                          size_t limit, lq_input *input, lq_error *error);

/* A windowed input as its job keeps it. It has no origins if it was given as ids. */
typedef struct windowed_text {
    span text;
    const token_origin *origins;
} windowed_text;

/* Copies them into the job's arena. */
lq_status windowed_text_keep(lq_job *job, const lq_input *input, windowed_text *kept,
                             lq_error *error);
/* Gives the result these spans, whose bounds are yet in bytes. It sets their text, and makes their
 * bounds code points. */
void publish_spans(lq_job *job, span text, lq_span *spans, size_t count);
