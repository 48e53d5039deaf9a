/* What the readers of the quantized formats share. Each makes one encoding of one layer's tensors,
 * and checks all their shapes first, so that unpacking can't leave the file. */
#pragma once

#include "formats/encoded/encoding.h"
#include "formats/quantized/quantized.h"

typedef struct layer {
    const quantization *settings;
    const tensor_list *tensors;
    bool *taken; /* for each of those, whether it is a part of a layer */
    arena *memory;
    span stem; /* with which its tensors' names begin */
    /* Set by the reader. */
    tensor_encoding *stored;
    const tensor *codes;
    bool stacked;
} layer;

typedef lq_status layer_reader(layer *self, lq_error *error);

layer_reader read_awq_layer, read_gptq_layer; /* by_columns.c */
/* by_rows.c */
layer_reader read_scaled_layer, read_packed_layer, read_mxfp4_layer;
layer_reader read_bitsandbytes_layer;

/* A set of types. */
#define TYPE(name) (1U << DTYPE_##name)
#define WIDE_FLOATS (TYPE(F32) | TYPE(F16) | TYPE(BF16))

/* The tensor whose name is the stem and this ending, or NULL. */
const tensor *layer_find(const layer *self, const char *ending);
/* Fails unless it is there, has one of the types, is not empty and lies in row-major order. */
lq_status layer_take(layer *self, const char *ending, unsigned types, const tensor **part,
                     lq_error *error);
/* Fails, saying that the part's shape does not go with the rest. */
lq_status fail_shape(const tensor *part, lq_error *error);
/* Fails unless the part is `matrices` matrices of this shape. */
lq_status check_matrices(const tensor *part, size_t matrices, size_t rows, size_t columns,
                         lq_error *error);
span part_bytes(const tensor *part);

static inline float part_read(const tensor *part, size_t index) {
    float value = 0;
    dtype_read_floats(part->type, part->data + index * dtype_size(part->type), 1, 1, &value);
    return value;
}

/* Which of a matrix's scales a weight has. */
typedef struct scale_grid {
    size_t rows;
    size_t columns;
    block_shape block;
    /* If the file says so for each input: the grid's column for each group of the scheme. */
    const uint32_t *listed;
} scale_grid;

/* Completes a grid whose rows and columns are set, and sets the encoding's group. `indices`, which
 * may be NULL, has the grid's column for each input: the stored columns are then sorted by it. */
lq_status layer_fit_grid(layer *self, const tensor *scales, const tensor *indices, scale_grid *grid,
                         lq_error *error);

static inline size_t grid_column(const scale_grid *grid, const code_scheme *scheme, size_t column) {
    return grid->listed ? grid->listed[column / scheme->group] : column / grid->block.columns;
}

size_t common_divisor(size_t a, size_t b);

static inline uint32_t word_at(const char *words, size_t index) {
    uint32_t word = 0;
    memcpy(&word, words + index * sizeof word, sizeof word);
    return word;
}

/* One of the fields that fill a series of words, `stride` words apart, from their low bits. */
static inline uint8_t field_at(const char *words, size_t stride, size_t index, unsigned bits) {
    size_t word = index * bits / 32, shift = index * bits % 32;
    uint32_t field = word_at(words, word * stride) >> shift;
    if (shift + bits > 32) field |= word_at(words, (word + 1) * stride) << (32 - shift);
    return (uint8_t)(field & ((1U << bits) - 1));
}

/* The number of bits, among those of the config, at which `count` fields fill `words` words. */
lq_status layer_width(const layer *self, const tensor *part, size_t count, size_t words,
                      uint32_t *bits, lq_error *error);
