/* Quantized tensors that are drawn as they are read, so that they need no file. */
#pragma once

#include "formats/encoded/encoding.h"

/* SplitMix64's output for the state that it has after `count` steps. */
static inline uint64_t scramble(uint64_t count) {
    uint64_t bits = count * 0x9E3779B97F4A7C15U;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
    return bits ^ bits >> 31;
}

/* Between them they have every width, level, group, scale and offset that a format has. */
typedef enum sample_scheme {
    SAMPLE_NESTED_2,
    SAMPLE_NESTED_3,
    SAMPLE_NESTED_4,
    SAMPLE_NESTED_6,
    SAMPLE_MINIMUMS_5,
    SAMPLE_EVEN_4,
    SAMPLE_EVEN_8,
    SAMPLE_ZEROS_4,
    SAMPLE_ZEROS_8,
    SAMPLE_UNEVEN,
    SAMPLE_POWERS,
    SAMPLE_DIVIDED,
    SAMPLE_FRACTIONS,
    SAMPLE_E4M3,
    SAMPLE_SCHEMES
} sample_scheme;

extern const code_scheme sample_schemes[SAMPLE_SCHEMES];

typedef struct random_codes {
    const code_scheme *scheme;
    bool shuffled;   /* whether the columns are stored in another order */
    float deviation; /* of the values, roughly */
    uint64_t seed;
} random_codes;

/* Completes a view of rank 2 or 3 whose shape is set. Fails only for lack of memory. */
lq_status random_codes_tensor(tensor *view, arena *memory, const random_codes *wanted,
                              lq_error *error);
