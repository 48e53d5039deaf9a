/* A quantized matrix on the card, and the sizes of the kernels that multiply it. Its panels are the
 * CPU's, as formats/encoded/code_panel.h lays them out. */
#pragma once

#include "backends/cuda/kernels/exact_linear.h"

enum {
    CODED_COLUMNS = 64, /* in a panel */
    CODED_BLOCK = 256,
    CODED_UNIT = 32,
    CODED_LANES = 16,
    CODED_MEMBERS_AT = 1280, /* the bytes from a coded_matrix to its first member */
};

typedef enum factor_type {
    FACTOR_NONE,
    FACTOR_F32,
    FACTOR_F16,
    FACTOR_BF16,
    FACTOR_I8,
    FACTOR_U8,
    FACTOR_E4M3,
    FACTOR_E8M0,
} factor_type;

typedef struct coded_layout {
    int depth;
    int bits, low_bits, group_shift;
    factor_type scales, zeros, minimums, outers;
    bool divides; /* by the outer factors */
    int outer_bytes, outers_bytes, scales_bytes, group_bytes, unit_bytes, block_bytes;
    size_t panel_bytes, member_bytes;
    size_t order_at; /* where in a member the input of each k is listed; 0 if it is k itself */
} coded_layout;

/* Each member of its stack follows, as a series of panels. */
typedef struct coded_matrix {
    coded_layout layout;
    float levels[256];
} coded_matrix;

/* A block of threads takes one panel and some rows, through a ring of stages in shared memory. */
enum {
    CODED_THREADS = 512,
    CODED_DEPTH = 128, /* of a stage */
    CODED_GROUPS = CODED_DEPTH / 16,
    CODED_LIST_BYTES = 2 * sizeof(float) * CODED_COLUMNS, /* at most, of a group or the outers */
    CODED_INPUT_STRIDE = CODED_DEPTH + 16,
};

/* X(rows, stages), lowest first. Each fits any card. */
#define CODED_TILINGS(X) X(8, 5) X(32, 3)

#define CODED_SHARED_BYTES(rows, stages)                                               \
    (sizeof(float) * (256 + 3 * CODED_GROUPS * CODED_COLUMNS) +                        \
     (stages) * ((1 + CODED_GROUPS) * CODED_LIST_BYTES + CODED_DEPTH * CODED_COLUMNS + \
                 sizeof(float) * (rows)*CODED_INPUT_STRIDE))
