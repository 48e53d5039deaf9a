/* Matches an adapter's names to a checkpoint's. One module has several: an adapter may be trained
 * on a class that wraps the checkpoint's model, or on the model inside the checkpoint's class. */
#pragma once

#include "models/common/spec.h"

/* The key of the matrix that gives a language model's logits, whatever its class calls it. */
#define HEAD_KEY "lm_head.weight"

/* What all names of one tensor share. `suffix` follows the name. NULL if memory ran out. */
const char *tensor_key(arena *memory, const char *name, const char *suffix);

/* A model's tensors by their keys. Zeroed, it is empty. */
typedef struct tensor_index {
    const model_spec *spec;
    arena memory;
    map by_key; /* to their places in the checkpoint, or with random weights in the graph */
} tensor_index;

typedef struct base_tensor {
    const char *name;     /* NULL if the model has none with this key */
    const tensor *stored; /* NULL if the weights are random */
    tensor_use use;       /* once the graph is built */
} base_tensor;

/* Follow it with tensor_index_close in any case. */
lq_status tensor_index_open(tensor_index *index, const model_spec *spec, lq_error *error);
void tensor_index_close(tensor_index *index);
base_tensor tensor_index_find(const tensor_index *index, const char *key);

/* Whether a node multiplies by the matrix of HEAD_KEY, which may be the embeddings' too. */
bool is_word_head(const graph *network, value_id x);
/* The first such layer, or 0. */
value_id word_head(const graph *network);
