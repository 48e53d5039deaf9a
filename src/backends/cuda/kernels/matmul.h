/* The arguments of the tensor-core matmuls and of their packer, and the list of tilings. */
#pragma once

#include "backends/cuda/kernels/operands.h"
#include "backends/cuda/kernels/products.h"

enum {
    TILE_COLUMNS = 16,
    PACK_THREADS = 64,
};

/* Packed weights are [tile][group]. A group is in the order in which a warp's lanes load it, and is
 * followed by a bf16 scale for each column unless it is bf16 itself. */
#define GROUP_BYTES(bits) (128 * (bits) + ((bits) < 16 ? 2 * TILE_COLUMNS : 0))

/* Writes the columns `first + i · step` of a packed matrix from a source's rows i, and zeros for
 * those from the source's end up to `count`. A gate goes beside its factor with a step of 2. */
typedef struct pack_arguments {
    weight_view source;
    /* Either may be NULL: see backends/common/smoothing.h. Groups that are balanced also go through
     * the Walsh-Hadamard transform, as their inputs do. */
    const float *center, *balance;
    char *packed;
    int bits, groups, first, step, count;
} pack_arguments;

/* SiLU and both GELUs are x · sigmoid(x · (a + b·x² + c·x⁴)), so they share one path. */
typedef struct activation_curve {
    float a, b, c;           /* `a` is 0 for the others */
    bool rectifies, squares; /* the second only with the first */
} activation_curve;

typedef struct matmul_arguments {
    const char *weights;
    const float *bias;        /* for each packed column, or NULL */
    const uint16_t *input;    /* an operand */
    const float *row_offsets; /* added to each of a row's sums, or NULL */
    int rows, tiles, groups, slices, slice_groups;
    activation_curve curve;
    bool gated; /* an output is an even column, activated, times the next one */
    /* The outputs go to one of these. Only floats with no activation may have slices. */
    uint16_t *operand;
    float_rows floats;
    size_t slice_stride;
    /* Only in a grouped matmul, which has one slice and no offsets. The members of its stack lie
     * one after another, as do their biases, and `tiles` are those of one. */
    product_list products;
} matmul_arguments;

/* X(bits, a warp's tiles and octets, warps across columns and down rows, groups in a stage, stages,
 * spare warps that do all the copying) */
#define MMA_TILINGS_16(X)      \
    X(16, 1, 1, 1, 1, 4, 4, 4) \
    X(16, 1, 1, 1, 1, 8, 3, 4) \
    X(16, 1, 1, 2, 1, 4, 4, 4) \
    X(16, 1, 1, 4, 1, 2, 5, 4) \
    X(16, 1, 1, 1, 2, 4, 4, 4) \
    X(16, 1, 1, 1, 4, 4, 4, 4) \
    X(16, 1, 2, 2, 2, 2, 6, 4) \
    X(16, 1, 4, 4, 1, 2, 4, 4) \
    X(16, 2, 4, 2, 2, 1, 6, 4) \
    X(16, 4, 4, 2, 2, 1, 4, 4) \
    X(16, 4, 4, 2, 2, 1, 3, 0) \
    X(16, 4, 8, 2, 2, 1, 3, 0)

#define MMA_TILINGS_8(X)      \
    X(8, 1, 1, 1, 1, 4, 6, 2) \
    X(8, 1, 1, 2, 1, 4, 4, 4) \
    X(8, 1, 1, 4, 1, 4, 3, 4) \
    X(8, 1, 2, 2, 2, 2, 6, 4) \
    X(8, 1, 4, 4, 1, 2, 4, 4) \
    X(8, 4, 8, 4, 2, 1, 3, 0)

#define MMA_TILINGS_4(X)      \
    X(4, 1, 1, 1, 1, 4, 4, 2) \
    X(4, 1, 1, 2, 1, 4, 4, 2) \
    X(4, 1, 1, 4, 1, 4, 4, 4) \
    X(4, 1, 2, 2, 2, 2, 6, 4) \
    X(4, 1, 4, 4, 1, 2, 4, 4) \
    X(4, 4, 8, 4, 2, 1, 3, 0)

/* Those of a grouped matmul, lowest first. */
#define GROUPED_TILINGS(X, bits) \
    X(bits, 1, 1, 2, 1, 4, 3, 4) \
    X(bits, 1, 4, 4, 1, 2, 3, 4) \
    X(bits, 2, 8, 4, 1, 1, 3, 0)

#define STAGE_BYTES(bits, tiles, octets, groups) \
    ((groups) * ((tiles)*GROUP_BYTES(bits) + (octets)*OCTET * TILE_DEPTH * 2))
