/* bitsandbytes' four bits. The matrix is flattened first, so a block may span rows. */
#include "base/size.h"
#include "formats/quantized/layer.h"

#include <math.h>

typedef struct flat_encoding {
    tensor_encoding base;
    tensor scales;
    size_t block;
    /* If the scales are codes themselves: */
    tensor nested_levels;
    tensor nested_scales;
    size_t nested_block; /* otherwise 0 */
    float nested_offset;
} flat_encoding;

static float scale_at(const flat_encoding *self, size_t index) {
    if (!self->nested_block) return part_read(&self->scales, index);
    float level = part_read(&self->nested_levels, (uint8_t)self->scales.data[index]);
    return level * part_read(&self->nested_scales, index / self->nested_block) +
           self->nested_offset;
}

static void unpack(const tensor_encoding *base, size_t row, size_t first, code_block *out) {
    const flat_encoding *self = (const flat_encoding *)base;
    const uint8_t *bytes = (const uint8_t *)base->sources[0].data;
    size_t count = min_size(CODE_BLOCK, base->columns - first), group = base->scheme.group;
    size_t start = row * base->columns + first;
    for (size_t i = 0; i < count; i++)
        out->codes[i] = bytes[(start + i) / 2] >> ((start + i) % 2 ? 0 : 4) & 15;
    for (size_t i = 0; i * group < count; i++)
        out->scales[i] = scale_at(self, (start + i * group) / self->block);
}

static lq_status take_flat(layer *self, const char *ending, unsigned types, size_t count,
                           tensor *part, lq_error *error) {
    const tensor *found = NULL;
    TRY(layer_take(self, ending, types, &found, error));
    *part = *found;
    return tensor_elements(found) == count ? LQ_OK : fail_shape(found, error);
}

static lq_status read_size(const json *value, const char *what, size_t *size, lq_error *error) {
    if (!json_is(value, JSON_INTEGER) || value->integer < 1)
        return fail(error, LQ_ERROR_FORMAT, "%s is not a positive integer", what);
    *size = (size_t)value->integer;
    return LQ_OK;
}

static lq_status read_state(layer *self, span text, arena *scratch, flat_encoding *stored,
                            lq_error *error) {
    if (text.size > QUANTIZED_MOST_STATE)
        return fail(error, LQ_ERROR_FORMAT, "past the limit of %d bytes", QUANTIZED_MOST_STATE);
    const json *state = NULL;
    TRY(json_parse(scratch, text, &state, error));
    const json *shape = json_get(state, "shape");
    if (!json_is(shape, JSON_ARRAY) || shape->count < 2 || shape->count > 3)
        return fail(error, LQ_ERROR_FORMAT, "shape is not that of a matrix");
    size_t sizes[3] = {1};
    for (size_t i = 0; i < shape->count; i++)
        TRY(read_size(&shape->items[i], "a size in shape", &sizes[3 - shape->count + i], error));
    self->stacked = shape->count == 3;
    stored->base.matrices = sizes[0];
    stored->base.rows = sizes[1];
    stored->base.columns = sizes[2];
    TRY(read_size(json_get(state, "blocksize"), "blocksize", &stored->block, error));
    if (!json_get(state, "nested_blocksize")) return LQ_OK;
    const json *offset = json_get(state, "nested_offset");
    if (!json_is_number(offset))
        return fail(error, LQ_ERROR_FORMAT, "nested_offset is not a number");
    stored->nested_offset = (float)json_number(offset);
    return read_size(json_get(state, "nested_blocksize"), "nested_blocksize", &stored->nested_block,
                     error);
}

static lq_status take_state(layer *self, flat_encoding *stored, lq_error *error) {
    const char *nf4 = ".quant_state.bitsandbytes__nf4", *fp4 = ".quant_state.bitsandbytes__fp4";
    bool is_nf4 = layer_find(self, nf4);
    stored->base.name = is_nf4 ? "nf4" : "fp4";
    const tensor *state = NULL;
    TRY(layer_take(self, is_nf4 ? nf4 : fp4, TYPE(U8), &state, error));
    arena scratch = {0};
    lq_status status = read_state(self, part_bytes(state), &scratch, stored, error);
    arena_free(&scratch);
    return in_context(error, status, "tensor %s", state->name);
}

static lq_status take_levels(layer *self, code_scheme *scheme, lq_error *error) {
    tensor levels;
    TRY(take_flat(self, ".quant_map", WIDE_FLOATS, COUNT_OF(scheme->table), &levels, error));
    for (size_t i = 0; i < COUNT_OF(scheme->table); i++) {
        scheme->table[i] = part_read(&levels, i);
        if (!isfinite(scheme->table[i]))
            return fail(error, LQ_ERROR_FORMAT, "tensor %s is not finite", levels.name);
    }
    return LQ_OK;
}

static lq_status take_scales(layer *self, flat_encoding *stored, size_t count, lq_error *error) {
    if (!stored->nested_block)
        return take_flat(self, ".absmax", WIDE_FLOATS, count, &stored->scales, error);
    TRY(take_flat(self, ".absmax", TYPE(U8), count, &stored->scales, error));
    TRY(take_flat(self, ".nested_quant_map", WIDE_FLOATS, 256, &stored->nested_levels, error));
    return take_flat(self, ".nested_absmax", WIDE_FLOATS, divide_up(count, stored->nested_block),
                     &stored->nested_scales, error);
}

lq_status read_bitsandbytes_layer(layer *self, lq_error *error) {
    flat_encoding *stored = arena_new(self->memory, flat_encoding, 1);
    if (!stored) return fail_memory(error);
    tensor_encoding *base = self->stored = &stored->base;
    TRY(take_state(self, stored, error));
    // For training on several GPUs, the bytes may be declared as any type.
    TRY(layer_take(self, "", ~0U, &self->codes, error));
    size_t weights = checked_multiply(checked_multiply(base->matrices, base->rows), base->columns);
    size_t bytes = divide_up(weights, 2);
    if (divide_up(bytes, dtype_size(self->codes->type)) != tensor_elements(self->codes))
        return fail_shape(self->codes, error);
    size_t group = common_divisor(CODE_BLOCK, common_divisor(stored->block, base->columns));
    base->scheme = (code_scheme){
        .bits = 4, .levels = LEVELS_TABLE, .group = (uint32_t)group, .scale_type = DTYPE_F32};
    TRY(take_levels(self, &base->scheme, error));
    TRY(take_scales(self, stored, divide_up(weights, stored->block), error));
    base->unpack = unpack;
    base->sources[0] = (span){self->codes->data, bytes};
    base->sources[1] = part_bytes(&stored->scales);
    base->by_rows = true;
    return LQ_OK;
}
