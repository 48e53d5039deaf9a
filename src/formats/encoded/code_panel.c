#include "formats/encoded/code_panel.h"

#include "base/half.h"
#include "base/size.h"

#include <math.h>

code_layout code_layout_of(const code_scheme *scheme) {
    bool minimums = scheme->offset == OFFSET_MINIMUM;
    code_layout made = {.bits = scheme->levels == LEVELS_TABLE ? 4 : scheme->bits,
                        .outer_type = scheme->outer == OUTER_F16 ? DTYPE_F16 : DTYPE_F32,
                        .scales = CODE_PANEL * dtype_size(scheme->scale_type)};
    made.outer = scheme->outer ? CODE_PANEL * dtype_size(made.outer_type) : 0;
    made.outers = minimums ? 2 * made.outer : made.outer;
    made.group = made.scales + (minimums ? made.scales : scheme->offset ? CODE_PANEL : 0);
    made.unit = made.bits * CODE_PANEL * CODE_UNIT / 8;
    return made;
}

size_t code_panel_bytes(const code_scheme *scheme, size_t depth) {
    code_layout sizes = code_layout_of(scheme);
    return divide_up(depth, CODE_BLOCK) * sizes.outers +
           divide_up(round_up(depth, CODE_UNIT), scheme->group) * sizes.group +
           divide_up(depth, CODE_UNIT) * sizes.unit;
}

bool scheme_is_sound(const code_scheme *scheme) {
    const unsigned widths[] = {[LEVELS_EVEN] = 0x17C, [LEVELS_TABLE] = 0x1C, [LEVELS_E4M3] = 0x100};
    const unsigned types = 1 << DTYPE_F32 | 1 << DTYPE_F16 | 1 << DTYPE_BF16 | 1 << DTYPE_I8 |
                           1 << DTYPE_F8_E4M3 | 1 << DTYPE_F8_E8M0;
    return scheme->levels <= LEVELS_E4M3 && scheme->bits <= 8 &&
           widths[scheme->levels] >> scheme->bits & 1 && scheme->group >= CODE_LEAST_GROUP &&
           CODE_BLOCK % scheme->group == 0 && scheme->scale_type < DTYPE_COUNT &&
           types >> scheme->scale_type & 1 && scheme->offset <= OFFSET_MINIMUM &&
           scheme->outer <= OUTER_DIVISOR;
}

bool scheme_is_integer(const code_scheme *scheme) {
    for (size_t i = 0; scheme->levels == LEVELS_TABLE && i < COUNT_OF(scheme->table); i++) {
        float level = scheme->table[i];
        if (!(level >= INT8_MIN && level <= INT8_MAX && level == truncf(level))) return false;
    }
    return scheme->levels != LEVELS_E4M3;
}

static uint32_t e4m3_bits(float value) {
    uint32_t sign = float_bits(value) >> 24 & 0x80;
    float size = fabsf(value);
    if (isnan(size)) return 0x7F;
    return sign | (size < 0x1p-6F ? (uint32_t)(size * 0x1p9F) : (float_bits(size) >> 20) - 960);
}

/* The type holds the value. */
static void store_factor(dtype type, float value, size_t column, char *list) {
    uint32_t bits = type == DTYPE_F32       ? float_bits(value)
                    : type == DTYPE_F16     ? narrow_f16(value)
                    : type == DTYPE_BF16    ? float_bits(value) >> 16
                    : type == DTYPE_F8_E4M3 ? e4m3_bits(value)
                    : type == DTYPE_F8_E8M0 ? float_bits(value) >> 23
                    : type == DTYPE_I8      ? (uint32_t)(value + 128)
                                            : (uint32_t)value;
    if (type == DTYPE_F32)
        memcpy(list + code_factor_place(4, column), &bits, 4);
    else if (type == DTYPE_F16 || type == DTYPE_BF16)
        memcpy(list + code_factor_place(2, column), &bits, 2);
    else
        list[code_factor_place(1, column)] = (char)bits;
}

/* A NaN among the codes moves to their scale, so that the kernels need not look for it. */
static float group_scale(const code_scheme *scheme, const code_block *codes, size_t depth,
                         size_t group) {
    bool poisoned = false;
    size_t end = scheme->levels == LEVELS_E4M3 ? min_size(depth, (group + 1) * scheme->group) : 0;
    for (size_t i = group * scheme->group; i < end; i++)
        poisoned |= (codes->codes[i] & 0x7F) == 0x7F;
    return poisoned ? NAN : codes->scales[group];
}

/* `width` bits of each code of a unit, from bit `first` on, as that many lines. */
static inline void store_plane(const uint32_t quads[8], size_t first, size_t width, char *lines) {
    uint32_t mask = ((1U << width) - 1) * 0x01010101U;
    for (size_t line = 0; line < width; line++) {
        uint32_t word = 0;
        for (size_t i = 0; i < 8 / width; i++)
            word |= (quads[line * 8 / width + i] >> first & mask) << i * width;
        memcpy(lines + line * CODE_LINE, &word, sizeof word);
    }
}

static inline void store_units(size_t bits, const uint8_t *codes, size_t depth, char *lines) {
    size_t low = code_low_bits(bits);
    for (size_t k = 0; k < depth; k += CODE_UNIT, lines += bits * CODE_PANEL * CODE_UNIT / 8) {
        uint32_t quads[CODE_UNIT / 4] = {0};
        if (depth - k >= CODE_UNIT)
            memcpy(quads, codes + k, CODE_UNIT);
        else
            memcpy(quads, codes + k, depth - k);
        store_plane(quads, 0, low, lines);
        store_plane(quads, low, bits - low, lines + low * CODE_LINE);
    }
}

void code_block_pack(const code_scheme *scheme, const code_block *codes, size_t depth,
                     size_t column, char *block) {
    code_layout sizes = code_layout_of(scheme);
    if (sizes.outer) store_factor(sizes.outer_type, codes->outer_scale, column, block);
    if (sizes.outers > sizes.outer)
        store_factor(sizes.outer_type, codes->outer_minimum, column, block + sizes.outer);
    for (size_t group = 0; group * scheme->group < depth; group++) {
        char *list = block + sizes.outers + group * sizes.group;
        store_factor(scheme->scale_type, group_scale(scheme, codes, depth, group), column, list);
        if (scheme->offset)
            store_factor(scheme->offset == OFFSET_ZERO ? DTYPE_U8 : scheme->scale_type,
                         codes->offsets[group], column, list + sizes.scales);
    }
    char *lines =
        block + sizes.outers + divide_up(round_up(depth, CODE_UNIT), scheme->group) * sizes.group +
        column / CODE_LANES * sizes.bits * CODE_LINE + column % CODE_LANES * sizeof(uint32_t);
    // With a constant width, the loops over a unit become a few shifts.
    switch (sizes.bits) {
    case 2: store_units(2, codes->codes, depth, lines); break;
    case 3: store_units(3, codes->codes, depth, lines); break;
    case 4: store_units(4, codes->codes, depth, lines); break;
    case 5: store_units(5, codes->codes, depth, lines); break;
    case 6: store_units(6, codes->codes, depth, lines); break;
    default: store_units(8, codes->codes, depth, lines); break;
    }
}
