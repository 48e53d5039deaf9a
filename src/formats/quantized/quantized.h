/* Checkpoints whose config says that they are quantized. The config names the method, and each
 * layer's own tensors say whether and how it applies to that layer. */
#pragma once

#include "base/json.h"
#include "formats/tensor.h"

enum { QUANTIZED_MOST_BLOCK_SHAPES = 16, QUANTIZED_MOST_STATE = 4096 };

typedef enum quantization_method {
    METHOD_NONE,
    METHOD_FP8,
    METHOD_AWQ,
    METHOD_GPTQ,
    METHOD_COMPRESSED_TENSORS,
    METHOD_MXFP4,
    METHOD_MODELOPT,
    METHOD_BITSANDBYTES,
    METHOD_SAVED, /* see saved.h */
} quantization_method;

/* The weights that share a scale. */
typedef struct block_shape {
    size_t rows;
    size_t columns;
} block_shape;

typedef struct quantization {
    quantization_method method;
    unsigned widths; /* a bit for each number of bits that an integer code may have */
    /* Those that the config names. A scale may also be a whole row's or matrix's. */
    block_shape blocks[QUANTIZED_MOST_BLOCK_SHAPES];
    size_t block_count;
    bool any_even_blocks; /* as may any others that tile the matrix exactly */
    bool zeros_less_one;  /* as in GPTQ's first format */
    bool has_conv1d;      /* GPT-2's layers, which are quantized as their transposes */

    /* Of METHOD_SAVED. */
    lq_precision precision;
    const json *tied; /* in the config; may be NULL */
} quantization;

/* Reads a model's config, which may be NULL, or else ModelOpt's file in `folder`. Refuses by name
 * what loquo does not read. Errors name no config.json. */
lq_status quantization_read(const json *config, const char *folder, quantization *settings,
                            lq_error *error);

/* Replaces each quantized layer's tensors by one encoded tensor, which lives in the arena, and
 * drops the scales of activations. After a failure the list is as it was. */
lq_status quantization_apply(const quantization *settings, tensor_list *tensors, arena *memory,
                             lq_error *error);
