/* A circuit as an ONNX file. All but its weights is put together in memory, and those are streamed
 * after it. */
#pragma once

#include "backends/onnx/weights.h"

/* What protobuf allows a file to be, less a margin. */
#define ONNX_MOST_BYTES ((size_t)INT32_MAX - (1 << 20))

/* A zeroed one is empty. */
typedef struct serialized {
    buffer head; /* the whole file, if no weight is embedded */
    ARRAY(stored_weight *) embedded;
    size_t size; /* of the file */
} serialized;

/* `store` must not grow while the result lives, and may be NULL for a circuit without weights. Its
 * external weights are in `weights_file`. Free the result even after a failure. */
lq_status serialize(const circuit *c, const char *name, const weight_store *store,
                    const char *weights_file, serialized *result, lq_error *error);
lq_status serialized_write(const serialized *model, weight_sink *out, lq_error *error);
void serialized_free(serialized *model);
