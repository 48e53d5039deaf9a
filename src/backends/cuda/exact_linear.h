/* Linear layers with the CPU's bits: each output is one chain of fused multiply-adds in ascending
 * k. A tiling only decides which thread runs which chain, so all tilings give the same bits.
 *
 * Like every launcher, these allocate nothing and never wait, so a graph may record them. */
#pragma once

#include "backends/cuda/gpu.h"
#include "backends/cuda/kernels/exact_linear.h"

/* A matrix has a row for each column of the output. `format` is the view's own, or FORMAT_F32,
 * which lets two layers of different formats share a part. */
size_t exact_packed_bytes(const weight_view *view, float_format format);
/* Wait for the stream before launching a kernel that reads `packed`. */
void exact_pack(gpu_stream *stream, const weight_view *view, float_format format, void *packed);

size_t exact_tiling_count(void);
const char *exact_tiling_name(size_t tiling);
/* Whether the card has the shared memory for it. If so, it can run any job. */
bool exact_tiling_fits(const gpu *card, const exact_linear_job *job, size_t tiling);
/* Whether it fits, and could be the fastest. Always true of the default. */
bool exact_tiling_suits(const gpu *card, const exact_linear_job *job, size_t tiling);
size_t exact_default_tiling(const gpu *card, const exact_linear_job *job);

/* One launch for each format among the parts. */
void exact_linear(gpu_stream *stream, const exact_linear_job *job, size_t tiling);

/* The products in a block of a grouped layer, whose tiling follows from these sizes. */
size_t exact_grouped_height(const product_list *list, size_t rows);
void exact_grouped(gpu_stream *stream, const exact_linear_job *job);
