/* Reads the blocks of a coded panel, which formats/encoded/code_panel.h lays out. */
#pragma once

#include "kernels/generic/quantize.h"
#include "kernels/generic/tiling.h"

#include <stdalign.h>

enum { MOST_GROUPS = CODE_BLOCK / CODE_LEAST_GROUP, CODE_QUADS = CODE_UNIT / 4 };

/* What the loops over codes are specialised for. */
typedef struct code_form {
    size_t bits;
    level_kind levels;
} code_form;

static const code_form code_forms[] = {
    {2, LEVELS_EVEN}, {3, LEVELS_EVEN}, {4, LEVELS_EVEN},  {5, LEVELS_EVEN},
    {6, LEVELS_EVEN}, {8, LEVELS_EVEN}, {4, LEVELS_TABLE}, {8, LEVELS_E4M3},
};

typedef struct group_factors {
    float scales[PANEL];
    float zeros[PANEL];
    float minimums[PANEL];
} group_factors;

/* Goes through a panel's blocks. */
typedef struct code_reader {
    const code_scheme *scheme;
    code_layout sizes;
    int group_shift;
    size_t block_bytes; /* of a whole one */
    const char *end;    /* of the panel */
    ptrdiff_t leap;     /* from there to the panel that comes next */
    /* The current block. */
    size_t k;
    size_t depth;
    const char *header;
    const char *codes;
    const char *following;
} code_reader;

INLINE code_reader open_codes(const product *work) {
    const char *end = (const char *)work->panel + code_panel_bytes(work->scheme, work->depth);
    return (code_reader){.scheme = work->scheme,
                         .sizes = code_layout_of(work->scheme),
                         .group_shift = __builtin_ctz(work->scheme->group),
                         .block_bytes = code_panel_bytes(work->scheme, CODE_BLOCK),
                         .end = end,
                         .leap = work->next ? (const char *)work->next - end : 0,
                         .following = work->panel};
}

INLINE size_t block_groups(const code_reader *from) {
    return ((round_up(from->depth, CODE_UNIT) - 1) >> from->group_shift) + 1;
}

/* False after the last. */
INLINE bool next_block(code_reader *from, size_t whole_depth) {
    from->k += from->depth;
    if (from->k == whole_depth) return false;
    from->depth = min_size(CODE_BLOCK, whole_depth - from->k);
    from->header = from->following;
    from->codes = from->header + from->sizes.outers + block_groups(from) * from->sizes.group;
    from->following = from->codes + divide_up(from->depth, CODE_UNIT) * from->sizes.unit;
    return true;
}

/* What will be read some bytes after `place`. */
INLINE const char *read_later(const code_reader *from, const char *place, size_t bytes) {
    return place + bytes + (place + bytes < from->end ? 0 : from->leap);
}

INLINE void prefetch_lines(const char *first, size_t count) {
    for (size_t line = 0; line < count; line++) __builtin_prefetch(first + line * CACHE_LINE, 0, 2);
}

INLINE bool has_form(const code_reader *from, code_form form) {
    return from->sizes.bits == form.bits && from->scheme->levels == form.levels;
}

/* `width` bits of each of a quad's codes, moved up to bit `place`. */
INLINE words load_plane(const char *lines, size_t width, size_t quad, size_t place) {
    words line = words_load(lines + quad * width / 8 * CODE_LINE);
    if (width == 8) return line;
    size_t found = quad * width % 8;
    line = found >= place ? words_shift_right(line, (int)(found - place))
                          : words_shift_left(line, (int)(place - found));
    return masked(line, (uint8_t)(((1 << width) - 1) << place));
}

/* A quad's codes, a byte each, for one vector of columns. */
INLINE words load_codes(size_t bits, const char *unit, size_t vector, size_t quad) {
    const char *lines = unit + vector * bits * CODE_LINE;
    size_t low = code_low_bits(bits);
    words codes = load_plane(lines, low, quad, 0);
    if (bits == low) return codes;
    return words_or(codes, load_plane(lines + low * CODE_LINE, bits - low, quad, low));
}

/* One byte of each word, plus ROUNDER. */
INLINE vec lifted_byte(words bytes, int index) {
    words byte = words_and(words_shift_right(bytes, 8 * index), words_splat(0xFF));
    return vec_from_bits(words_or(byte, vec_bits(vec_splat(ROUNDER))));
}

/* One byte of each word as e4m3, except that NaN gives 480. A subnormal one is first read as if it
 * had a leading 1, and is the only kind that taking that away makes smaller. */
INLINE vec e4m3_byte(words bytes, int index) {
    words top = words_shift_left(bytes, 24 - 8 * index);
    words bits = words_and(words_shift_right(top, 4), words_splat(0x07F00000));
    vec size = vec_from_bits(words_add(bits, words_splat(120U << 23)));
    size = vec_min(size, vec_fma(size, vec_splat(2), vec_splat(-0x1p-6F)));
    return vec_from_bits(words_or(vec_bits(size), words_and(top, words_splat(0x80000000))));
}

INLINE vec load_factor(dtype type, const char *list, size_t v) {
    if (type == DTYPE_F32) return vec_load((const float *)list + v * LANES);
    const char *halves = list + v * LANES * sizeof(uint16_t);
    if (type == DTYPE_F16) return vec_load_f16(halves);
    if (type == DTYPE_BF16) return vec_from_bits(words_shift_left(words_load_halves(halves), 16));
    words bytes = words_load(list);
    if (type == DTYPE_F8_E4M3) {
        vec value = e4m3_byte(bytes, (int)v);
        return vec_if_less(vec_abs(value), vec_splat(480), value, vec_splat(NAN));
    }
    if (type == DTYPE_F8_E8M0) {
        words exponent = words_and(words_shift_right(bytes, 8 * (int)v), words_splat(0xFF));
        vec power = vec_max(vec_from_bits(words_shift_left(exponent, 23)), vec_splat(0x1p-127F));
        return vec_fma(power, vec_splat(0), power); // 255 is NaN, not infinity
    }
    return vec_subtract(lifted_byte(bytes, (int)v), vec_splat(ROUNDER + (type == DTYPE_I8) * 128));
}

/* What the loop over a block's factors is specialised for. */
typedef struct factor_form {
    dtype scale_type;
    outer_kind outer;
    offset_kind offset;
} factor_form;

/* A scale or a minimum, with its outer factor. */
INLINE vec load_nested(factor_form form, const char *list, size_t v, const float *outers) {
    vec factor = load_factor(form.scale_type, list, v);
    if (!form.outer) return factor;
    vec outer = vec_load(outers + v * LANES);
    return form.outer == OUTER_DIVISOR ? vec_divide(factor, outer) : vec_multiply(factor, outer);
}

KERNEL void read_outers(dtype type, const char *list, float *outers) {
    UNROLL for (size_t v = 0; v < PANEL_VECTORS; v++) {
        vec_store(outers + v * LANES, type == DTYPE_F16 ? load_factor(DTYPE_F16, list, v)
                                                        : load_factor(DTYPE_F32, list, v));
    }
}

INLINE void read_factors_in(factor_form form, const code_reader *reader, bool for_integers,
                            group_factors *groups) {
    const code_reader from = *reader;
    float zero = (float)from.scheme->bias;
    if (for_integers && from.scheme->levels != LEVELS_EVEN) zero += 128;
    if (!for_integers && from.scheme->levels == LEVELS_EVEN) zero += ROUNDER;
    float outer_scales[PANEL] = {0}, outer_minimums[PANEL] = {0};
    if (form.outer) read_outers(from.sizes.outer_type, from.header, outer_scales);
    if (form.outer && form.offset == OFFSET_MINIMUM)
        read_outers(from.sizes.outer_type, from.header + from.sizes.outer, outer_minimums);
    prefetch_lines(read_later(&from, from.header, STREAM_AHEAD), from.sizes.outers / CACHE_LINE);
    for (const char *list = from.header + from.sizes.outers; list < from.codes;
         list += from.sizes.group, groups++) {
        prefetch_lines(read_later(&from, list, STREAM_AHEAD), from.sizes.group / CACHE_LINE);
        const char *offsets = list + from.sizes.scales;
        UNROLL for (size_t v = 0; v < PANEL_VECTORS; v++) {
            vec scale = load_nested(form, list, v, outer_scales);
            vec taken = vec_splat(zero), minimum = vec_splat(0);
            if (form.offset == OFFSET_ZERO)
                taken = vec_add(load_factor(DTYPE_U8, offsets, v), taken);
            if (form.offset == OFFSET_MINIMUM)
                minimum = load_nested(form, offsets, v, outer_minimums);
            if (!for_integers) {
                vec_store(groups->zeros + v * LANES, taken);
                minimum = vec_multiply(minimum, vec_splat(-1));
            } else if (form.offset == OFFSET_MINIMUM) {
                minimum = vec_multiply(vec_fma(taken, scale, minimum), vec_splat(0x1p-7F));
            } else {
                minimum = vec_multiply(vec_multiply(taken, vec_splat(0x1p-7F)), scale);
            }
            vec_store(groups->scales + v * LANES, scale);
            vec_store(groups->minimums + v * LANES, minimum);
        }
    }
}

/* The factors of each group of the block. For floats, a weight is (x - zero) · scale + minimum,
 * where x is an even code plus ROUNDER, or else its level. For integers it is byte · scale - 128 ·
 * minimum, to suit an input_scale's offset, where the byte is an even code, or a level plus 128. */
INLINE void read_factors(const code_reader *from, bool for_integers, group_factors *groups) {
    static const factor_form usual[] = {{DTYPE_I8, OUTER_F16, OFFSET_MINIMUM},
                                        {DTYPE_I8, OUTER_F16, OFFSET_NONE},
                                        {DTYPE_F16, OUTER_NONE, OFFSET_NONE}};
    const factor_form form = {from->scheme->scale_type, from->scheme->outer, from->scheme->offset};
    UNROLL for (size_t i = 0; i < COUNT_OF(usual); i++) {
        if (form.scale_type != usual[i].scale_type || form.outer != usual[i].outer ||
            form.offset != usual[i].offset)
            continue;
        read_factors_in(usual[i], from, for_integers, groups);
        return;
    }
    read_factors_in(form, from, for_integers, groups);
}

/* A bit for each vector of columns that a product covers. */
INLINE unsigned wanted_vectors(const product *work) {
    return (1U << divide_up(work->columns, LANES)) - (1U << work->first_vector);
}

INLINE void store_wanted(const product *work, const float *row) {
    for (size_t i = work->first_vector * LANES; i < work->columns; i += LANES)
        vec_store(work->output + i, vec_load(row + i));
}
