/* Failures. A function that can fail takes an lq_error last, which may be NULL. */
#pragma once

#include "loquo.h"

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* Returns from the calling function if `call` fails. */
#define TRY(call)                         \
    do {                                  \
        lq_status tried = (call);         \
        if (tried != LQ_OK) return tried; \
    } while (0)

/* The message is made one line of valid UTF-8, whatever users' text it quotes. */
PRINTF_LIKE(3) void error_set(lq_error *error, lq_status status, const char *format, ...);

/* Records a failure and evaluates to `status`. A macro, so that compilers see the result. */
#define fail(error, status, ...) (error_set(error, status, __VA_ARGS__), (lq_status)(status))
#define fail_memory(error) fail(error, LQ_ERROR_MEMORY, "out of memory")

/* If `status` is a failure, puts "context: " before the message. Returns `status`. */
PRINTF_LIKE(3) lq_status in_context(lq_error *error, lq_status status, const char *format, ...);

/* Copies a caller's size-prefixed options over `defaults`, which must be initialised. An older
 * caller's shorter struct leaves the later fields alone; a newer caller's longer one is refused. */
lq_status options_merge(void *defaults, const void *given, lq_error *error);
