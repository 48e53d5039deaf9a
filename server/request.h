/* A request's body, checked and turned into rows for the scheduler. */
#pragma once

#include "base/arena.h"
#include "server/routes.h"
#include "server/service.h"

enum { REQUEST_MAX_ROWS = 2048, REQUEST_MAX_CHOICES = 128 };

/* Ids if `ids` is not NULL, otherwise text. */
typedef struct api_input {
    span text;
    span pair;
    const int32_t *ids;
    size_t id_count;
    lq_input *opened; /* what the library has made of it, or NULL */
    bool truncated;   /* a conversation that lost turns */
} api_input;

typedef struct api_request {
    route kind;
    const service *served;
    lq_request settings; /* what its rows have in common */
    api_input *inputs;
    size_t input_count;
    size_t choices; /* rows for each input */
    bool stream;
    bool stream_usage;
    bool logprobs;
    bool token_ids;
    bool base64;
    bool parses; /* a chat's answer comes in its parts, and not as one text */
    lq_constraint *constraint;
    span repeated; /* of a Responses request: the open object that begins its answer */
    arena memory;
} api_request;

/* `seed` serves if the body brings none. The request does not refer to the body or to `scratch`,
 * but `why` may. Follow it with api_request_free in any case. */
lq_status api_request_read(api_request *self, const catalog *models, route kind, span body,
                           uint64_t seed, arena *scratch, problem *why);
void api_request_free(api_request *self);

static inline size_t api_request_row_count(const api_request *self) {
    return self->input_count * self->choices;
}

lq_request api_request_row(const api_request *self, size_t row);
/* Says which input an error is about, if there are several. */
lq_status api_request_name_input(const api_request *self, size_t input, lq_status status,
                                 lq_error *error);
