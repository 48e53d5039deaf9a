/* Linear layers on tensor cores, for the lossy precisions. All tilings give the same bits. */
#pragma once

#include "backends/cuda/gpu.h"
#include "backends/cuda/kernels/matmul.h"
#include "base/activation.h"

/* Each matrix that is packed beside another starts at a multiple of this many columns. */
enum { MATMUL_COLUMNS = 4 * TILE_COLUMNS };

size_t matmul_packed_bytes(int bits, int tiles, int groups);
/* Wait for the stream before launching a kernel that reads the packed matrix. */
void matmul_pack(gpu_stream *stream, const pack_arguments *job);

/* Sets `slices` and `slice_groups` from the matrix's shape alone, since they change bits. */
void matmul_choose_slices(int bits, bool may_slice, matmul_arguments *job);

/* False for an activation that a matmul can't apply. */
bool matmul_curve(activation activate, activation_curve *curve);

/* A matmul and where it is to run. */
typedef struct matmul_site {
    const gpu *card;
    int bits;
    const matmul_arguments *job;
} matmul_site;

size_t matmul_tiling_count(void);
const char *matmul_tiling_name(size_t tiling);
/* Whether it is for these bits, and the card can run it. If so, it can run any job. */
bool matmul_tiling_fits(const matmul_site *site, size_t tiling);
/* Whether it fits, and could be the fastest. Always true of the default. */
bool matmul_tiling_suits(const matmul_site *site, size_t tiling);
size_t matmul_default_tiling(const matmul_site *site);

void launch_matmul(gpu_stream *stream, const matmul_arguments *job, size_t tiling);

/* The products in a block of a grouped matmul, of any bits. Its tiling follows from these sizes. */
size_t grouped_height(const product_list *list, size_t rows);
void launch_grouped(gpu_stream *stream, const matmul_arguments *job, int bits);
