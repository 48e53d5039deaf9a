#include "graph/weight.h"

#include "base/file.h"
#include "base/size.h"
#include "kernels/half.h"

weight weight_of(const tensor *whole) {
    size_t rank = whole->rank;
    size_t rows = rank >= 2 ? whole->shape[rank - 2] : 1;
    return (weight){.name = whole->name,
                    .data = whole->data,
                    .mapped = true,
                    .type = whole->type,
                    .rows = rows,
                    .columns = rank ? whole->shape[rank - 1] : 1,
                    .row_stride = rank >= 2 ? whole->strides[rank - 2] : 0,
                    .column_stride = rank ? whole->strides[rank - 1] : 1,
                    .run = rows,
                    .stack = rank == 3 ? whole->shape[0] : 0,
                    .stack_stride = rank == 3 ? whole->strides[0] : 0};
}

tensor_place weight_place(const weight *view, size_t row, size_t column) {
    row = row / view->run * view->run_period + row % view->run;
    tensor_place place = view->origin;
    place.row += view->transposed ? column : row;
    place.column += view->transposed ? row : column;
    return place;
}

/* Makes another element the first. The view that a failed builder gives has none. */
static weight starting_at(weight view, size_t row, size_t column) {
    if (!view.data) return view;
    view.data = weight_row(&view, row) + column * view.column_stride * dtype_size(view.type);
    view.origin = weight_place(&view, row, column);
    return view;
}

weight weight_from_stack(weight view, size_t index) {
    if (view.members) return view.members[index];
    if (!view.stack) return view;
    if (view.data) view.data += index * view.stack_stride * dtype_size(view.type);
    if (view.stack_period)
        view.origin.row += index * view.stack_period;
    else
        view.origin.matrix = index;
    view.stack = view.stack_stride = view.stack_period = 0;
    return view;
}

weight weight_of_members(const weight *members, size_t count) {
    weight all = members[0];
    all.stack = count;
    all.members = members;
    return all;
}

weight weight_stacked(weight view, size_t count) {
    view.rows = view.run = view.stack_period = view.rows / count;
    view.stack = count;
    view.stack_stride = view.rows * view.row_stride;
    return view;
}

weight weight_columns(weight view, size_t first, size_t count) {
    view = starting_at(view, 0, first);
    view.columns = count;
    return view;
}

weight weight_transposed(weight view) {
    weight turned = view;
    turned.rows = turned.run = view.columns;
    turned.columns = view.rows;
    turned.row_stride = view.column_stride;
    turned.column_stride = view.row_stride;
    turned.transposed = !view.transposed;
    return turned;
}

weight weight_rows(weight view, size_t first, size_t count) {
    view = starting_at(view, first, 0);
    view.rows = view.run = count;
    return view;
}

weight weight_interleaved(weight view, size_t first, size_t run, size_t period) {
    weight part = weight_rows(view, first, run);
    part.rows = view.rows / period * run;
    part.run_stride = period * view.row_stride;
    part.run_period = period;
    return part;
}

bool weight_same(const weight *a, const weight *b) {
    return a->data == b->data && a->type == b->type && a->rows == b->rows &&
           a->columns == b->columns && a->row_stride == b->row_stride &&
           a->column_stride == b->column_stride && a->run == b->run &&
           a->run_stride == b->run_stride && a->stack == b->stack &&
           a->stack_stride == b->stack_stride && a->members == b->members &&
           a->encoding.scales == b->encoding.scales && a->encoding.zeros == b->encoding.zeros;
}

static bool has_comparable_rows(const weight *view) {
    return view->encoding.kind == ENCODING_PLAIN && !view->stack && view->column_stride == 1;
}

bool weight_equal(const weight *a, const weight *b) {
    if (weight_same(a, b)) return true;
    if (a->type != b->type || a->rows != b->rows || a->columns != b->columns ||
        !has_comparable_rows(a) || !has_comparable_rows(b))
        return false;
    size_t row_bytes = a->columns * dtype_size(a->type);
    enum { ROWS_AT_ONCE = 1024 };
    for (size_t first = 0; first < a->rows; first += ROWS_AT_ONCE) {
        size_t count = min_size(ROWS_AT_ONCE, a->rows - first);
        for (size_t row = first; row < first + count; row++)
            if (memcmp(weight_row(a, row), weight_row(b, row), row_bytes) != 0) return false;
        weight_release_rows(a, first, count);
        weight_release_rows(b, first, count);
    }
    return true;
}

static void read_elements(const weight *view, size_t row, float *out) {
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

/* A block's element in `blocks`, which is an encoding's scales or zeros. */
static float block_value(const weight_encoding *encoding, const tensor *blocks, tensor_place at) {
    weight table = weight_from_stack(weight_of(blocks), at.matrix);
    table = starting_at(table, at.row / encoding->group_rows, at.column / encoding->group_columns);
    return (float)dtype_read(table.type, table.data);
}

static void apply_scales(const weight *view, size_t row, float *out) {
    const weight_encoding *encoding = &view->encoding;
    size_t group = view->transposed ? encoding->group_rows : encoding->group_columns;
    for (size_t i = 0; i < view->columns;) {
        tensor_place at = weight_place(view, row, i);
        float scale = block_value(encoding, encoding->scales, at);
        float zero = encoding->zeros ? block_value(encoding, encoding->zeros, at) : 0;
        size_t left_in_block = group - (view->transposed ? at.row : at.column) % group;
        for (size_t end = min_size(i + left_in_block, view->columns); i < end; i++)
            out[i] = (out[i] - zero) * scale;
    }
}

void weight_read_row(const weight *view, size_t row, float *out) {
    switch (view->encoding.kind) {
    case ENCODING_PLAIN: read_elements(view, row, out); return;
    case ENCODING_SCALED:
        read_elements(view, row, out);
        apply_scales(view, row, out);
        return;
    }
}

void weight_read(const weight *view, float *out) {
    for (size_t row = 0; row < view->rows; row++)
        weight_read_row(view, row, out + row * view->columns);
}

void weight_release_rows(const weight *view, size_t first, size_t count) {
    if (!view->mapped || count == 0) return;
    for (size_t i = 0; i < weight_matrices(view); i++) {
        weight one = weight_from_stack(*view, i);
        const char *begin = weight_row(&one, first);
        const char *end = weight_row(&one, first + count - 1) +
                          ((one.columns - 1) * one.column_stride + 1) * dtype_size(one.type);
        file_release((span){begin, (size_t)(end - begin)});
    }
}
