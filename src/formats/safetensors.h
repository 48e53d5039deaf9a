/* The safetensors format: a JSON header, then the tensors end to end. */
#pragma once

#include "base/arena.h"
#include "formats/tensor.h"

enum { SAFETENSORS_MAX_HEADER = 100 * 1000 * 1000 };

/* Appends views into `contents`, with their names in the arena. Errors do not name the file. */
lq_status safetensors_parse(arena *memory, span contents, tensor_list *tensors, lq_error *error);
