/* Growable bytes. A zeroed buffer is empty. A failed allocation is remembered and later appends do
 * nothing, so a writer appends freely and asks buffer_status once. */
#pragma once

#include "base/error.h"
#include "base/span.h"

typedef struct buffer {
    char *data;
    size_t size;
    size_t capacity;
    bool failed;
} buffer;

/* Makes room for `extra` more bytes and returns their place, or NULL. The size is unchanged. */
char *buffer_reserve(buffer *out, size_t extra);
void buffer_append(buffer *out, span text);
void buffer_append_string(buffer *out, const char *string);
void buffer_append_byte(buffer *out, char byte);
PRINTF_LIKE(2) void buffer_printf(buffer *out, const char *format, ...);
/* The contents followed by a NUL, valid until the next append. Empty after a failure. */
const char *buffer_string(buffer *text);
void buffer_free(buffer *text);

static inline span buffer_span(const buffer *text) {
    return (span){text->data ? text->data : "", text->size};
}

static inline lq_status buffer_status(const buffer *text, lq_error *error) {
    return text->failed ? fail_memory(error) : LQ_OK;
}
