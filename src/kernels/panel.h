/* How matrices are stored for the matmul: in panels of PANEL columns, each of which runs through
 * the depth k in order. A column is one output of a linear layer, or one key of attention. */
#pragma once

#include "base/size.h"
#include "formats/encoded/code_panel.h"

enum {
    LANES = 16, /* in every reduction, whatever the hardware's width */
    PANEL = 64,
    PANEL_VECTORS = PANEL / LANES,
    CACHE_LINE = 64,
    GROUP_DEPTH = 128,   /* an integer format has one scale for this many values of k */
    HADAMARD_BLOCK = 64, /* it pads the depth to whole blocks: see generic/hadamard.h */
    UNIT_DEPTH = 16,     /* and stores LANES columns of this depth together */
    COMPACT_DEPTH = 128, /* bf16 has one compact_header for this many values of k */
    DEPTH_STEP = 128,    /* a product may pause at multiples of this, unless it is coded */
};
_Static_assert(DEPTH_STEP % GROUP_DEPTH == 0, "a product pauses between groups");
_Static_assert(DEPTH_STEP % COMPACT_DEPTH == 0, "and between compact blocks");
_Static_assert((int)CODE_PANEL == (int)PANEL && (int)CODE_LANES == (int)LANES, "panels are alike");

/* An integer panel is a series of groups of GROUP_DEPTH, each of them a bf16 scale for every column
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
    /* The codes of a quantized checkpoint, as code_panel.h lays them out. Their size depends on
     * their scheme, and a product covers the whole depth. These differ only in their inputs: */
    PANEL_CODED,    /* floats */
    PANEL_CODED_16, /* bytes, as for an integer panel but in groups of 16 */
    PANEL_CODED_32,
    /* Only for attention: [k / 2][column], in words of two signed 16-bit integers, as its inputs
     * are too. See generic/short_attention.h. */
    PANEL_SHORTS,
    PANEL_FORMATS
} panel_format;

enum { WEIGHT_FORMATS = PANEL_SHORTS };

typedef struct input_scale {
    float scale;
    int32_t offset; /* -128 times the sum of the group's bytes, which undoes the weights' bias */
} input_scale;

/* A bf16 panel is kept as compact blocks of COMPACT_DEPTH, each a header and then 12 bits a weight.
 * Those cover 16 powers of two below the block's largest weight, and the few others are patched. */
typedef struct compact_patch {
    uint16_t offset; /* in the plain block */
    uint16_t half;
} compact_patch;

typedef struct compact_header {
    /* A block that needs more patches stays plain, and "spills" the last vector of each pair of k.
     * Those lie this many bytes from the header; 0 if there are none. Packed weights hold no
     * pointer, so that they can be moved or saved. */
    int64_t spill_offset;
    uint32_t floor;
    uint32_t patch_count;
    compact_patch patches[12];
} compact_header;

/* Formats of one family share their layout and their kernels. */
typedef enum panel_family {
    FAMILY_FLOAT,
    FAMILY_COMPACT_BF16,
    FAMILY_INTEGER,
    FAMILY_CODED
} panel_family;

/* A panel is a series of blocks, each of them a header and then its weights. */
typedef struct panel_layout {
    panel_family family;
    size_t bits; /* for each weight */
    size_t block_depth;
    size_t header_bytes;
    size_t depth_multiple; /* the depth is padded to this with zeros */
    size_t input_group;    /* how many inputs share an input_scale; 0 if they are no bytes */
} panel_layout;

#define FLOAT_LAYOUT(width) \
    { .family = FAMILY_FLOAT, .bits = (width), .block_depth = DEPTH_STEP, .depth_multiple = 1 }
#define COMPACT_LAYOUT                                                           \
    {                                                                            \
        .family = FAMILY_COMPACT_BF16, .bits = 12, .block_depth = COMPACT_DEPTH, \
        .header_bytes = sizeof(compact_header), .depth_multiple = 2              \
    }
#define INTEGER_LAYOUT(width)                                                       \
    {                                                                               \
        .family = FAMILY_INTEGER, .bits = (width), .block_depth = GROUP_DEPTH,      \
        .header_bytes = PANEL * sizeof(uint16_t), .depth_multiple = HADAMARD_BLOCK, \
        .input_group = GROUP_DEPTH                                                  \
    }
/* Its bits are those of a weight as tiles read it. */
#define CODED_LAYOUT(group)                                                                        \
    {                                                                                              \
        .family = FAMILY_CODED, .bits = 8, .block_depth = CODE_BLOCK, .depth_multiple = CODE_UNIT, \
        .input_group = (group)                                                                     \
    }

/* It is in the header so that a kernel's format folds into constants. */
static const panel_layout panel_layouts[] = {
    [PANEL_F32] = FLOAT_LAYOUT(32),      [PANEL_F16] = FLOAT_LAYOUT(16),
    [PANEL_BF16] = COMPACT_LAYOUT,       [PANEL_BF16_ROUNDED] = COMPACT_LAYOUT,
    [PANEL_INT8] = INTEGER_LAYOUT(8),    [PANEL_INT6] = INTEGER_LAYOUT(6),
    [PANEL_INT4] = INTEGER_LAYOUT(4),    [PANEL_CODED] = CODED_LAYOUT(0),
    [PANEL_CODED_16] = CODED_LAYOUT(16), [PANEL_CODED_32] = CODED_LAYOUT(32),
    [PANEL_SHORTS] = FLOAT_LAYOUT(16),
};
_Static_assert(COUNT_OF(panel_layouts) == PANEL_FORMATS, "every format has a layout");

static inline bool panel_is_bf16(panel_format format) {
    return panel_layouts[format].family == FAMILY_COMPACT_BF16;
}

static inline bool panel_is_integer(panel_format format) {
    return panel_layouts[format].family == FAMILY_INTEGER;
}

static inline bool panel_is_coded(panel_format format) {
    return panel_layouts[format].family == FAMILY_CODED;
}

static inline size_t panel_input_group(panel_format format) {
    return panel_layouts[format].input_group;
}

static inline size_t panel_bits(panel_format format) {
    return panel_layouts[format].bits;
}

/* The depth that is stored for `depth` values of k: the rest is zeros. */
static inline size_t panel_depth(panel_format format, size_t depth) {
    return round_up(depth, panel_layouts[format].depth_multiple);
}

/* The size of a block of bf16 before it is made compact. */
static inline size_t plain_bf16_bytes(size_t depth) {
    return round_up(depth, 2) * PANEL * sizeof(uint16_t);
}

/* Of any format but a coded one. */
static inline size_t panel_bytes(panel_format format, size_t depth) {
    const panel_layout *stored = &panel_layouts[format];
    return panel_depth(format, depth) * PANEL * stored->bits / 8 +
           divide_up(depth, stored->block_depth) * stored->header_bytes;
}

/* How many words hold this many shorts. Of every 32, word i has numbers i and i + 16. */
static inline size_t short_words(size_t count) {
    return count / (2 * (size_t)LANES) * LANES + min_size(count % (2 * (size_t)LANES), LANES);
}
