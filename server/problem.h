/* Why a request was not answered, in the shape of OpenAI's errors. */
#pragma once

#include "base/respell.h"

typedef struct problem {
    lq_error error;
    unsigned http;    /* 0: as the error's status implies */
    const char *code; /* such as "model_not_found"; may be NULL */
    span param;       /* borrowed; its data may be NULL */
} problem;

/* Each records a problem and evaluates to LQ_ERROR_INPUT. The first blames a parameter. */
#define refuse(why, name, ...) \
    ((why)->param = span_from(name), fail(&(why)->error, LQ_ERROR_INPUT, __VA_ARGS__))
#define refuse_with(why, status, name, ...) \
    ((why)->http = (status), (why)->code = (name), fail(&(why)->error, LQ_ERROR_INPUT, __VA_ARGS__))

unsigned problem_http_status(const problem *why);
void problem_write(const problem *why, buffer *out);
/* Just its message, param and code, in an open object. */
void problem_write_members(const problem *why, buffer *out);
