#include "formats/encoded/encoding.h"

#include "base/file.h"
#include "base/size.h"

void tensor_encode(tensor *view, const tensor_encoding *stored, bool stacked) {
    *view = (tensor){.name = view->name,
                     .file = view->file,
                     .type = DTYPE_U8,
                     .rank = stacked ? 3 : 2,
                     .shape = {stored->matrices},
                     .data = stored->parts ? stored->parts->data : stored->sources[0].data,
                     .encoding = stored};
    view->shape[view->rank - 2] = stored->transposed ? stored->columns : stored->rows;
    view->shape[view->rank - 1] = stored->transposed ? stored->rows : stored->columns;
}

lq_status encoding_order_columns(tensor_encoding *stored, arena *memory, const uint32_t *order,
                                 lq_error *error) {
    uint32_t *places = arena_new(memory, uint32_t, stored->columns);
    if (!places) return fail_memory(error);
    memset(places, 0xFF, stored->columns * sizeof *places);
    for (size_t i = 0; i < stored->columns; i++) {
        if (order[i] >= stored->columns || places[order[i]] != UINT32_MAX)
            return fail(error, LQ_ERROR_FORMAT, "its columns' order does not name each once");
        places[order[i]] = (uint32_t)i;
    }
    stored->column_order = order;
    stored->column_places = places;
    return LQ_OK;
}

static size_t all_rows(const tensor *part) {
    return part->shape[part->rank - 2] * (part->rank == 3 ? part->shape[0] : 1);
}

lq_status tensor_gather(tensor *view, arena *memory, const gathering *wanted, lq_error *error) {
    tensor_encoding *stored = arena_new(memory, tensor_encoding, 1);
    tensor *parts = arena_new(memory, tensor, wanted->part_count);
    if (!stored || !parts) return fail_memory(error);
    size_t held = 0;
    for (size_t i = 0; i < wanted->part_count; i++) {
        parts[i] = wanted->parts[i];
        if (parts[i].rank < 2 || parts[i].rank > 3 ||
            parts[i].shape[parts[i].rank - 1] != parts->shape[parts->rank - 1])
            return fail(error, LQ_ERROR_FORMAT, "its parts are not matrices of one width");
        held = checked_add(held, all_rows(&parts[i]));
    }
    size_t matrices = max_size(wanted->stack, 1), rows = wanted->rows ? wanted->rows : held;
    bool fits = rows && rows <= held && held < UINT32_MAX && rows % matrices == 0;
    for (size_t i = 0; fits && wanted->row_order && i < rows; i++)
        fits = wanted->row_order[i] < held;
    if (!fits) return fail(error, LQ_ERROR_FORMAT, "its parts have the wrong number of rows");
    *stored = (tensor_encoding){.name = tensor_type_name(parts),
                                .matrices = matrices,
                                .rows = rows / matrices,
                                .columns = parts->shape[parts->rank - 1],
                                .parts = parts,
                                .part_count = wanted->part_count,
                                .row_order = wanted->row_order};
    if (wanted->column_order)
        TRY(encoding_order_columns(stored, memory, wanted->column_order, error));
    tensor_encode(view, stored, wanted->stack != 0);
    return LQ_OK;
}

static void swap_sizes(size_t *pair) {
    size_t first = pair[0];
    pair[0] = pair[1];
    pair[1] = first;
}

lq_status tensor_transpose(tensor *view, arena *memory, lq_error *error) {
    if (view->rank < 2) return fail(error, LQ_ERROR_FORMAT, "it is not a matrix");
    if (!view->encoding) {
        swap_sizes(view->shape + view->rank - 2);
        swap_sizes(view->strides + view->rank - 2);
        return LQ_OK;
    }
    // A format's encoding may be the start of something larger, so it can't be copied.
    if (!view->encoding->parts) {
        tensor part = *view;
        gathering alone = {&part, 1, .stack = view->rank == 3 ? view->shape[0] : 0};
        TRY(tensor_gather(view, memory, &alone, error));
    }
    tensor_encoding *turned = arena_new(memory, tensor_encoding, 1);
    if (!turned) return fail_memory(error);
    *turned = *view->encoding;
    turned->transposed = !turned->transposed;
    tensor_encode(view, turned, view->rank == 3);
    return LQ_OK;
}

lq_status tensor_update(tensor *view, arena *memory, low_rank update, lq_error *error) {
    tensor part = *view;
    TRY(tensor_gather(view, memory, &(gathering){.parts = &part, .part_count = 1}, error));
    ((tensor_encoding *)view->encoding)->update = update;
    return LQ_OK;
}

static void add_update(const tensor_encoding *stored, size_t row, size_t first, size_t count,
                       float *restrict out) {
    const low_rank *update = &stored->update;
    for (size_t k = 0; k < update->rank; k++) {
        const float *restrict right = update->right + k * stored->columns + first;
        float left = update->left[row * update->rank + k];
        for (size_t i = 0; i < count; i++) out[i] += left * right[i];
    }
}

/* The part that holds a gathered row, and in `*row` its index there. */
static const tensor *find_part(const tensor_encoding *stored, size_t *row) {
    const tensor *part = stored->parts;
    if (stored->row_order) *row = stored->row_order[*row];
    for (; *row >= all_rows(part); part++) *row -= all_rows(part);
    return part;
}

/* As encoding_read, but in the order of the stored columns. */
static void read_stored(const tensor_encoding *stored, size_t row, size_t first, size_t count,
                        float *out) {
    if (stored->parts) {
        const tensor *part = find_part(stored, &row);
        tensor_read_row(part, row, first, count, out);
        add_update(stored, row, first, count, out);
        return;
    }
    for (size_t end = first + count; first < end;) {
        code_block block;
        size_t start = first / CODE_BLOCK * CODE_BLOCK, stop = min_size(end, start + CODE_BLOCK);
        stored->unpack(stored, row, start, &block);
        codes_decode(&stored->scheme, &block, first - start, stop - start, out);
        out += stop - first;
        first = stop;
    }
}

void encoding_read(const tensor_encoding *stored, size_t row, size_t first, size_t count,
                   float *out) {
    if (!stored->column_order) {
        read_stored(stored, row, first, count, out);
        return;
    }
    if (count == 1) {
        read_stored(stored, row, stored->column_places[first], 1, out);
        return;
    }
    for (size_t start = 0; start < stored->columns; start += CODE_BLOCK) {
        float values[CODE_BLOCK];
        size_t size = min_size(CODE_BLOCK, stored->columns - start);
        read_stored(stored, row, start, size, values);
        for (size_t i = 0; i < size; i++) {
            size_t place = stored->column_order[start + i] - first;
            if (place < count) out[place] = values[i];
        }
    }
}

const tensor_encoding *encoding_codes(const tensor_encoding *stored, size_t *row) {
    if (!stored->parts) return stored;
    if (stored->update.rank) return NULL;
    const tensor_encoding *part = find_part(stored, row)->encoding;
    return part && part->unpack && !part->transposed && !part->column_order ? part : NULL;
}

dtype encoding_value_type(const tensor_encoding *stored) {
    if (!stored->parts || stored->update.rank) return DTYPE_F32;
    dtype type = stored->parts->type;
    for (size_t i = 0; i < stored->part_count; i++)
        if (stored->parts[i].type != type) return DTYPE_F32;
    return type == DTYPE_F16 || type == DTYPE_BF16 ? type : DTYPE_F32;
}

static void release_part(const tensor *part, size_t first, size_t count) {
    size_t columns = part->shape[part->rank - 1], row_bytes = columns * dtype_size(part->type);
    if (part->encoding && !part->encoding->transposed)
        encoding_release(part->encoding, first, count);
    else if (!part->encoding && part->strides[part->rank - 2] == columns)
        file_release((span){part->data + first * row_bytes, count * row_bytes});
}

void encoding_release(const tensor_encoding *stored, size_t first, size_t count) {
    size_t rows = stored->matrices * stored->rows;
    for (size_t i = 0; i < stored->part_count; i++) {
        size_t lowest = SIZE_MAX, highest = 0;
        for (size_t row = first; row < first + count; row++) {
            size_t place = row;
            if (find_part(stored, &place) != &stored->parts[i]) continue;
            lowest = min_size(lowest, place);
            highest = max_size(highest, place);
        }
        if (lowest <= highest) release_part(&stored->parts[i], lowest, highest - lowest + 1);
    }
    if (stored->by_rows) {
        size_t row_bytes = stored->sources[0].size / rows;
        file_release((span){stored->sources[0].data + first * row_bytes, count * row_bytes});
    }
    for (size_t i = stored->by_rows; i < ENCODING_MOST_SOURCES && first + count == rows; i++)
        if (stored->sources[i].size) file_release(stored->sources[i]);
}
