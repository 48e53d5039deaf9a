/* Gives each format its tile, and defines multipliers from that. */
#pragma once

#include "kernels/generic/coded_integers.h"
#include "kernels/generic/float_panels.h"
#include "kernels/generic/integer_panels.h"
#include "kernels/generic/probes.h"
#include "kernels/generic/short_attention.h"

INLINE void multiply_tile(tile_shape shape, tile t) {
    // A tile of the panel's whole width starts at 0. Saying so makes its offsets constants.
    if (shape.vectors == PANEL_VECTORS) t.vector = 0;
    if (shape.format == PANEL_SHORTS)
        multiply_short_tile(shape, t);
    else if (panel_is_coded(shape.format))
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
