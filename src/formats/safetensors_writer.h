/* Writes a safetensors file as a stream. The header is filled in last, in room that is left for it.
 */
#pragma once

#include "base/output.h"
#include "formats/tensor.h"

/* A zeroed writer is closed. Close it even after a failure. */
typedef struct safetensors_writer {
    file_writer file;
    size_t start; /* of the data, on a page's boundary */
    buffer header;
} safetensors_writer;

/* The most that a tensor with a name of this size adds to the header. */
size_t safetensors_entry_bytes(size_t name_size);

lq_status safetensors_begin(safetensors_writer *writer, const char *path, size_t header_bytes,
                            lq_error *error);
/* Lists a tensor by its name, type and shape. The caller then appends its bytes to `file`. */
lq_status safetensors_announce(safetensors_writer *writer, tensor view, lq_error *error);
/* Both at once, for a row-major tensor. */
lq_status safetensors_add(safetensors_writer *writer, tensor view, lq_error *error);
lq_status safetensors_finish(safetensors_writer *writer, lq_error *error);
void safetensors_close(safetensors_writer *writer);
