/* How matrices are stored for the matmul: in panels of PANEL columns, each of which runs through
 * the depth k in order. A column is one output of a linear layer, or one key of attention. */
#pragma once

#include "base/size.h"

enum {
    LANES = 16, /* in every reduction, whatever the hardware's width */
    PANEL = 64,
    PANEL_VECTORS = PANEL / LANES,
    CACHE_LINE = 64,
    DEPTH_STEP = 128, /* a panel is packed, and a product may pause, at multiples of this depth */
    MIX_BLOCK = 64,   /* integer formats pad the depth to whole blocks: see generic/mix.h */
    UNIT_DEPTH = 16,  /* and store LANES columns of this depth together */
};

/* An integer panel is a series of groups of DEPTH_STEP, each of them a bf16 scale for every column
 * and then [k / UNIT_DEPTH][vector] units. Unpacked, a unit is [k / 4][column][k % 4] bytes that
 * hold the weight plus 128. Its input rows are a series of groups too: an input_scale, then signed
 * bytes. */
typedef enum panel_format {
    PANEL_F32,  /* [k][column] */
    PANEL_F16,  /* [k][column] */
    PANEL_BF16, /* [k / 2][column], in words whose high half is the even k; then compacted */
    PANEL_BF16_ROUNDED, /* the same, for inputs that are rounded to bf16 too */
    PANEL_INT8,
    PANEL_INT6,
    PANEL_INT4,
    PANEL_FORMATS
} panel_format;

typedef struct input_scale {
    float scale;
    int32_t offset; /* -128 times the sum of the group's bytes, which undoes the weights' bias */
} input_scale;

/* A bf16 panel is kept as compact blocks of DEPTH_STEP, each a header and then 12 bits a weight.
 * Those cover 16 powers of two below the block's largest weight, and the few others are patched. */
typedef struct compact_patch {
    uint16_t offset; /* in the plain block */
    uint16_t half;
} compact_patch;

typedef struct compact_header {
    /* If there are too few patches, the block stays plain, and the last vector of each pair of k
     * lies here. */
    const char *spilled;
    uint32_t floor;
    uint32_t patch_count;
    compact_patch patches[12];
} compact_header;

static inline bool panel_is_bf16(panel_format format) {
    return format == PANEL_BF16 || format == PANEL_BF16_ROUNDED;
}

static inline bool panel_is_integer(panel_format format) {
    return format >= PANEL_INT8;
}

static inline size_t panel_bits(panel_format format) {
    switch (format) {
    case PANEL_F32: return 32;
    case PANEL_INT8: return 8;
    case PANEL_INT6: return 6;
    case PANEL_INT4: return 4;
    case PANEL_F16: return 16;
    default: return 12;
    }
}

/* The depth that is stored for `depth` values of k: the rest is zeros. */
static inline size_t panel_depth(panel_format format, size_t depth) {
    if (format == PANEL_F32 || format == PANEL_F16) return depth;
    return round_up(depth, panel_is_integer(format) ? MIX_BLOCK : 2);
}

/* The size of a block of bf16 before it is made compact. */
static inline size_t plain_bf16_bytes(size_t depth) {
    return round_up(depth, 2) * PANEL * sizeof(uint16_t);
}

static inline size_t panel_bytes(panel_format format, size_t depth) {
    size_t header = panel_is_integer(format) ? PANEL * sizeof(uint16_t)
                    : panel_is_bf16(format)  ? sizeof(compact_header)
                                             : 0;
    return panel_depth(format, depth) * PANEL * panel_bits(format) / 8 +
           divide_up(depth, DEPTH_STEP) * header;
}
