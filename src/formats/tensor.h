/* A view of one tensor in a mapped checkpoint. Its elements are little-endian, may be unaligned,
 * and are known to lie inside the file. */
#pragma once

#include "base/arena.h"
#include "base/array.h"
#include "base/buffer.h"
#include "base/map.h"

enum { TENSOR_MAX_RANK = 8, TENSOR_MAX_COUNT = 1 << 20, TENSOR_MAX_NAME = 1024 };

typedef enum dtype {
    DTYPE_F32,
    DTYPE_F16,
    DTYPE_BF16,
    DTYPE_F64,
    DTYPE_F8_E4M3,
    DTYPE_F8_E5M2,
    DTYPE_F8_E8M0, /* a power of two */
    DTYPE_I64,
    DTYPE_I32,
    DTYPE_I16,
    DTYPE_I8,
    DTYPE_U64,
    DTYPE_U32,
    DTYPE_U16,
    DTYPE_U8,
    DTYPE_BOOL
} dtype;

#define DTYPE_COUNT (DTYPE_BOOL + 1)

typedef struct tensor_encoding tensor_encoding;

typedef struct tensor {
    const char *name;
    const char *file; /* for messages */
    dtype type;
    size_t rank;
    size_t shape[TENSOR_MAX_RANK];
    size_t strides[TENSOR_MAX_RANK]; /* in elements */
    const char *data; /* the first element; tensors that share storage may share it */
    /* NULL if the elements are the values. Otherwise see encoded/encoding.h: the type is then u8,
     * the strides are 0, and `data` only tells the tensor from others. */
    const tensor_encoding *encoding;
} tensor;

const char *dtype_name(dtype type); /* "f32", "bf16", "i64" */
size_t dtype_size(dtype type);
bool dtype_is_float(dtype type);
/* Some elements of any type, `stride` elements apart, converted. */
void dtype_read_floats(dtype type, const char *first, size_t stride, size_t count, float *out);
/* One element of any type, converted. */
double dtype_read(dtype type, const void *element);

/* The element count, or SIZE_MAX if that overflows. */
size_t tensor_elements(const tensor *view);
/* Sets the strides of a row-major tensor and returns its bytes, or SIZE_MAX. */
size_t tensor_pack(tensor *view);
/* The element at `index` in row-major order, whatever the strides. */
double tensor_read(const tensor *view, size_t index);
/* Part of a row of a tensor of rank 2 or 3. Rows are counted through all its matrices. */
void tensor_read_row(const tensor *view, size_t row, size_t first, size_t count, float *out);
/* Of its elements or its encoding. */
const char *tensor_type_name(const tensor *view);
/* Appends "[2, 3]". */
void tensor_write_shape(buffer *out, const tensor *view);

/* Tensors with distinct names. A zeroed list is empty. */
typedef struct tensor_list {
    ARRAY(tensor) views;
    map by_name;
} tensor_list;

/* Copies the view, and its name into the arena. */
lq_status tensor_list_add(tensor_list *list, arena *memory, span name, const tensor *view,
                          lq_error *error);
void tensor_list_free(tensor_list *list);
