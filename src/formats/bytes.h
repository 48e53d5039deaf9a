/* Reads little-endian fields from the front of some bytes. Reading past their end gives zeros and
 * is remembered, so a parser reads freely and asks once. */
#pragma once

#include "base/buffer.h"

typedef struct cursor {
    span rest;
    bool overrun;
} cursor;

static inline span take_bytes(cursor *in, uint64_t size) {
    if (size > in->rest.size) {
        *in = (cursor){SPAN(""), true};
        return in->rest;
    }
    span taken = span_slice(in->rest, 0, size);
    in->rest = span_after(in->rest, size);
    return taken;
}

/* An unsigned number of at most 8 bytes. */
static inline uint64_t take_number(cursor *in, size_t size) {
    uint64_t value = 0;
    span bytes = take_bytes(in, size);
    if (bytes.size) memcpy(&value, bytes.data, size); // a constant size makes this one load
    return value;
}

static inline void put_number(buffer *out, uint64_t value, size_t size) {
    buffer_append(out, (span){(const char *)&value, size});
}

static inline cursor cursor_at(span bytes, uint64_t offset) {
    cursor in = {bytes, false};
    take_bytes(&in, offset);
    return in;
}

#define fail_cut_short(error) \
    fail(error, LQ_ERROR_FORMAT, "the file is cut short: download or copy it again")
