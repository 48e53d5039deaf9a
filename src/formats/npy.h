/* NumPy's .npy files, little-endian and in C order. */
#pragma once

#include "formats/tensor.h"

/* Finds a type by NumPy's name for it, such as "int32". */
bool npy_find_type(const char *name, dtype *type);
const char *npy_type_name(dtype type);
void npy_make_header(char header[LQ_NPY_HEADER_SIZE], dtype type, size_t rows, size_t width);

/* Views a file's contents as a tensor, which has no name. Errors name `path`. */
lq_status npy_parse(const char *path, span contents, tensor *view, lq_error *error);
