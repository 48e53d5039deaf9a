/* AWQ and GPTQ, whose tensors have a column for each output. */
#include "base/size.h"
#include "formats/quantized/layer.h"

typedef struct column_encoding {
    tensor_encoding base;
    const char *codes;
    tensor scales;
    const char *zeros;
    size_t zero_words; /* for each group */
    bool zeros_less_one;
    scale_grid grid;
} column_encoding;

/* A word's nibbles are outputs 0, 2, 4, 6, 1, 3, 5 and 7. */
static size_t awq_place(size_t row) {
    return row / 8 * 8 + row % 2 * 4 + row % 8 / 2;
}

/* GPTQModel takes the ones from a whole word, so a zero of 0 borrows from its neighbour. It does so
 * field by field only at three bits. */
static uint8_t zero_at(const column_encoding *self, size_t group, size_t place) {
    const char *words = self->zeros + group * self->zero_words * sizeof(uint32_t);
    unsigned bits = self->base.scheme.bits, mask = (1U << bits) - 1;
    if (!self->zeros_less_one || bits == 3)
        return (uint8_t)((field_at(words, 1, place, bits) + self->zeros_less_one) & mask);
    uint32_t word = word_at(words, place * bits / 32) + UINT32_MAX / mask;
    return (uint8_t)(word >> place * bits % 32 & mask);
}

static void unpack_groups(const column_encoding *self, size_t row, size_t place, size_t first,
                          size_t count, code_block *out) {
    const code_scheme *scheme = &self->base.scheme;
    for (size_t i = 0; i * scheme->group < count; i++) {
        size_t group = grid_column(&self->grid, scheme, first + i * scheme->group);
        out->scales[i] = part_read(&self->scales, group * self->base.rows + row);
        out->offsets[i] = zero_at(self, group, place);
    }
}

static void unpack_awq(const tensor_encoding *base, size_t row, size_t first, code_block *out) {
    const column_encoding *self = (const column_encoding *)base;
    size_t count = min_size(CODE_BLOCK, base->columns - first), place = awq_place(row);
    size_t stride = base->rows / 2, shift = place % 2 * 4;
    const uint8_t *bytes = (const uint8_t *)self->codes + first * stride + place / 2;
    for (size_t i = 0; i < count; i++) out->codes[i] = bytes[i * stride] >> shift & 15;
    unpack_groups(self, row, place, first, count, out);
}

static void unpack_gptq(const tensor_encoding *base, size_t row, size_t first, code_block *out) {
    const column_encoding *self = (const column_encoding *)base;
    size_t count = min_size(CODE_BLOCK, base->columns - first), rows = base->rows;
    const char *words = self->codes + row * sizeof(uint32_t);
    const uint32_t *order = base->column_order;
    unsigned bits = base->scheme.bits;
    if (bits == 4 && !order) {
        for (size_t i = 0; i < count; i += 8) {
            uint32_t word = word_at(words, (first + i) / 8 * rows);
            for (size_t j = 0; j < 8; j++) out->codes[i + j] = word >> 4 * j & 15;
        }
    } else {
        for (size_t i = 0; i < count; i++)
            out->codes[i] = field_at(words, rows, order ? order[first + i] : first + i, bits);
    }
    unpack_groups(self, row, row, first, count, out);
}

/* Sets all but the encoding's name, columns and `unpack`, and the grid's block. */
static lq_status start(layer *self, const tensor **scales, lq_error *error) {
    const tensor *zeros = NULL;
    TRY(layer_take(self, ".qweight", TYPE(I32), &self->codes, error));
    TRY(layer_take(self, ".scales", WIDE_FLOATS, scales, error));
    TRY(layer_take(self, ".qzeros", TYPE(I32), &zeros, error));
    if (self->codes->rank != 2) return fail_shape(self->codes, error);
    if ((*scales)->rank != 2) return fail_shape(*scales, error);
    size_t groups = (*scales)->shape[0], rows = (*scales)->shape[1];
    if (zeros->rank != 2 || zeros->shape[0] != groups) return fail_shape(zeros, error);
    code_scheme scheme = {.scale_type = (*scales)->type, .offset = OFFSET_ZERO};
    TRY(layer_width(self, zeros, rows, zeros->shape[1], &scheme.bits, error));
    column_encoding *stored = arena_new(self->memory, column_encoding, 1);
    if (!stored) return fail_memory(error);
    *stored = (column_encoding){
        .base = {.matrices = 1,
                 .rows = rows,
                 .scheme = scheme,
                 .sources = {part_bytes(self->codes), part_bytes(*scales), part_bytes(zeros)}},
        .codes = self->codes->data,
        .scales = **scales,
        .zeros = zeros->data,
        .zero_words = zeros->shape[1],
        .zeros_less_one = self->settings->zeros_less_one,
        .grid = {.rows = rows, .columns = groups}};
    self->stored = &stored->base;
    return LQ_OK;
}

static lq_status finish(layer *self, const tensor *scales, const tensor *indices, lq_error *error) {
    return layer_fit_grid(self, scales, indices, &((column_encoding *)self->stored)->grid, error);
}

lq_status read_awq_layer(layer *self, lq_error *error) {
    const tensor *scales = NULL;
    TRY(start(self, &scales, error));
    tensor_encoding *stored = self->stored;
    if (self->codes->shape[1] * 8 != stored->rows) return fail_shape(self->codes, error);
    stored->name = "awq";
    stored->columns = self->codes->shape[0];
    stored->unpack = unpack_awq;
    return finish(self, scales, NULL, error);
}

lq_status read_gptq_layer(layer *self, lq_error *error) {
    const tensor *scales = NULL, *indices = NULL;
    TRY(start(self, &scales, error));
    tensor_encoding *stored = self->stored;
    size_t row_bits = self->codes->shape[0] * 32;
    if (self->codes->shape[1] != stored->rows || row_bits % stored->scheme.bits)
        return fail_shape(self->codes, error);
    stored->name = "gptq";
    stored->columns = row_bits / stored->scheme.bits;
    stored->unpack = unpack_gptq;
    if (layer_find(self, ".g_idx")) {
        TRY(layer_take(self, ".g_idx", TYPE(I32), &indices, error));
        stored->sources[3] = part_bytes(indices);
    }
    return finish(self, scales, indices, error);
}
