/* A model's weights on the card, in the forms that its instructions read. They are asked for twice.
 * The first time only adds up their sizes, and gives NULL. After weights_upload, the same calls
 * give addresses on the card. Equal requests share their memory. */
#pragma once

#include "backends/common/smoothing.h"
#include "backends/cuda/gpu.h"
#include "backends/cuda/kernels/layouts.h"

enum { TILED_MOST_PARTS = 3 };

/* Linear layers that read one value, packed as one matrix for the tensor cores. They lie side by
 * side, each padded to MATMUL_COLUMNS, or if `gated` there are two, whose columns alternate. The
 * members of stacks are packed one after another, each like that, and so are their biases. */
typedef struct tiled_matrix {
    weight_id matrices[TILED_MOST_PARTS]; /* none after the last */
    weight_id biases[TILED_MOST_PARTS];
    bool gated;
    int bits;
    smoothing smoothed;
} tiled_matrix;

typedef struct device_weights {
    const graph *network;
    ARRAY(struct weight_request) requests;
    size_t bytes;
    size_t staging_bytes; /* needed beside those during the upload */
    bool out_of_memory;   /* on the host, in some request */
    char *memory;
} device_weights;

float_format format_of(const weight *view);
/* Of the packed matrix or of one member, with its padding. */
size_t tiled_columns(const graph *network, const tiled_matrix *packed);

/* As floats, with zeros up to a whole group. NULL for no weight. */
const float *weights_vector(device_weights *self, weight_id id);
/* The same for an array of the host's, which must last until the upload. NULL for NULL. */
const void *weights_array(device_weights *self, const void *items, size_t bytes);
/* As it lies in the checkpoint. */
weight_view weights_table(device_weights *self, weight_id id);
/* Packed for exact_linear, member after member. NULL for no weight. */
const void *weights_exact(device_weights *self, weight_id id, float_format format);
/* For coded_linear, or as a table. It must have a scheme. NULL for no weight. */
const void *weights_coded(device_weights *self, weight_id id);
const char *weights_tiled(device_weights *self, const tiled_matrix *packed);
/* NULL if no part has a bias. */
const float *weights_tiled_bias(device_weights *self, const tiled_matrix *packed);

/* Sends and packs one matrix at a time, and gives its pages of the checkpoint back. */
lq_status weights_upload(device_weights *self, const gpu *card, lq_error *error);
/* `card` may be NULL if nothing was uploaded. */
void weights_free(device_weights *self, const gpu *card);
