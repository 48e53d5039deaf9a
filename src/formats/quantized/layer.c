#include "formats/quantized/layer.h"

#include "base/size.h"

#include <stdio.h>

const tensor *layer_find(const layer *self, const char *ending) {
    char name[2 * TENSOR_MAX_NAME];
    snprintf(name, sizeof name, "%.*s%s", (int)self->stem.size, self->stem.data, ending);
    size_t index = map_get(&self->tensors->by_name, span_from(name));
    return index == NOT_FOUND ? NULL : &self->tensors->views.items[index];
}

static bool is_row_major(const tensor *part) {
    tensor packed = *part;
    tensor_pack(&packed);
    for (size_t axis = 0; axis < part->rank; axis++)
        if (part->shape[axis] > 1 && part->strides[axis] != packed.strides[axis]) return false;
    return true;
}

lq_status layer_take(layer *self, const char *ending, unsigned types, const tensor **part,
                     lq_error *error) {
    const tensor *found = layer_find(self, ending);
    if (!found)
        return fail(error, LQ_ERROR_FORMAT, "tensor %.*s%s is missing", SPAN_ARGS(self->stem),
                    ending);
    if (found->encoding || !(types >> found->type & 1))
        return fail(error, LQ_ERROR_UNSUPPORTED,
                    "tensor %s is of type %s, which loquo does not read in this format",
                    found->name, tensor_type_name(found));
    if (!tensor_elements(found))
        return fail(error, LQ_ERROR_FORMAT, "tensor %s is empty", found->name);
    if (!is_row_major(found))
        return fail(error, LQ_ERROR_UNSUPPORTED, "tensor %s is not contiguous", found->name);
    self->taken[found - self->tensors->views.items] = true;
    *part = found;
    return LQ_OK;
}

lq_status fail_shape(const tensor *part, lq_error *error) {
    buffer shape = {0};
    tensor_write_shape(&shape, part);
    error_set(error, LQ_ERROR_FORMAT,
              "tensor %s has shape %s, which does not fit its layer's other tensors and the "
              "quantization_config",
              part->name, buffer_string(&shape));
    buffer_free(&shape);
    return LQ_ERROR_FORMAT;
}

lq_status check_matrices(const tensor *part, size_t matrices, size_t rows, size_t columns,
                         lq_error *error) {
    size_t rank = part->rank;
    bool fits = (rank == 2 || rank == 3) && (rank == 3 ? part->shape[0] : 1) == matrices &&
                part->shape[rank - 2] == rows && part->shape[rank - 1] == columns;
    return fits ? LQ_OK : fail_shape(part, error);
}

span part_bytes(const tensor *part) {
    return (span){part->data, tensor_elements(part) * dtype_size(part->type)};
}

lq_status layer_width(const layer *self, const tensor *part, size_t count, size_t words,
                      uint32_t *bits, lq_error *error) {
    size_t found = 0;
    for (uint32_t width = 2; width <= 8; width++) {
        if (!(self->settings->widths >> width & 1) ||
            divide_up(checked_multiply(count, width), 32) != words)
            continue;
        *bits = width;
        found++;
    }
    return found == 1 ? LQ_OK : fail_shape(part, error);
}

size_t common_divisor(size_t a, size_t b) {
    return b ? common_divisor(b, a % b) : a;
}

static bool find_block(const layer *self, scale_grid *grid) {
    const quantization *settings = self->settings;
    size_t rows = self->stored->rows, columns = self->stored->columns, found = 0;
    for (size_t i = 0; i < settings->block_count; i++) {
        block_shape block = settings->blocks[i];
        if (divide_up(rows, block.rows) != grid->rows ||
            divide_up(columns, block.columns) != grid->columns)
            continue;
        // Along an axis with one block, its size makes no difference.
        block = (block_shape){min_size(block.rows, rows), min_size(block.columns, columns)};
        found += !found || memcmp(&block, &grid->block, sizeof block) != 0;
        grid->block = block;
    }
    if (found) return found == 1;
    grid->block = (block_shape){rows / grid->rows, columns / grid->columns};
    if (rows % grid->rows || columns % grid->columns) return false;
    return settings->any_even_blocks ||
           (grid->columns == 1 && (grid->rows == 1 || grid->rows == rows));
}

/* Whether the indices say anything that the block's width does not. compressed-tensors leaves them
 * at -1 if they are unused. */
static bool reorders(const tensor *indices, size_t width) {
    bool unused = true, plain = true;
    for (size_t i = 0; i < indices->shape[0] && (unused || plain); i++) {
        uint32_t index = word_at(indices->data, i);
        unused &= index == UINT32_MAX;
        plain &= index == i / width;
    }
    return !unused && !plain;
}

/* A stable counting sort. `ends` has a zero for each of the grid's columns. */
static lq_status sort_columns(layer *self, const tensor *indices, scale_grid *grid, uint32_t *copy,
                              uint32_t *ends, lq_error *error) {
    tensor_encoding *stored = self->stored;
    memcpy(copy, indices->data, stored->columns * sizeof *copy);
    for (size_t i = 0; i < stored->columns; i++) {
        if (copy[i] >= grid->columns)
            return fail(error, LQ_ERROR_FORMAT, "tensor %s names group %d, but there are %zu",
                        indices->name, (int32_t)copy[i], grid->columns);
        ends[copy[i]]++;
    }
    size_t group = CODE_BLOCK;
    for (size_t i = 0, start = 0; i < grid->columns; i++) {
        if (ends[i]) group = common_divisor(group, start);
        size_t count = ends[i];
        ends[i] = (uint32_t)start;
        start += count;
    }
    uint32_t *order = arena_new(self->memory, uint32_t, stored->columns);
    uint32_t *listed = arena_new(self->memory, uint32_t, divide_up(stored->columns, group));
    if (!order || !listed) return fail_memory(error);
    for (size_t i = 0; i < stored->columns; i++) {
        size_t place = ends[copy[i]]++;
        order[place] = (uint32_t)i;
        listed[place / group] = copy[i];
    }
    stored->scheme.group = (uint32_t)group;
    grid->listed = listed;
    return encoding_order_columns(stored, self->memory, order, error);
}

lq_status layer_fit_grid(layer *self, const tensor *scales, const tensor *indices, scale_grid *grid,
                         lq_error *error) {
    tensor_encoding *stored = self->stored;
    if (stored->columns > INT32_MAX || !find_block(self, grid)) return fail_shape(scales, error);
    stored->scheme.group =
        grid->columns == 1 ? CODE_BLOCK : (uint32_t)common_divisor(CODE_BLOCK, grid->block.columns);
    if (!indices) return LQ_OK;
    if (indices->rank != 1 || indices->shape[0] != stored->columns)
        return fail_shape(indices, error);
    if (!reorders(indices, grid->block.columns)) return LQ_OK;
    uint32_t *scratch = calloc(stored->columns + grid->columns, sizeof *scratch);
    if (!scratch) return fail_memory(error);
    lq_status status = sort_columns(self, indices, grid, scratch, scratch + stored->columns, error);
    free(scratch);
    return status;
}
