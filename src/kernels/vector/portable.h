/* The vector of LANES floats in plain C. It defines each operation for the other headers. */
#pragma once

#include "kernels/vector/common.h"

/* A matmul tile has up to TILE_ROWS rows, and TILE_SUMS vectors of sums in registers. */
enum { TILE_ROWS = 1, TILE_SUMS = 4, SHALLOW_DEPTH = 4 * DEPTH_STEP };

typedef struct vec {
    float lane[LANES];
} vec;

#define LANEWISE(expression)                                     \
    vec result;                                                  \
    for (int i = 0; i < LANES; i++) result.lane[i] = expression; \
    return result

static inline uint16_t half_at(const void *memory, int index) {
    uint16_t half = 0;
    memcpy(&half, (const char *)memory + index * sizeof half, sizeof half);
    return half;
}

static inline vec vec_splat(float value) {
    LANEWISE(value);
}
static inline vec vec_load(const float *memory) {
    LANEWISE(memory[i]);
}
static inline vec vec_load_f16(const void *memory) {
    LANEWISE(widen_f16(half_at(memory, i)));
}

static inline void vec_store(float *memory, vec a) {
    memcpy(memory, &a, sizeof a);
}
static inline vec vec_add(vec a, vec b) {
    LANEWISE(a.lane[i] + b.lane[i]);
}
static inline vec vec_subtract(vec a, vec b) {
    LANEWISE(a.lane[i] - b.lane[i]);
}
static inline vec vec_multiply(vec a, vec b) {
    LANEWISE(a.lane[i] * b.lane[i]);
}
static inline vec vec_divide(vec a, vec b) {
    LANEWISE(a.lane[i] / b.lane[i]);
}

/* a · b + c, rounded once. */
static inline vec vec_fma(vec a, vec b, vec c) {
    LANEWISE(fmaf(a.lane[i], b.lane[i], c.lane[i]));
}

/* Both give b if either is NaN. */
static inline vec vec_max(vec a, vec b) {
    LANEWISE(a.lane[i] > b.lane[i] ? a.lane[i] : b.lane[i]);
}
static inline vec vec_min(vec a, vec b) {
    LANEWISE(a.lane[i] < b.lane[i] ? a.lane[i] : b.lane[i]);
}

static inline vec vec_if_less(vec a, vec b, vec then, vec otherwise) {
    LANEWISE(a.lane[i] < b.lane[i] ? then.lane[i] : otherwise.lane[i]);
}

static inline bool vec_any_at_least(vec a, vec b) {
    bool any = false;
    for (int i = 0; i < LANES; i++) any |= a.lane[i] >= b.lane[i];
    return any;
}

static inline float vec_first(vec a) {
    return a.lane[0];
}

/* Lane i takes lane i ^ distance, for a distance of 1, 2, 4 or 8. */
static inline vec vec_exchange(vec a, int distance) {
    LANEWISE(a.lane[i ^ distance]);
}

static inline void vec_store_f16(void *memory, vec a) {
    uint16_t halves[LANES];
    for (int i = 0; i < LANES; i++) halves[i] = narrow_f16(a.lane[i]);
    memcpy(memory, halves, sizeof halves);
}

/* The same bits as LANES words, or four times as many bytes. Word arithmetic wraps. */
typedef struct words {
    uint32_t lane[LANES];
} words;

#define WORDWISE(expression)                                     \
    words result;                                                \
    for (int i = 0; i < LANES; i++) result.lane[i] = expression; \
    return result

static inline words vec_bits(vec a) {
    WORDWISE(float_bits(a.lane[i]));
}
static inline vec vec_from_bits(words a) {
    LANEWISE(float_from_bits(a.lane[i]));
}
static inline vec vec_from_integers(words a) {
    LANEWISE((float)(int32_t)a.lane[i]);
}
static inline words words_splat(uint32_t value) {
    WORDWISE(value);
}
static inline words words_load_halves(const void *memory) {
    WORDWISE(half_at(memory, i));
}
static inline words words_add(words a, words b) {
    WORDWISE(a.lane[i] + b.lane[i]);
}
static inline words words_and(words a, words b) {
    WORDWISE(a.lane[i] & b.lane[i]);
}
static inline words words_or(words a, words b) {
    WORDWISE(a.lane[i] | b.lane[i]);
}
static inline words words_shift_left(words a, int bits) {
    WORDWISE(a.lane[i] << bits);
}
static inline words words_shift_right(words a, int bits) {
    WORDWISE(a.lane[i] >> bits);
}

static inline words words_load(const void *memory) {
    words result;
    memcpy(&result, memory, sizeof result);
    return result;
}

static inline void words_store(void *memory, words a) {
    memcpy(memory, &a, sizeof a);
}

/* Stores each lane's lowest byte. */
static inline void words_store_bytes(void *memory, words a) {
    for (int i = 0; i < LANES; i++) ((uint8_t *)memory)[i] = (uint8_t)a.lane[i];
}

/* Stores each lane's low half. */
static inline void words_store_halves(void *memory, words a) {
    for (int i = 0; i < LANES; i++) ((uint16_t *)memory)[i] = (uint16_t)a.lane[i];
}

/* Stores each lane's low half where a whole vector's would go, and writes nothing between them. */
static inline void words_store_low_halves(uint16_t *memory, words a) {
    for (size_t i = 0; i < LANES; i++) memory[2 * i] = (uint16_t)a.lane[i];
}

/* Replaces each byte, which is below 16, with that entry of the table. */
static inline words words_look_up(words a, const uint8_t table[16]) {
    uint8_t *bytes = (uint8_t *)a.lane;
    for (size_t i = 0; i < sizeof a; i++) bytes[i] = table[bytes[i]];
    return a;
}

/* The entry that the lowest four bits of each word name. */
static inline vec vec_look_up(words a, const float table[16]) {
    LANEWISE(table[a.lane[i] & 15]);
}

/* Adds to each sum the products of its lane's four weights, stored plus 128, and four signed
 * inputs. A set whose instruction takes the weights as they are stored has BIASED_DOT. */
enum { BIASED_DOT = true };

static inline words words_dot(words sums, words weights, words inputs) {
    const uint8_t *biased = (const uint8_t *)weights.lane;
    const int8_t *factors = (const int8_t *)inputs.lane;
    for (int i = 0; i < 4 * LANES; i++) sums.lane[i / 4] += (uint32_t)(biased[i] * factors[i]);
    return sums;
}

/* Adds to each sum the products of its lane's two pairs of signed 16-bit integers. */
static inline words words_dot_shorts(words sums, words a, words b) {
    WORDWISE(sums.lane[i] + (uint32_t)((int16_t)a.lane[i] * (int16_t)b.lane[i]) +
             (uint32_t)((int16_t)(a.lane[i] >> 16) * (int16_t)(b.lane[i] >> 16)));
}
