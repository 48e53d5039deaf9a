#include "graph/weight.h"

#include "base/file.h"
#include "base/size.h"
#include "formats/encoded/code_panel.h"

weight weight_of(const tensor *whole) {
    size_t rank = whole->rank;
    size_t rows = rank >= 2 ? whole->shape[rank - 2] : 1;
    return (weight){.name = whole->name,
                    .data = whole->data,
                    .mapped = true,
                    .type = whole->type,
                    .encoding = whole->encoding,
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

/* An encoded weight has no strides to tell its slices apart. */
static bool same_place(const weight *a, const weight *b) {
    return memcmp(&a->origin, &b->origin, sizeof a->origin) == 0 &&
           a->transposed == b->transposed && a->run_period == b->run_period &&
           a->stack_period == b->stack_period;
}

bool weight_same(const weight *a, const weight *b) {
    return a->data == b->data && a->type == b->type && a->rows == b->rows &&
           a->columns == b->columns && a->row_stride == b->row_stride &&
           a->column_stride == b->column_stride && a->run == b->run &&
           a->run_stride == b->run_stride && a->stack == b->stack &&
           a->stack_stride == b->stack_stride && a->members == b->members &&
           a->encoding == b->encoding && (!a->encoding || same_place(a, b));
}

static bool has_comparable_rows(const weight *view) {
    return !view->encoding && !view->stack && view->column_stride == 1;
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

/* Where an element of an encoded matrix is stored. */
typedef struct stored_place {
    size_t row;
    size_t column;
} stored_place;

static stored_place place_in_store(const weight *view, size_t row, size_t column) {
    tensor_place at = weight_place(view, row, column);
    bool turned = view->encoding->transposed;
    return (stored_place){.row = at.matrix * view->encoding->rows + (turned ? at.column : at.row),
                          .column = turned ? at.row : at.column};
}

bool weight_lies_by_columns(const weight *view) {
    return view->encoding ? view->transposed != view->encoding->transposed
                          : view->column_stride != 1;
}

void weight_read_row(const weight *view, size_t row, float *out) {
    if (!view->encoding) {
        dtype_read_floats(view->type, weight_row(view, row), view->column_stride, view->columns,
                          out);
        return;
    }
    size_t run = weight_lies_by_columns(view) ? 1 : view->columns;
    for (size_t column = 0; column < view->columns; column += run) {
        stored_place at = place_in_store(view, row, column);
        encoding_read(view->encoding, at.row, at.column, run, out + column);
    }
}

dtype weight_value_type(const weight *view) {
    if (view->encoding) return encoding_value_type(view->encoding);
    return view->type == DTYPE_F16 || view->type == DTYPE_BF16 ? view->type : DTYPE_F32;
}

bool weight_is_quantized(const weight *view) {
    return view->encoding &&
           encoding_codes(view->encoding, &(size_t){place_in_store(view, 0, 0).row});
}

static const code_scheme *matrix_scheme(const weight *view) {
    if (!view->encoding || weight_lies_by_columns(view)) return NULL;
    size_t first = place_in_store(view, 0, 0).column;
    if (first % CODE_BLOCK ||
        (weight_column_order(view) && view->columns != view->encoding->columns))
        return NULL;
    const tensor_encoding *shared = NULL;
    for (size_t row = 0; row < (view->encoding->parts ? view->rows : 1); row++) {
        const tensor_encoding *found =
            encoding_codes(view->encoding, &(size_t){place_in_store(view, row, 0).row});
        if (!found ||
            (shared && found != shared && !schemes_equal(&found->scheme, &shared->scheme)))
            return NULL;
        shared = found;
    }
    return shared ? &shared->scheme : NULL;
}

const code_scheme *weight_scheme(const weight *view) {
    const code_scheme *shared = NULL;
    for (size_t i = 0; i < weight_matrices(view); i++) {
        weight one = weight_from_stack(*view, i);
        const code_scheme *found = matrix_scheme(&one);
        if (!found || found->group < CODE_LEAST_GROUP ||
            (shared && !schemes_equal(found, shared)) ||
            !weight_column_order(&one) != !weight_column_order(view))
            return NULL;
        shared = found;
    }
    return shared;
}

void weight_read_codes(const weight *view, size_t row, size_t first, code_block *out) {
    stored_place at = place_in_store(view, row, first);
    const tensor_encoding *codes = encoding_codes(view->encoding, &at.row);
    codes->unpack(codes, at.row, at.column, out);
}

void weight_pack_codes(const weight *view, const code_scheme *scheme, size_t panel, char *out) {
    size_t first = panel * CODE_PANEL;
    for (size_t k = 0; k < view->columns; k += CODE_BLOCK) {
        size_t depth = min_size(CODE_BLOCK, view->columns - k);
        size_t bytes = code_panel_bytes(scheme, depth);
        memset(out, 0, bytes);
        for (size_t row = first; row < min_size(view->rows, first + CODE_PANEL); row++) {
            code_block codes;
            weight_read_codes(view, row, k, &codes);
            code_block_pack(scheme, &codes, depth, row - first, out);
        }
        out += bytes;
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
        if (one.encoding) {
            size_t top = place_in_store(&one, first, 0).row;
            size_t bottom = place_in_store(&one, first + count - 1, one.columns - 1).row;
            encoding_release(one.encoding, top, bottom - top + 1);
            continue;
        }
        const char *begin = weight_row(&one, first);
        const char *end = weight_row(&one, first + count - 1) +
                          ((one.columns - 1) * one.column_stride + 1) * dtype_size(one.type);
        file_release((span){begin, (size_t)(end - begin)});
    }
}
