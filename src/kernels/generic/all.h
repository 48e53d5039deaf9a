/* Every kernel, for the vector header that was included before this one. */
#pragma once

#include "kernels/generic/coded_floats.h"
#include "kernels/generic/dots.h"
#include "kernels/generic/recurrent.h"
#include "kernels/generic/rows.h"

#define DEFINE_EXPAND(name, format)                                     \
    static void name(const void *panel, size_t depth, void *expanded) { \
        expand_integers(format, panel, depth, expanded);                \
    }

#define DEFINE_PACK(name, format)                                                \
    static void name(float *columns, size_t depth, size_t vector, void *panel) { \
        pack_integers(format, columns, depth, vector, panel);                    \
    }

#define DEFINE_CODED(group)                                    \
    static void quantize_by_##group(const preparation *work) { \
        quantize_for_codes(PANEL_CODED_##group, work);         \
    }                                                          \
    static size_t input_bytes_by_##group(size_t depth) {       \
        return coded_input_bytes(PANEL_CODED_##group, depth);  \
    }

DEFINE_MULTIPLY(multiply_f32, PANEL_F32, false)
DEFINE_MULTIPLY(multiply_f16, PANEL_F16, false)
DEFINE_MULTIPLY(multiply_bf16, PANEL_BF16, false)
DEFINE_EXPAND(expand_int6, PANEL_INT6)
DEFINE_EXPAND(expand_int4, PANEL_INT4)
DEFINE_PACK(pack_int8, PANEL_INT8)
DEFINE_PACK(pack_int6, PANEL_INT6)
DEFINE_PACK(pack_int4, PANEL_INT4)
DEFINE_CODED(16)
DEFINE_CODED(32)

/* Members that the multipliers of a family share. */
#define FLOAT_INPUTS .input_bytes = float_input_bytes, .spin = spin_multiply_adds
#define BF16_WEIGHTS                                                     \
    .pack = pack_bf16, .multiply = multiply_bf16, .expand = widen_panel, \
    .multiply_many = multiply_f32
#define INTEGER_INPUTS .prepare = quantize_row, .input_bytes = integer_input_bytes

static kernels generic_kernels(void) {
    kernels set = {
        .formats =
            {
                [PANEL_F32] = {FLOAT_INPUTS, .pack = pack_f32, .multiply = multiply_f32},
                [PANEL_F16] = {FLOAT_INPUTS, .pack = pack_f16, .multiply = multiply_f16},
                [PANEL_BF16] = {FLOAT_INPUTS, BF16_WEIGHTS},
                [PANEL_BF16_ROUNDED] = {FLOAT_INPUTS, BF16_WEIGHTS, .prepare = round_to_bf16},
                [PANEL_INT8] = {INTEGER_INPUTS, .pack = pack_int8},
                [PANEL_INT6] = {INTEGER_INPUTS, .pack = pack_int6, .expand = expand_int6},
                [PANEL_INT4] = {INTEGER_INPUTS, .pack = pack_int4, .expand = expand_int4},
                [PANEL_CODED] = {FLOAT_INPUTS, .multiply = multiply_coded_floats},
                [PANEL_CODED_16] = {.prepare = quantize_by_16, .input_bytes = input_bytes_by_16},
                [PANEL_CODED_32] = {.prepare = quantize_by_32, .input_bytes = input_bytes_by_32},
            },
        .streamed_rows = TILE_SUMS / PANEL_VECTORS,
        .shallow_depth = SHALLOW_DEPTH,
        .compact = compact_block,
        .widen_f16 = widen_f16_run,
        .widen_bf16 = widen_bf16_run,
        .narrow_f16 = narrow_f16_run,
        .transpose = transpose,
        .combine = combine,
        .scale = scale_row,
        .affine = affine_row,
        .clamp = clamp_row,
        .weighted_sum = weighted_sum,
        .dot = dot,
        .normalize = normalize,
        .rotate = rotate,
        .maximum = maximum,
        .find_at_least = find_at_least,
        .exponentiate = exponentiate,
        .round_key = round_key,
        .round_value = round_value,
        .weigh = weigh,
        .convolve = convolve,
        .attend_linearly = attend_linearly,
        .lstm_cell = lstm_cell,
        .additive_score = additive_score,
        .read_memory = read_memory,
    };
    use_dot_products(&set);
    return set;
}
