#include "graph/weight.h"

#include "base/file.h"
#include "base/size.h"
#include "kernels/half.h"

weight weight_of(const tensor *whole) {
    bool matrix = whole->rank == 2;
    return (weight){.name = whole->name,
                    .data = whole->data,
                    .mapped = true,
                    .type = whole->type,
                    .rows = matrix ? whole->shape[0] : 1,
                    .columns = whole->rank ? whole->shape[whole->rank - 1] : 1,
                    .row_stride = matrix ? whole->strides[0] : 0,
                    .column_stride = whole->rank ? whole->strides[whole->rank - 1] : 1,
                    .run = matrix ? whole->shape[0] : 1};
}

weight weight_transposed(weight view) {
    weight turned = view;
    turned.rows = turned.run = view.columns;
    turned.columns = view.rows;
    turned.row_stride = view.column_stride;
    turned.column_stride = view.row_stride;
    return turned;
}

weight weight_rows(weight view, size_t first, size_t count) {
    if (view.data) view.data = weight_row(&view, first);
    view.rows = view.run = count;
    return view;
}

weight weight_interleaved(weight view, size_t first, size_t run, size_t period) {
    weight part = weight_rows(view, first, run);
    part.rows = view.rows / period * run;
    part.run_stride = period * view.row_stride;
    return part;
}

bool weight_same(const weight *a, const weight *b) {
    return a->data == b->data && a->type == b->type && a->rows == b->rows &&
           a->columns == b->columns && a->row_stride == b->row_stride &&
           a->column_stride == b->column_stride && a->run == b->run &&
           a->run_stride == b->run_stride;
}

bool weight_equal(const weight *a, const weight *b) {
    if (weight_same(a, b)) return true;
    if (a->type != b->type || a->rows != b->rows || a->columns != b->columns ||
        a->column_stride != 1 || b->column_stride != 1)
        return false;
    enum { ROWS_AT_ONCE = 1024 };
    for (size_t first = 0; first < a->rows; first += ROWS_AT_ONCE) {
        size_t count = min_size(ROWS_AT_ONCE, a->rows - first);
        for (size_t row = first; row < first + count; row++)
            if (memcmp(weight_row(a, row), weight_row(b, row), a->columns * dtype_size(a->type)) !=
                0)
                return false;
        weight_release_rows(a, first, count);
        weight_release_rows(b, first, count);
    }
    return true;
}

void weight_read_row(const weight *view, size_t row, float *out) {
    const char *element = weight_row(view, row);
    size_t stride = view->column_stride * dtype_size(view->type);
    if (view->type == DTYPE_F32 && view->column_stride == 1) {
        memcpy(out, element, view->columns * sizeof *out);
    } else if (view->type == DTYPE_BF16 || view->type == DTYPE_F16) {
        for (size_t i = 0; i < view->columns; i++) {
            uint16_t half = 0;
            memcpy(&half, element + i * stride, sizeof half);
            out[i] = view->type == DTYPE_BF16 ? widen_bf16(half) : widen_f16(half);
        }
    } else {
        for (size_t i = 0; i < view->columns; i++)
            out[i] = (float)dtype_read(view->type, element + i * stride);
    }
}

void weight_read(const weight *view, float *out) {
    for (size_t row = 0; row < view->rows; row++)
        weight_read_row(view, row, out + row * view->columns);
}

void weight_release_rows(const weight *view, size_t first, size_t count) {
    if (!view->mapped || count == 0) return;
    const char *begin = weight_row(view, first);
    const char *end = weight_row(view, first + count - 1) +
                      ((view->columns - 1) * view->column_stride + 1) * dtype_size(view->type);
    file_release((span){begin, (size_t)(end - begin)});
}
