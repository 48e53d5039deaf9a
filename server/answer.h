/* Writes answers as JSON, whole or as a stream of events. */
#pragma once

#include "server/order.h"

/* What all the parts of one answer say. */
typedef struct answer {
    const order *asked;
    const service *served;
    uint64_t id[2];
    int64_t created;
    bool sampled;
    size_t input_tokens; /* an input counts once, however many choices it has */
    size_t new_tokens;
} answer;

/* One row, and how much of it has been written. */
typedef struct answer_row {
    size_t index;
    const lq_result *result;
    const lq_result *prompt; /* its scores, under echo with logprobs; otherwise NULL */
    bool begun;
    size_t text_size;
    size_t token_count;
    size_t characters;
} answer_row;

/* A whole answer is its beginning, its finished rows with commas between them, and its end. */
void answer_begin(const answer *self, buffer *out);
void answer_write_row(const answer *self, answer_row *row, buffer *out);
void answer_end(const answer *self, buffer *out);

/* Appends the events for what is new in a row, if anything is. */
void answer_stream_row(const answer *self, answer_row *row, buffer *out);
void answer_end_stream(const answer *self, buffer *out);

/* These need no run of the model. */
void answer_write_tokens(const order *asked, const service *served, buffer *out);
void answer_write_model(const service *served, int64_t created, buffer *out);
