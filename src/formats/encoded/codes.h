/* The one form that every quantized format is unpacked to. A weight is a code, and its value is
 *
 *     (level of the code - zero) · scale - minimum
 *
 * in f32, rounded once. A group of neighbouring inputs shares the last three. */
#pragma once

#include "formats/tensor.h"

enum { CODE_BLOCK = 256 };

typedef enum level_kind {
    LEVELS_EVEN,  /* the code less `bias` */
    LEVELS_TABLE, /* of at most 4 bits */
    LEVELS_E4M3,  /* the code is a float */
} level_kind;

typedef enum offset_kind {
    OFFSET_NONE,
    OFFSET_ZERO,    /* a whole number from 0 to 255 */
    OFFSET_MINIMUM, /* of the scales' type */
} offset_kind;

/* What a block's scales and minimums still have to be scaled by. */
typedef enum outer_kind {
    OUTER_NONE,
    OUTER_F16,     /* times a value that f16 holds */
    OUTER_FACTOR,  /* times any f32 */
    OUTER_DIVISOR, /* divided by any f32 */
} outer_kind;

/* It says how few bits hold each part without loss. It has no padding and no pointers, and fields
 * that its kinds don't use are zero, so that it can be compared and saved as bytes. */
typedef struct code_scheme {
    uint32_t bits; /* 2, 3, 4, 5, 6 or 8 */
    level_kind levels;
    int32_t bias;
    float table[16];
    uint32_t group;   /* divides CODE_BLOCK; a format with larger groups repeats their scales */
    dtype scale_type; /* f32, f16, bf16, i8, e4m3 or e8m0 */
    offset_kind offset;
    outer_kind outer;
} code_scheme;

/* CODE_BLOCK weights of one row, or fewer at its end. */
typedef struct code_block {
    uint8_t codes[CODE_BLOCK];
    float scales[CODE_BLOCK]; /* one for each group */
    float offsets[CODE_BLOCK];
    float outer_scale;
    float outer_minimum;
} code_block;

/* The sixteen values of e2m1, doubled so that they are whole. Its scales must then be halved. */
#define DOUBLED_E2M1 \
    { 0, 1, 2, 3, 4, 6, 8, 12, -0.0F, -1, -2, -3, -4, -6, -8, -12 }

bool schemes_equal(const code_scheme *a, const code_scheme *b);
float scheme_level(const code_scheme *scheme, uint8_t code);
/* The values of a block's weights from `first` up to `end`. */
void codes_decode(const code_scheme *scheme, const code_block *block, size_t first, size_t end,
                  float *out);
