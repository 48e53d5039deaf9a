/* How the linear layers that have the CPU's bits lie in memory and are shared among threads. */
#pragma once

#include "backends/cuda/kernels/exact_linear.h"

/* A packed matrix is [panel][step][EXACT_PANEL] pieces of 16 bytes. A piece holds the weights of
 * one column of the output at one step, which is four values of k in f32 and eight in 16 bits. */
enum { EXACT_PANEL = 8, PIECE_BYTES = 16, EXACT_PACK_THREADS = 256 };

HOST_AND_DEVICE int exact_step(float_format format) {
    return format == FORMAT_F32 ? 4 : 8;
}

typedef struct exact_pack_arguments {
    weight_view view;
    float_format format;
    void *packed;
    size_t pieces;
} exact_pack_arguments;

/* X(a thread's rows and columns, threads down and across, the depth of a stage for 16-bit weights
 * and for f32, stages, threads that only copy). A part with a factor gives it half of the columns.
 */
#define EXACT_TILINGS(X)             \
    X(1, 1, 2, 16, 512, 256, 4, 64)  \
    X(1, 1, 1, 32, 256, 128, 5, 64)  \
    X(1, 1, 1, 64, 128, 64, 4, 64)   \
    X(4, 1, 1, 64, 128, 64, 3, 64)   \
    X(1, 1, 8, 16, 256, 128, 5, 64)  \
    X(4, 2, 2, 32, 128, 64, 3, 64)   \
    X(2, 1, 8, 16, 256, 128, 4, 128) \
    X(2, 2, 8, 16, 128, 128, 4, 128) \
    X(4, 2, 8, 16, 128, 64, 4, 128)  \
    X(4, 4, 8, 16, 64, 64, 3, 64)    \
    X(8, 4, 4, 32, 64, 32, 4, 128)   \
    X(8, 8, 8, 16, 32, 32, 3, 0)     \
    X(16, 8, 8, 16, 32, 32, 3, 0)

/* Those of a grouped layer, lowest first. Each fits any card. */
#define EXACT_GROUPED_TILINGS(X)   \
    X(1, 1, 1, 64, 128, 64, 4, 64) \
    X(4, 2, 2, 32, 128, 64, 3, 64) \
    X(8, 4, 4, 32, 64, 32, 3, 128)

/* A block's shared memory holds rows of inputs with this much room between them, and later rows of
 * sums, so that neighbouring rows begin in different banks. */
enum { INPUT_PADDING = 4, SUMS_PADDING = 16 };

/* How many blocks lie side by side in a part. */
HOST_AND_DEVICE int exact_tiles_across(const exact_part *part, int tile_columns) {
    return ((part->factor.weights ? 2 : 1) * part->columns + tile_columns - 1) / tile_columns;
}
