/* Every kernel, for the vector header that was included before this one. */
#pragma once

#include "kernels/generic/coded_floats.h"
#include "kernels/generic/coded_integers.h"
#include "kernels/generic/float_panels.h"
#include "kernels/generic/integer_panels.h"
#include "kernels/generic/probes.h"
#include "kernels/generic/recurrent.h"
#include "kernels/generic/rows.h"

INLINE void multiply_tile(tile_shape shape, tile t) {
    // A tile of the panel's whole width starts at 0. Saying so makes its offsets constants.
    if (shape.vectors == PANEL_VECTORS) t.vector = 0;
    if (panel_is_coded(shape.format))
        multiply_coded_tile(shape, t);
    else if (panel_is_integer(shape.format))
        multiply_integer_tile(shape, t);
    else
        multiply_float_tile(shape, t);
}

#define DEFINE_MULTIPLY(name, format, expanded)    \
    static void name(const product *work) {        \
        multiply_in_tiles(format, expanded, work); \
    }

#define DEFINE_EXPAND(name, format)                                     \
    static void name(const void *panel, size_t depth, void *expanded) { \
        expand_integers(format, panel, depth, expanded);                \
    }

#define DEFINE_PACK(name, format)                                                \
    static void name(float *columns, size_t depth, size_t vector, void *panel) { \
        pack_integers(format, columns, depth, vector, panel);                    \
    }

#define DEFINE_CODED(group)                                      \
    static void quantize_by_##group(const preparation *work) {   \
        quantize_for_codes(PANEL_CODED_##group, work);           \
    }                                                            \
    static size_t input_bytes_by_##group(size_t depth) {         \
        return coded_input_bytes(PANEL_CODED_##group, depth);    \
    }                                                            \
    static void multiply_coded_by_##group(const product *work) { \
        multiply_coded_integers(PANEL_CODED_##group, work);      \
    }

DEFINE_MULTIPLY(multiply_f32, PANEL_F32, false)
DEFINE_MULTIPLY(multiply_f16, PANEL_F16, false)
DEFINE_MULTIPLY(multiply_bf16, PANEL_BF16, false)
DEFINE_MULTIPLY(multiply_int8, PANEL_INT8, false)
DEFINE_MULTIPLY(multiply_int6, PANEL_INT6, false)
DEFINE_MULTIPLY(multiply_int4, PANEL_INT4, false)
DEFINE_MULTIPLY(multiply_coarse_int8, PANEL_INT4, true)
DEFINE_EXPAND(expand_int6, PANEL_INT6)
DEFINE_EXPAND(expand_int4, PANEL_INT4)
DEFINE_PACK(pack_int8, PANEL_INT8)
DEFINE_PACK(pack_int6, PANEL_INT6)
DEFINE_PACK(pack_int4, PANEL_INT4)
DEFINE_CODED(16)
DEFINE_CODED(32)

#define MULTIPLY_EXPANDED \
    (SHORT_SUM(PANEL_INT4) == SHORT_SUM(PANEL_INT8) ? multiply_int8 : multiply_coarse_int8)

/* Members that the multipliers of a family share. */
#define FLOAT_INPUTS .input_bytes = float_input_bytes, .spin = spin_multiply_adds
#define BF16_WEIGHTS                                                     \
    .pack = pack_bf16, .multiply = multiply_bf16, .expand = widen_panel, \
    .multiply_expanded = multiply_f32
#define INTEGER_INPUTS(format)                                                              \
    .prepare = quantize_row, .input_bytes = integer_input_bytes, .spin = spin_dot_products, \
    .short_sum = SHORT_SUM(format)
#define CODED_BY(group)                                                    \
    .prepare = quantize_by_##group, .input_bytes = input_bytes_by_##group, \
    .multiply = multiply_coded_by_##group, .spin = spin_dot_products,      \
    .short_sum = SHORT_SUM(PANEL_CODED_##group)

#define GENERIC_KERNELS                                                                        \
    {                                                                                          \
        .formats =                                                                             \
            {                                                                                  \
                [PANEL_F32] = {FLOAT_INPUTS, .pack = pack_f32, .multiply = multiply_f32},      \
                [PANEL_F16] = {FLOAT_INPUTS, .pack = pack_f16, .multiply = multiply_f16},      \
                [PANEL_BF16] = {FLOAT_INPUTS, BF16_WEIGHTS},                                   \
                [PANEL_BF16_ROUNDED] = {FLOAT_INPUTS, BF16_WEIGHTS, .prepare = round_to_bf16}, \
                [PANEL_INT8] = {INTEGER_INPUTS(PANEL_INT8), .pack = pack_int8,                 \
                                .multiply = multiply_int8},                                    \
                [PANEL_INT6] = {INTEGER_INPUTS(PANEL_INT6), .pack = pack_int6,                 \
                                .multiply = multiply_int6, .expand = expand_int6,              \
                                .multiply_expanded = MULTIPLY_EXPANDED},                       \
                [PANEL_INT4] = {INTEGER_INPUTS(PANEL_INT4), .pack = pack_int4,                 \
                                .multiply = multiply_int4, .expand = expand_int4,              \
                                .multiply_expanded = MULTIPLY_EXPANDED},                       \
                [PANEL_CODED] = {FLOAT_INPUTS, .multiply = multiply_coded_floats},             \
                [PANEL_CODED_16] = {CODED_BY(16)},                                             \
                [PANEL_CODED_32] = {CODED_BY(32)},                                             \
            },                                                                                 \
        .streamed_rows = TILE_SUMS / PANEL_VECTORS, .shallow_depth = SHALLOW_DEPTH,            \
        .compact = compact_block, .widen_f16 = widen_f16_run, .widen_bf16 = widen_bf16_run,    \
        .narrow_f16 = narrow_f16_run, .transpose = transpose, .combine = combine,              \
        .scale = scale_row, .affine = affine_row, .clamp = clamp_row,                          \
        .weighted_sum = weighted_sum, .dot = dot, .normalize = normalize, .rotate = rotate,    \
        .maximum = maximum, .find_at_least = find_at_least, .exponentiate = exponentiate,      \
        .convolve = convolve, .attend_linearly = attend_linearly, .lstm_cell = lstm_cell,      \
        .additive_score = additive_score, .read_memory = read_memory,                          \
    }
