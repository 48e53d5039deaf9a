/* Reading a coded panel on the card. */
#pragma once

#include "backends/cuda/kernels/coded.h"
#include "backends/cuda/kernels/weights.cuh"

DEVICE float widen_e4m3(uint32_t byte) {
    const uint32_t size = byte & 0x7F;
    const float value = size == 0x7F ? NAN
                        : size < 8   ? float(size) * 0x1p-9F
                                     : float_from_bits((size << 20) + (120U << 23));
    return byte & 0x80 ? -value : value;
}

DEVICE float factor_at(factor_type type, const char *list, int column) {
    if (type == FACTOR_F32) return ((const float *)list)[column];
    if (type == FACTOR_F16) return widen_f16(((const uint16_t *)list)[column]);
    if (type == FACTOR_BF16) return widen_bf16(((const uint16_t *)list)[column]);
    const uint32_t byte = (uint8_t)list[column % CODED_LANES * 4 + column / CODED_LANES];
    if (type == FACTOR_E4M3) return widen_e4m3(byte);
    if (type != FACTOR_E8M0) return float(byte) - (type == FACTOR_I8 ? 128.0F : 0.0F);
    return byte == 255 ? NAN : byte ? float_from_bits(byte << 23) : 0x1p-127F;
}

/* A weight is (level - zero) · scale + addend, rounded once. */
struct code_factors {
    float scale, zero, addend;
};

DEVICE code_factors factors_at(const coded_layout &stored, const char *outers, const char *group,
                               int column) {
    auto nested = [&](int list, int outer) {
        const float inner = factor_at(stored.scales, group + list, column);
        if (!stored.outers) return inner;
        const float factor = factor_at(stored.outers, outers + outer, column);
        return stored.divides ? inner / factor : inner * factor;
    };
    return {nested(0, 0),
            stored.zeros ? factor_at(stored.zeros, group + stored.scales_bytes, column) : 0,
            stored.minimums ? -nested(stored.scales_bytes, stored.outer_bytes) : -0.0F};
}

/* The codes of one column's quad in a unit, a byte each. */
DEVICE uint32_t quad_codes(const coded_layout &stored, const char *unit, int column, int quad) {
    const uint32_t *lines = (const uint32_t *)unit +
                            column / CODED_LANES * stored.bits * CODED_LANES + column % CODED_LANES;
    auto plane = [&](int first, int width) {
        const uint32_t word = lines[(first + quad * width / 8) * CODED_LANES];
        return word >> quad * width % 8 & ((1U << width) - 1) * 0x01010101U;
    };
    const uint32_t low = plane(0, stored.low_bits);
    if (stored.bits == stored.low_bits) return low;
    return low | plane(stored.low_bits, stored.bits - stored.low_bits) << stored.low_bits;
}

/* Where a panel keeps what the inputs from some k on need. */
struct code_place {
    const char *outers, *group, *unit;
};

DEVICE code_place place_in_panel(const coded_layout &stored, const char *panel, int k) {
    const char *block = panel + size_t(k / CODED_BLOCK) * stored.block_bytes;
    const int within = k % CODED_BLOCK;
    const int last = (min(stored.depth - (k - within), int(CODED_BLOCK)) - 1) | (CODED_UNIT - 1);
    const char *groups = block + stored.outers_bytes;
    return {block, groups + (within >> stored.group_shift) * stored.group_bytes,
            groups + ((last >> stored.group_shift) + 1) * stored.group_bytes +
                within / CODED_UNIT * stored.unit_bytes};
}

/* One weight of a matrix that is no stack and has no order. */
DEVICE float coded_weight(const coded_matrix *matrix, int row, int k) {
    const coded_layout &stored = matrix->layout;
    const char *panels = (const char *)matrix + CODED_MEMBERS_AT;
    const code_place at =
        place_in_panel(stored, panels + row / CODED_COLUMNS * stored.panel_bytes, k);
    const code_factors own = factors_at(stored, at.outers, at.group, row % CODED_COLUMNS);
    const uint32_t codes = quad_codes(stored, at.unit, row % CODED_COLUMNS, k % CODED_UNIT / 4);
    return fmaf(matrix->levels[codes >> k % 4 * 8 & 0xFF] - own.zero, own.scale, own.addend);
}
