/* How a quantized matrix is kept for a matmul, on any device. It is as small as it came, and every
 * code and scale keeps its value.
 *
 * A panel holds CODE_PANEL outputs, called its columns, as a series of blocks of CODE_BLOCK inputs.
 * The last block may be shorter. A block is
 *
 *     the outer scales, and the outer minimums
 *     for each group: its scales, and its offsets
 *     for each unit of CODE_UNIT inputs, for each 16 columns: the codes
 *
 * without the parts that its scheme lacks. Each list of factors has one for every column, in the
 * scheme's own type, with 128 added to an i8.
 *
 * The codes of 16 columns are `bits` lines, each with a 32-bit word for every column. Four
 * neighbouring inputs, a quad, have the same bits of a word's four bytes. The low bits of all eight
 * quads come first, and fill each byte from its bottom. The other bits follow in the same way. */
#pragma once

#include "formats/encoded/codes.h"

enum {
    CODE_PANEL = 64,
    CODE_UNIT = 32,
    CODE_LANES = 16,
    CODE_LINE = CODE_LANES * sizeof(uint32_t),
    CODE_LEAST_GROUP = 16, /* a scheme with smaller groups has no panels */
};

/* The sizes of a block's parts. All but `bits` are in bytes, for all the columns. */
typedef struct code_layout {
    size_t bits;
    dtype outer_type;
    size_t outer;  /* one list of outer factors */
    size_t outers; /* all of them */
    size_t scales;
    size_t group; /* its scales and offsets */
    size_t unit;
} code_layout;

code_layout code_layout_of(const code_scheme *scheme);
/* The size of a panel, or of a block. */
size_t code_panel_bytes(const code_scheme *scheme, size_t depth);
/* Whether panels can be laid out and read in a scheme that came from a file. */
bool scheme_is_sound(const code_scheme *scheme);
/* Whether every level is a whole number that a byte holds, so that integers can multiply it. */
bool scheme_is_integer(const code_scheme *scheme);

/* Stores one column of a block of `depth` inputs. The block must have been cleared. */
void code_block_pack(const code_scheme *scheme, const code_block *codes, size_t depth,
                     size_t column, char *block);

static inline size_t code_low_bits(size_t bits) {
    return bits == 8 ? 8 : bits >= 4 ? 4 : 2;
}

/* Where a column's factor lies in its list. Bytes are ordered so that each word has four columns
 * that are CODE_LANES apart. */
static inline size_t code_factor_place(size_t size, size_t column) {
    return size == 1 ? column % CODE_LANES * 4 + column / CODE_LANES : column * size;
}
