#include "base/span.h"

size_t span_find(span text, span needle) {
    if (needle.size == 0) return 0;
    if (text.size < needle.size) return NOT_FOUND;
    const char *found = memmem(text.data, text.size, needle.data, needle.size);
    return found ? (size_t)(found - text.data) : NOT_FOUND;
}

int span_compare(span a, span b) {
    size_t common = a.size < b.size ? a.size : b.size;
    int order = common ? memcmp(a.data, b.data, common) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

static bool is_space(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

span span_trim(span text) {
    while (text.size && is_space(text.data[0])) text = span_after(text, 1);
    while (text.size && is_space(text.data[text.size - 1])) text.size--;
    return text;
}

static uint64_t fold_multiply(uint64_t value) {
    __uint128_t product = (__uint128_t)value * 0x9E3779B97F4A7C15U;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t span_hash(span text) {
    uint64_t hash = fold_multiply(text.size + 1);
    size_t at = 0;
    for (; at + 8 <= text.size; at += 8) {
        uint64_t word = 0;
        memcpy(&word, text.data + at, 8);
        hash = fold_multiply(hash ^ word);
    }
    uint64_t tail = 0;
    for (; at < text.size; at++) tail = tail << 8 | (uint8_t)text.data[at];
    return fold_multiply(hash ^ tail);
}
