/* What the calls that PyTorch pickles in place of tensors and storages describe. */
#pragma once

#include "formats/tensor.h"
#include "formats/torch/pickle.h"

typedef struct torch_storage {
    span key; /* names its bytes in the file; empty if the reference is to no storage */
    dtype type;
    size_t element_size; /* known even for a type that loquo does not read */
    size_t offset;       /* in bytes; old files have views of storages */
    span unsupported;    /* the name of such a type, otherwise empty */
} torch_storage;

typedef struct torch_tensor {
    tensor view; /* with no name, file or data */
    span key;    /* of its storage */
    size_t begin;
    size_t end; /* the bytes of the storage that it reaches */
} torch_tensor;

/* Whether the value would be a tensor of some kind. */
bool torch_is_tensor(const pickle *value);
lq_status torch_read_storage(const pickle *reference, torch_storage *storage, lq_error *error);
lq_status torch_read_tensor(const pickle *value, torch_tensor *found, lq_error *error);
