/* Most changes to the bytes of JSON only break its syntax, so half of them replace one value. */
#include "base/buffer.h"
#include "base/size.h"

#include <stdlib.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);

static const char *const odd_values[] = {
    "null", "true", "false", "0",     "1",     "2",           "3",           "-1",
    "7",    "64",   "0.5",   "1e-30", "1e30",  "NaN",         "2147483647",  "4294967296",
    "\"\"", "[]",   "{}",    "[0]",   "\" \"", "\"\\u0000\"", "\"\\u00e9\"", "[\"a\", \"a\"]",
};

/* Roughly: it knows nothing of escapes. */
static size_t value_size(span text) {
    size_t depth = 0, size = 0;
    for (bool quoted = false; size < text.size; size++) {
        char byte = text.data[size];
        quoted ^= byte == '"';
        if (quoted) continue;
        bool closes = byte == ']' || byte == '}';
        if (depth == 0 && (closes || byte == ',')) break;
        depth += (size_t)(byte == '[' || byte == '{') - closes;
    }
    return size;
}

/* The value of some member, or NULL data. */
static span pick_value(span text, unsigned *seed) {
    const span mark = SPAN("\": ");
    text = span_after(text, (size_t)rand_r(seed) % (text.size + 1));
    size_t at = span_find(text, mark);
    if (at == NOT_FOUND) return (span){0};
    text = span_after(text, at + mark.size);
    return span_slice(text, 0, value_size(text));
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    span text = {(const char *)data, size};
    span old = pick_value(text, &seed), other = pick_value(text, &seed);
    if (!other.data || rand_r(&seed) % 4)
        other = span_from(odd_values[(size_t)rand_r(&seed) % COUNT_OF(odd_values)]);
    if (!old.data || rand_r(&seed) % 2 || size - old.size + other.size > most)
        return LLVMFuzzerMutate(data, size, most);
    size_t at = (size_t)(old.data - text.data);
    buffer tail = {0};
    buffer_append(&tail, other);
    buffer_append(&tail, span_after(text, at + old.size));
    if (tail.size) memcpy(data + at, tail.data, tail.size);
    size = at + tail.size;
    buffer_free(&tail);
    return size;
}
