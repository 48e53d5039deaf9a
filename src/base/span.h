/* A view of bytes that someone else owns. It need not end in NUL. */
#pragma once

#include "loquo.h"

#include <string.h>

typedef lq_text span;

#define SPAN(literal) ((span){"" literal, sizeof(literal) - 1})
/* The arguments for "%.*s" in a message. Long text is cut short. */
#define SPAN_ARGS(text) \
    (int)((text).size < 200 ? (text).size : 200), ((text).size ? (text).data : "")
#define NOT_FOUND SIZE_MAX

static inline span span_from(const char *string) {
    return (span){string, string ? strlen(string) : 0};
}

static inline span span_slice(span text, size_t begin, size_t end) {
    return (span){begin ? text.data + begin : text.data, end - begin};
}

static inline span span_after(span text, size_t begin) {
    return span_slice(text, begin, text.size);
}

static inline bool span_equal(span a, span b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool span_is(span text, const char *string) {
    return span_equal(text, span_from(string));
}

static inline bool span_starts_with(span text, span prefix) {
    return text.size >= prefix.size && span_equal(span_slice(text, 0, prefix.size), prefix);
}

static inline bool span_ends_with(span text, span suffix) {
    return text.size >= suffix.size &&
           span_equal(span_after(text, text.size - suffix.size), suffix);
}

/* The offset of the first `needle`, or NOT_FOUND. Linear time. */
size_t span_find(span text, span needle);
/* Orders by bytes, like memcmp. */
int span_compare(span a, span b);
/* Without ASCII white space at either end. */
span span_trim(span text);
uint64_t span_hash(span text);
