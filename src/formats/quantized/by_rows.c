/* The formats whose codes lie output by output, with a grid of scales beside them: FP8, MXFP4,
 * NVFP4 and all those of compressed-tensors. */
#include "base/size.h"
#include "formats/quantized/layer.h"

typedef struct row_encoding {
    tensor_encoding base;
    size_t row_bytes;
    uint8_t sign; /* the bit to flip in a signed byte */
    tensor scales;
    scale_grid grid;
    const char *zeros; /* a signed byte for each scale, unless they have words; or NULL */
    size_t zero_words; /* in each column of the grid */
    float outer;
} row_encoding;

static void unpack_codes(const row_encoding *self, size_t row, size_t first, size_t count,
                         uint8_t *restrict codes) {
    const char *start = self->base.sources[0].data + row * self->row_bytes;
    const uint8_t *bytes = (const uint8_t *)start;
    const uint32_t *order = self->base.column_order;
    unsigned bits = self->base.scheme.bits, sign = self->sign;
    if (bits == 8) {
        for (size_t i = 0; i < count; i++)
            codes[i] = (uint8_t)(bytes[order ? order[first + i] : first + i] ^ sign);
    } else if (bits == 4 && !order) {
        for (size_t i = 0; i < divide_up(count, 2); i++) {
            codes[2 * i] = bytes[first / 2 + i] & 15;
            codes[2 * i + 1] = bytes[first / 2 + i] >> 4;
        }
    } else {
        for (size_t i = 0; i < count; i++)
            codes[i] = field_at(start, 1, order ? order[first + i] : first + i, bits);
    }
}

static float zero_at(const row_encoding *self, size_t matrix, size_t row, size_t column) {
    const scale_grid *grid = &self->grid;
    unsigned bits = self->base.scheme.bits;
    if (!self->zero_words) {
        int8_t zero = (int8_t)self->zeros[(matrix * grid->rows + row) * grid->columns + column];
        return (uint8_t)(zero + (1 << (bits - 1)));
    }
    size_t word = matrix * self->zero_words * grid->columns + column;
    return field_at(self->zeros + word * sizeof(uint32_t), grid->columns, row, bits);
}

static void unpack(const tensor_encoding *base, size_t row, size_t first, code_block *out) {
    const row_encoding *self = (const row_encoding *)base;
    const scale_grid *grid = &self->grid;
    size_t count = min_size(CODE_BLOCK, base->columns - first), group = base->scheme.group;
    unpack_codes(self, row, first, count, out->codes);
    size_t matrix = row / base->rows, grid_row = row % base->rows / grid->block.rows;
    size_t above = (matrix * grid->rows + grid_row) * grid->columns;
    for (size_t i = 0; i * group < count; i++) {
        size_t column = grid_column(grid, &base->scheme, first + i * group);
        out->scales[i] = part_read(&self->scales, above + column);
        if (self->zeros) out->offsets[i] = zero_at(self, matrix, grid_row, column);
    }
    out->outer_scale = self->outer;
}

/* The codes have a row of bytes or words for each output, which is all that is known so far. */
static lq_status start(layer *self, const tensor *codes, row_encoding **made, lq_error *error) {
    if (codes->rank != 2 && codes->rank != 3) return fail_shape(codes, error);
    *made = arena_new(self->memory, row_encoding, 1);
    if (!*made) return fail_memory(error);
    self->stored = &(*made)->base;
    self->stacked = codes->rank == 3;
    *self->stored = (tensor_encoding){.matrices = self->stacked ? codes->shape[0] : 1,
                                      .rows = codes->shape[codes->rank - 2],
                                      .unpack = unpack,
                                      .sources = {part_bytes(codes)},
                                      .by_rows = true};
    (*made)->row_bytes = codes->shape[codes->rank - 1] * dtype_size(codes->type);
    return LQ_OK;
}

/* Scales have two axes for each matrix, or leave out those along which there is only one. */
static lq_status read_scales(layer *self, row_encoding *stored, const char *ending, unsigned types,
                             const tensor *indices, lq_error *error) {
    const tensor *scales = NULL;
    TRY(layer_take(self, ending, types, &scales, error));
    size_t rank = scales->rank, skip = self->stacked;
    if (rank < skip || rank > skip + 2 || (skip && scales->shape[0] != stored->base.matrices))
        return fail_shape(scales, error);
    stored->grid = (scale_grid){.rows = rank > skip ? scales->shape[skip] : 1,
                                .columns = rank > skip + 1 ? scales->shape[skip + 1] : 1};
    stored->scales = *scales;
    if (scales->type == DTYPE_U8) stored->scales.type = DTYPE_F8_E8M0;
    stored->base.scheme.scale_type = stored->scales.type;
    stored->base.sources[1] = part_bytes(scales);
    return layer_fit_grid(self, scales, indices, &stored->grid, error);
}

#define POWERS_OF_TWO (TYPE(U8) | TYPE(F8_E8M0))

/* Some writers save zeros for floats too, where they can only be 0. */
static lq_status skip_zeros(layer *self, lq_error *error) {
    const tensor *zeros = NULL;
    if (!layer_find(self, "_zero_point")) return LQ_OK;
    TRY(layer_take(self, "_zero_point", ~0U, &zeros, error));
    for (size_t i = 0, count = tensor_elements(zeros); i < count; i++)
        if (part_read(zeros, i) != 0)
            return fail(error, LQ_ERROR_UNSUPPORTED,
                        "tensor %s shifts codes that are floats, which loquo does not read",
                        zeros->name);
    return LQ_OK;
}

static lq_status read_integers(layer *self, row_encoding *stored, lq_error *error) {
    code_scheme *scheme = &stored->base.scheme;
    const tensor *indices = NULL, *zeros = NULL;
    if (layer_find(self, "_g_idx")) TRY(layer_take(self, "_g_idx", TYPE(I32), &indices, error));
    TRY(read_scales(self, stored, "_scale", WIDE_FLOATS, indices, error));
    if (!layer_find(self, "_zero_point")) {
        scheme->bias = 1 << (scheme->bits - 1);
        return LQ_OK;
    }
    TRY(layer_take(self, "_zero_point", TYPE(I8) | TYPE(I32), &zeros, error));
    scheme->offset = OFFSET_ZERO;
    stored->zeros = zeros->data;
    stored->base.sources[2] = part_bytes(zeros);
    if (zeros->type == DTYPE_I8)
        return tensor_elements(zeros) == tensor_elements(&stored->scales)
                   ? LQ_OK
                   : fail_shape(zeros, error);
    stored->zero_words = divide_up(stored->grid.rows * scheme->bits, 32);
    return check_matrices(zeros, stored->base.matrices, stored->zero_words, stored->grid.columns,
                          error);
}

static void start_e2m1(row_encoding *stored, const char *name, outer_kind kind, float outer) {
    stored->base.name = name;
    stored->base.columns = 2 * stored->row_bytes;
    stored->base.scheme =
        (code_scheme){.bits = 4, .levels = LEVELS_TABLE, .table = DOUBLED_E2M1, .outer = kind};
    stored->outer = kind == OUTER_DIVISOR ? outer * 2 : outer / 2;
}

static lq_status read_mxfp4(layer *self, row_encoding *stored, const char *scales,
                            lq_error *error) {
    start_e2m1(stored, "mxfp4", OUTER_F16, 1);
    return read_scales(self, stored, scales, POWERS_OF_TWO, NULL, error);
}

static lq_status read_nvfp4(layer *self, row_encoding *stored, const char *overall, outer_kind kind,
                            lq_error *error) {
    const tensor *outer = NULL;
    TRY(layer_take(self, overall, WIDE_FLOATS, &outer, error));
    if (tensor_elements(outer) != 1) return fail_shape(outer, error);
    start_e2m1(stored, "nvfp4", kind, part_read(outer, 0));
    return read_scales(self, stored, "_scale", TYPE(F8_E4M3), NULL, error);
}

lq_status read_scaled_layer(layer *self, lq_error *error) {
    quantization_method method = self->settings->method;
    unsigned types = TYPE(F8_E4M3) | (method == METHOD_COMPRESSED_TENSORS ? TYPE(I8) : 0) |
                     (method == METHOD_MODELOPT ? TYPE(U8) : 0);
    row_encoding *stored = NULL;
    TRY(layer_take(self, "", types, &self->codes, error));
    TRY(start(self, self->codes, &stored, error));
    if (self->codes->type == DTYPE_U8) {
        TRY(read_nvfp4(self, stored, "_scale_2", OUTER_FACTOR, error));
        stored->base.scheme.table[8] = 0; // ModelOpt has no negative zero
        return LQ_OK;
    }
    stored->base.columns = stored->row_bytes;
    stored->base.scheme.bits = 8;
    if (self->codes->type == DTYPE_I8) {
        stored->base.name = "int8";
        stored->sign = 0x80;
        return read_integers(self, stored, error);
    }
    stored->base.name = "fp8";
    stored->base.scheme.levels = LEVELS_E4M3;
    TRY(skip_zeros(self, error));
    // The scale multiplies under either name.
    const char *scales = layer_find(self, "_scale_inv") ? "_scale_inv" : "_scale";
    return read_scales(self, stored, scales, WIDE_FLOATS | POWERS_OF_TWO, NULL, error);
}

static lq_status read_packed_integers(layer *self, row_encoding *stored, lq_error *error) {
    const tensor *codes = self->codes, *shape = NULL;
    TRY(layer_take(self, "_shape", TYPE(I64) | TYPE(I32), &shape, error));
    if (tensor_elements(shape) != codes->rank) return fail_shape(shape, error);
    size_t last = codes->rank - 1;
    double columns = tensor_read(shape, last);
    bool fits = columns >= 1 && columns <= INT32_MAX;
    for (size_t axis = 0; axis < last; axis++)
        fits &= tensor_read(shape, axis) == (double)codes->shape[axis];
    if (!fits) return fail_shape(codes, error);
    stored->base.columns = (size_t)columns;
    uint32_t *bits = &stored->base.scheme.bits;
    TRY(layer_width(self, codes, stored->base.columns, codes->shape[last], bits, error));
    stored->base.name = arena_printf(self->memory, "int%u", *bits);
    return stored->base.name ? read_integers(self, stored, error) : fail_memory(error);
}

lq_status read_packed_layer(layer *self, lq_error *error) {
    row_encoding *stored = NULL;
    TRY(layer_take(self, "_packed", TYPE(I32) | TYPE(U8), &self->codes, error));
    TRY(start(self, self->codes, &stored, error));
    if (self->codes->type == DTYPE_I32) return read_packed_integers(self, stored, error);
    TRY(skip_zeros(self, error));
    const tensor *scales = layer_find(self, "_scale");
    if (scales && POWERS_OF_TWO >> scales->type & 1)
        return read_mxfp4(self, stored, "_scale", error);
    return read_nvfp4(self, stored, "_global_scale", OUTER_DIVISOR, error);
}

/* gpt-oss's experts, whose float form has a row for each input. */
lq_status read_mxfp4_layer(layer *self, lq_error *error) {
    TRY(layer_take(self, "_blocks", TYPE(U8), &self->codes, error));
    tensor rows = *self->codes;
    if (rows.rank != 4 || rows.shape[3] != 16) return fail_shape(self->codes, error);
    rows.rank = 3;
    rows.shape[2] *= 16;
    row_encoding *stored = NULL;
    TRY(start(self, &rows, &stored, error));
    stored->base.transposed = true;
    return read_mxfp4(self, stored, "_scales", error);
}
