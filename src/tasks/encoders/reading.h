/* What the tasks that only read their input share. Each part of the input goes once through a head:
 * as a source, or for a decoder as the tokens of a lane, which may then start from a cached prefix.
 * Such a task's progress begins with a `reading`. */
#pragma once

#include "tasks/scheduler/job.h"

typedef struct reading {
    /* Receives the wanted rows of each part, in order. */
    lq_status (*on_rows)(lq_job *job, size_t part, operand rows, size_t width, lq_error *error);
    /* Follows the last, and may be NULL. The job then finishes, unless a value is not finite. */
    lq_status (*on_end)(lq_job *job, lq_error *error);
    head_rows rows;

    /* The rest is reading.c's. */
    const int32_t *ids;
    size_t lane_part;
    size_t width;
    float *lane_rows; /* as they arrive */
} reading;

/* For a task with no recipe. `usual` bounds the limit unless the request has its own. */
input_rules reading_rules(const lq_model *model, const lq_request *request, size_t usual);
/* Reads the input, into the job's source for now. A row that is dropped finishes the job. */
lq_status reading_take_input(lq_job *job, const lq_request *request, lq_encoder *encoder,
                             input_rules rules, lq_error *error);
/* Sends it through the first of these heads that the model has. Does nothing once the job has
 * finished. */
lq_status reading_start(lq_job *job, unsigned heads, lq_error *error);
/* How many results the request wants. */
lq_status read_top_k(const lq_request *request, size_t usual, size_t most, size_t *count,
                     lq_error *error);
/* A head's own rule for its rows. */
head_rows rows_of_head(const lq_model *model, unsigned heads);

static inline stretch reading_part(const lq_job *job, size_t part) {
    return part_at(&job->source.ends, part);
}

/* Gives the result room for its values, zeroed. NULL if memory ran out. */
float *reading_make_values(lq_job *job, size_t rows, size_t width);
/* Makes a part's rows those of the result's values from `first` on. */
void reading_keep_rows(lq_job *job, operand rows, size_t first, size_t count);
/* An `on_rows` that keeps every row of every part as the values. */
lq_status reading_keep_part(lq_job *job, size_t part, operand rows, size_t width, lq_error *error);
/* `probabilities` may be `logits`. */
void exact_softmax(const float *logits, size_t count, float *probabilities);
/* The first of the largest. */
size_t best_of(const float *values, size_t count);

lq_status reading_on_source(lq_job *job, operand rows, size_t width, lq_error *error);
logit_request reading_request(const lq_job *job, size_t lane_index, size_t token);
void reading_on_logits(lq_job *job, const prediction *output);
lq_status reading_advance(lq_job *job, draft_room room, lq_error *error);
void reading_release(lq_job *job);

#define READING_TASK(starter)                                                                   \
    {                                                                                           \
        .start = (starter), .on_source = reading_on_source, .request = reading_request,         \
        .on_logits = reading_on_logits, .advance = reading_advance, .release = reading_release, \
        .shares_prefix = true                                                                   \
    }
