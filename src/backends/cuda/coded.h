/* Linear layers over quantized weights. The card keeps their codes and scales as published. */
#pragma once

#include "backends/cuda/gpu.h"
#include "backends/cuda/kernels/coded.h"
#include "graph/weight.h"

/* What multiplies a matrix. */
typedef enum coded_use {
    CODED_NOT,
    CODED_EXACT,   /* floats, to the CPU's bits */
    CODED_ROUNDED, /* the tensor cores, with inputs in bf16 */
} coded_use;

/* Whether the tensor cores can take its levels without rounding them. */
bool scheme_suits_tensor_cores(const code_scheme *scheme);

/* These take a weight that has a scheme. */
size_t coded_bytes(const weight *view);
/* Gives the checkpoint's pages back as it goes. False if the host is out of memory. */
bool coded_upload(gpu_stream *stream, const weight *view, char *to);

/* The rows or products in a block. Every height gives the same bits. */
size_t coded_height(const product_list *list, size_t rows);
/* A job whose layers all come from coded_upload. It may be grouped. */
void coded_linear(gpu_stream *stream, const exact_linear_job *job, coded_use use);
