/* Writes responses as JSON, whole or as a stream of events. */
#pragma once

#include "base/array.h"
#include "server/request.h"

/* What all the parts of one response say. */
typedef struct api_response {
    const api_request *request;
    uint64_t id[2];
    int64_t created;
    bool sampled;
    size_t input_tokens; /* an input counts once, however many choices it has */
    size_t new_tokens;
    size_t events; /* that have been numbered */
} api_response;

typedef enum block_kind { BLOCK_REASONING, BLOCK_TEXT, BLOCK_CALL } block_kind;

/* Some bytes of a result's reasoning or content, or one of its calls. */
typedef struct answer_block {
    block_kind kind;
    size_t begin, end;
    bool closed;
} answer_block;

/* One row, and how much of it has been written. */
typedef struct response_row {
    size_t index;
    const lq_result *result;
    const lq_result *prompt; /* its scores, under echo with logprobs; otherwise NULL */
    bool begun;
    size_t text_size, reasoning_size, call_count;
    size_t token_count;
    size_t characters;
    ARRAY(answer_block) blocks; /* in the protocols that have them */
} response_row;

/* One protocol's way of answering. `begin`, `end` and `end_stream` may be NULL. */
typedef struct response_writer {
    /* A whole response is its beginning, its finished rows with commas between them, and its end.
     */
    void (*begin)(const api_response *self, buffer *out);
    void (*write_row)(api_response *self, response_row *row, buffer *out);
    void (*end)(const api_response *self, buffer *out);
    /* Appends the events for what is new in a row, if anything is. */
    void (*stream_row)(api_response *self, response_row *row, buffer *out);
    void (*end_stream)(const api_response *self, buffer *out);
    /* In place of a response, and as a stream's last event. */
    void (*write_problem)(const problem *why, buffer *out);
    void (*stream_problem)(api_response *self, const problem *why, buffer *out);
} response_writer;

const response_writer *response_writer_for(route kind);
/* A member whose value is `prefix` and the response's id. Each `item` has an id of its own. */
void response_write_id(const api_response *self, const char *key, const char *prefix, size_t item,
                       buffer *out);
/* The members `model` and, if it mattered, `seed`. */
void response_write_origin(const api_response *self, buffer *out);

/* These need no run of the model. */
void response_write_tokens(const api_request *request, buffer *out);
void response_write_model(const service *served, int64_t created, buffer *out);
