/* The types of tensor in a GGUF file. */
#pragma once

#include "formats/tensor.h"

/* Completes a view whose rank and shape, outermost first, are set. Its data is at the start of
 * `rest`, and `*bytes` receives how much of that it takes. Fails by name or number for a type that
 * loquo does not read, and for a shape that the type or `rest` can't hold. */
lq_status ggml_tensor(tensor *view, arena *memory, uint32_t type, span rest, size_t *bytes,
                      lq_error *error);
