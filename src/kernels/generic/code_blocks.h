/* Reads the blocks of a coded panel, which formats/encoded/code_panel.h lays out. */
#pragma once

#include "kernels/generic/quantize.h"
#include "kernels/generic/tiling.h"

#include <stdalign.h>

enum { MOST_GROUPS = CODE_BLOCK / CODE_LEAST_GROUP, CODE_QUADS = CODE_UNIT / 4 };

/* What the loops over codes are specialised for. The factors are left to run time. */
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

INLINE void load_factors(dtype type, const char *list, vec factors[PANEL_VECTORS]) {
    static const dtype types[] = {DTYPE_I8,      DTYPE_F16,     DTYPE_F32, DTYPE_BF16,
                                  DTYPE_F8_E8M0, DTYPE_F8_E4M3, DTYPE_U8};
    UNROLL for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (type != types[i] && i + 1 < COUNT_OF(types)) continue;
        UNROLL for (size_t v = 0; v < PANEL_VECTORS; v++) factors[v] =
            load_factor(types[i], list, v);
        return;
    }
}

/* A list of scales or minimums, with its outer factors. */
INLINE void load_nested(const code_scheme *scheme, const char *list, const vec *outer,
                        vec factors[PANEL_VECTORS]) {
    load_factors(scheme->scale_type, list, factors);
    if (scheme->outer == OUTER_DIVISOR) {
        UNROLL for (size_t v = 0; v < PANEL_VECTORS; v++) {
            factors[v] = vec_divide(factors[v], outer[v]);
        }
    } else if (scheme->outer) {
        UNROLL for (size_t v = 0; v < PANEL_VECTORS; v++) {
            factors[v] = vec_multiply(factors[v], outer[v]);
        }
    }
}

/* What is taken from a code to give the signed byte that integers multiply. */
INLINE int code_middle(code_form form) {
    return form.levels == LEVELS_EVEN ? 1 << (form.bits - 1) : 0;
}

/* Whether such bytes times their scale are not yet the weights. */
INLINE bool needs_minimums(const code_reader *from) {
    code_form form = {from->sizes.bits, from->scheme->levels};
    return from->scheme->offset || from->scheme->bias != code_middle(form);
}

/* The factors of each group of the block. For floats, a weight is (x - zero) · scale + minimum,
 * where x is an even code plus ROUNDER, or else its level. For integers it is byte · scale - 128 ·
 * minimum, to suit an input_scale's offset, and the minimums are set only if they are needed. */
INLINE void read_factors(const code_reader *reader, bool for_integers, group_factors *groups) {
    const code_reader from = *reader;
    const code_scheme scheme = *from.scheme;
    float zero = (float)scheme.bias;
    if (for_integers)
        zero -= (float)code_middle((code_form){from.sizes.bits, scheme.levels});
    else if (scheme.levels == LEVELS_EVEN)
        zero += ROUNDER;
    vec outer_scales[PANEL_VECTORS] = {0}, outer_minimums[PANEL_VECTORS] = {0};
    if (scheme.outer) load_factors(from.sizes.outer_type, from.header, outer_scales);
    if (scheme.outer && scheme.offset == OFFSET_MINIMUM)
        load_factors(from.sizes.outer_type, from.header + from.sizes.outer, outer_minimums);
    prefetch_lines(read_later(&from, from.header, STREAM_AHEAD), from.sizes.outers / CACHE_LINE);
    for (const char *list = from.header + from.sizes.outers; list < from.codes;
         list += from.sizes.group, groups++) {
        prefetch_lines(read_later(&from, list, STREAM_AHEAD), from.sizes.group / CACHE_LINE);
        vec scales[PANEL_VECTORS], zeros[PANEL_VECTORS] = {0}, minimums[PANEL_VECTORS] = {0};
        load_nested(&scheme, list, outer_scales, scales);
        UNROLL for (size_t v = 0; v < PANEL_VECTORS; v++)
            vec_store(groups->scales + v * LANES, scales[v]);
        if (for_integers && !scheme.offset && zero == 0) continue;
        if (scheme.offset == OFFSET_ZERO) load_factors(DTYPE_U8, list + from.sizes.scales, zeros);
        if (scheme.offset == OFFSET_MINIMUM)
            load_nested(&scheme, list + from.sizes.scales, outer_minimums, minimums);
        UNROLL for (size_t v = 0; v < PANEL_VECTORS; v++) {
            vec taken = vec_add(zeros[v], vec_splat(zero));
            if (for_integers)
                minimums[v] = vec_fma(taken, scales[v], minimums[v]);
            else
                vec_store(groups->zeros + v * LANES, taken);
            vec_store(groups->minimums + v * LANES,
                      vec_multiply(minimums[v], vec_splat(for_integers ? 0x1p-7F : -1)));
        }
    }
}

/* A bit for each vector of columns that a product covers. */
INLINE unsigned wanted_vectors(const product *work) {
    return (1U << divide_up(work->columns, LANES)) - (1U << work->first_vector);
}

INLINE void store_wanted(const product *work, const float *row) {
    for (size_t i = work->first_vector * LANES; i < work->columns; i += LANES)
        vec_store(work->output + i, vec_load(row + i));
}
