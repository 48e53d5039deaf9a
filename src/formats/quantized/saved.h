/* The folder that lq_quantize writes. Its quantization_config has this method, a version, the
 * precision, and under "tied" the tensors that are another one under a second name.
 *
 * Its one safetensors file has three kinds of tensor:
 * - what is read as values, such as gains and embeddings, under its own name;
 * - for a tensor that only matmuls read, a placeholder: its shape behind a leading 0;
 * - the packed matrices, whose names begin with SAVED_PREFIX: see backends/cpu/saved.h. */
#pragma once

#include "formats/quantized/quantized.h"

#define SAVED_METHOD "loquo"
#define SAVED_PREFIX "loquo.packed:"
enum { SAVED_VERSION = 1 };

lq_status saved_read_settings(const json *given, quantization *settings, lq_error *error);

/* Moves the packed matrices to `packed`, gives placeholders their shapes, and adds the tied
 * tensors. */
lq_status saved_apply(const quantization *settings, tensor_list *tensors, tensor_list *packed,
                      arena *memory, lq_error *error);

/* Whether some of the values are a placeholder's, which read as NaN. `stored` may be NULL. */
bool saved_lacks_values(const tensor_encoding *stored);
