#include "formats/tensor.h"

#include "base/half.h"
#include "base/size.h"
#include "base/utf8.h"
#include "formats/encoded/encoding.h"

static const struct {
    const char *name;
    size_t size;
    bool is_float;
} dtypes[] = {
    [DTYPE_F32] = {.name = "f32", .size = 4, .is_float = true},
    [DTYPE_F16] = {.name = "f16", .size = 2, .is_float = true},
    [DTYPE_BF16] = {.name = "bf16", .size = 2, .is_float = true},
    [DTYPE_F64] = {.name = "f64", .size = 8, .is_float = true},
    [DTYPE_F8_E4M3] = {.name = "f8_e4m3", .size = 1, .is_float = true},
    [DTYPE_F8_E5M2] = {.name = "f8_e5m2", .size = 1, .is_float = true},
    [DTYPE_F8_E8M0] = {.name = "f8_e8m0", .size = 1, .is_float = true},
    [DTYPE_I64] = {.name = "i64", .size = 8},
    [DTYPE_I32] = {.name = "i32", .size = 4},
    [DTYPE_I16] = {.name = "i16", .size = 2},
    [DTYPE_I8] = {.name = "i8", .size = 1},
    [DTYPE_U64] = {.name = "u64", .size = 8},
    [DTYPE_U32] = {.name = "u32", .size = 4},
    [DTYPE_U16] = {.name = "u16", .size = 2},
    [DTYPE_U8] = {.name = "u8", .size = 1},
    [DTYPE_BOOL] = {.name = "bool", .size = 1},
};
_Static_assert(COUNT_OF(dtypes) == DTYPE_COUNT, "every type has a row");

const char *dtype_name(dtype type) {
    return dtypes[type].name;
}

size_t dtype_size(dtype type) {
    return dtypes[type].size;
}

bool dtype_is_float(dtype type) {
    return dtypes[type].is_float;
}

/* A finite number in IEEE 754's layout, of any narrow width. */
static double read_narrow(unsigned bits, int exponent_bits, int fraction_bits) {
    unsigned fraction = bits & ((1U << fraction_bits) - 1);
    int exponent = (int)(bits >> fraction_bits) & ((1 << exponent_bits) - 1);
    int bias = (1 << (exponent_bits - 1)) - 1;
    double size = exponent ? ldexp(fraction | 1U << fraction_bits, exponent - bias - fraction_bits)
                           : ldexp(fraction, 1 - bias - fraction_bits);
    return bits >> (exponent_bits + fraction_bits) ? -size : size;
}

static double read_half(unsigned bits) {
    if ((bits & 0x7C00) != 0x7C00) return read_narrow(bits, 5, 10);
    return bits & 0x3FF ? NAN : bits >> 15 ? -INFINITY : INFINITY;
}

double dtype_read(dtype type, const void *element) {
    union {
        uint64_t bits;
        float f32;
        double f64;
    } value = {0};
    memcpy(&value, element, dtype_size(type));
    switch (type) {
    case DTYPE_BF16: value.bits <<= 16; return value.f32;
    case DTYPE_F32: return value.f32;
    case DTYPE_F64: return value.f64;
    case DTYPE_F16: return read_half(value.bits);
    case DTYPE_F8_E5M2: return read_half(value.bits << 8);
    case DTYPE_F8_E4M3: return (value.bits & 0x7F) == 0x7F ? NAN : read_narrow(value.bits, 4, 3);
    case DTYPE_F8_E8M0: return value.bits == 0xFF ? NAN : ldexp(1, (int)value.bits - 127);
    case DTYPE_I64: return (double)(int64_t)value.bits;
    case DTYPE_I32: return (int32_t)value.bits;
    case DTYPE_I16: return (int16_t)value.bits;
    case DTYPE_I8: return (int8_t)value.bits;
    case DTYPE_U64:
    case DTYPE_U32:
    case DTYPE_U16:
    case DTYPE_U8:
    case DTYPE_BOOL: break;
    }
    return (double)value.bits;
}

/* The commonest case, in runs of a fixed length, which compilers vectorize. Gives how many. */
static size_t read_bf16_runs(const char *restrict first, size_t count, float *restrict out) {
    enum { RUN = 16 };
    size_t done = 0;
    for (; done + RUN <= count; done += RUN) {
        uint16_t halves[RUN];
        memcpy(halves, first + done * sizeof *halves, sizeof halves);
        for (size_t i = 0; i < RUN; i++) out[done + i] = widen_bf16(halves[i]);
    }
    return done;
}

void dtype_read_floats(dtype type, const char *first, size_t stride, size_t count, float *out) {
    size_t step = stride * dtype_size(type);
    if (type == DTYPE_F32 && stride == 1) {
        memcpy(out, first, count * sizeof *out);
    } else if (type == DTYPE_BF16 || type == DTYPE_F16) {
        size_t i = type == DTYPE_BF16 && stride == 1 ? read_bf16_runs(first, count, out) : 0;
        for (; i < count; i++) {
            uint16_t half = 0;
            memcpy(&half, first + i * step, sizeof half);
            out[i] = type == DTYPE_BF16 ? widen_bf16(half) : widen_f16(half);
        }
    } else {
        for (size_t i = 0; i < count; i++) out[i] = (float)dtype_read(type, first + i * step);
    }
}

size_t tensor_elements(const tensor *view) {
    size_t count = 1;
    for (size_t axis = 0; axis < view->rank; axis++)
        count = checked_multiply(count, view->shape[axis]);
    return count;
}

size_t tensor_pack(tensor *view) {
    size_t stride = 1;
    for (size_t axis = view->rank; axis-- > 0;) {
        view->strides[axis] = stride;
        stride = checked_multiply(stride, view->shape[axis]);
    }
    return checked_multiply(stride, dtype_size(view->type));
}

static const char *element_at(const tensor *view, size_t index) {
    size_t offset = 0;
    for (size_t axis = view->rank; axis-- > 0; index /= view->shape[axis])
        offset += index % view->shape[axis] * view->strides[axis];
    return view->data + offset * dtype_size(view->type);
}

double tensor_read(const tensor *view, size_t index) {
    if (!view->encoding) return dtype_read(view->type, element_at(view, index));
    size_t columns = view->shape[view->rank - 1];
    float value = 0;
    tensor_read_row(view, index / columns, index % columns, 1, &value);
    return value;
}

void tensor_read_row(const tensor *view, size_t row, size_t first, size_t count, float *out) {
    const tensor_encoding *stored = view->encoding;
    if (!stored) {
        dtype_read_floats(view->type, element_at(view, row * view->shape[view->rank - 1] + first),
                          view->strides[view->rank - 1], count, out);
    } else if (!stored->transposed) {
        encoding_read(stored, row, first, count, out);
    } else {
        size_t above = row / stored->columns * stored->rows;
        for (size_t i = 0; i < count; i++)
            encoding_read(stored, above + first + i, row % stored->columns, 1, out + i);
    }
}

const char *tensor_type_name(const tensor *view) {
    return view->encoding ? view->encoding->name : dtype_name(view->type);
}

void tensor_write_shape(buffer *out, const tensor *view) {
    buffer_append_byte(out, '[');
    for (size_t axis = 0; axis < view->rank; axis++)
        buffer_printf(out, "%s%zu", axis ? ", " : "", view->shape[axis]);
    buffer_append_byte(out, ']');
}

lq_status tensor_list_add(tensor_list *list, arena *memory, span name, const tensor *view,
                          lq_error *error) {
    size_t index = list->views.count;
    if (index == TENSOR_MAX_COUNT)
        return fail(error, LQ_ERROR_FORMAT, "past the limit of %d tensors", TENSOR_MAX_COUNT);
    if (name.size > TENSOR_MAX_NAME)
        return fail(error, LQ_ERROR_FORMAT, "a tensor's name is past the limit of %d bytes",
                    TENSOR_MAX_NAME);
    if (memchr(name.data, '\0', name.size) || utf8_valid_prefix(name) < name.size)
        return fail(error, LQ_ERROR_FORMAT, "the name of tensor %.*s is not text", SPAN_ARGS(name));
    if (map_get(&list->by_name, name) != NOT_FOUND)
        return fail(error, LQ_ERROR_FORMAT, "tensor %.*s is there twice", SPAN_ARGS(name));
    tensor named = *view;
    named.name = name.data = arena_string(memory, name);
    bool added = named.name && array_push(&list->views, named);
    return added && map_put(&list->by_name, name, index) ? LQ_OK : fail_memory(error);
}

void tensor_list_free(tensor_list *list) {
    array_free(&list->views);
    map_free(&list->by_name);
}
