/* Convolutions and linear attention, in f32 and with the CPU's bits. Each is one launch, which
 * updates the states in place. */
#pragma once

#include "backends/cuda/gpu.h"
#include "backends/cuda/kernels/scans.h"

void launch_convolution(gpu_stream *stream, const convolve_arguments *job);
/* A key has at most SCAN_LARGEST_KEY channels. */
void launch_linear_attention(gpu_stream *stream, const linear_attention_arguments *job);
