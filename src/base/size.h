/* Arithmetic on sizes. Use the checked forms on any number that comes from a file. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline size_t min_size(size_t a, size_t b) {
    return a < b ? a : b;
}

static inline size_t max_size(size_t a, size_t b) {
    return a > b ? a : b;
}

static inline size_t divide_up(size_t value, size_t divisor) {
    return value / divisor + (value % divisor != 0);
}

static inline size_t round_up(size_t value, size_t multiple) {
    return divide_up(value, multiple) * multiple;
}

/* These saturate at SIZE_MAX, which no allocation or bounds check accepts. */
static inline size_t checked_add(size_t a, size_t b) {
    size_t sum = 0;
    return __builtin_add_overflow(a, b, &sum) ? SIZE_MAX : sum;
}

static inline size_t checked_multiply(size_t a, size_t b) {
    size_t product = 0;
    return __builtin_mul_overflow(a, b, &product) ? SIZE_MAX : product;
}
