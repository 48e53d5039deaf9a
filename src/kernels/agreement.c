/* Compares two sets' matmuls, quickly enough to do it at every start. */
#include "kernels/kernels.h"

#include <math.h>
#include <stdalign.h>
#include <string.h>

/* More than a tile's rows, and a block and a part of one. */
enum { ROWS = 19, DEPTH = DEPTH_STEP + 70, STRIDE = 1024 };

static alignas(CACHE_LINE) char panel[sizeof(float) * 2 * DEPTH_STEP * PANEL],
    expanded[sizeof panel];

/* From -1 to 1, and never near 0, so that any block of bf16 is compact. */
static float draw(size_t number) {
    uint32_t bits = (uint32_t)(number + 1) * 2654435761U;
    bits = (bits ^ bits >> 15) * 2246822519U;
    return (bits >> 31 ? -1.0F : 1.0F) * (0.05F + (float)(bits >> 21 & 1023) / 1100);
}

static void pack(const kernels *set, panel_format format) {
    for (size_t k = 0; k < DEPTH; k += DEPTH_STEP) {
        size_t depth = min_size(DEPTH_STEP, DEPTH - k);
        char *block = panel + panel_bytes(format, k);
        for (size_t vector = 0; vector < PANEL_VECTORS; vector++) {
            alignas(CACHE_LINE) float tile[DEPTH_STEP * LANES] = {0};
            for (size_t i = 0; i < depth * LANES; i++)
                tile[i] = draw((k * LANES + i) * PANEL_VECTORS + vector);
            set->formats[format].pack(tile, depth, vector,
                                      panel_is_bf16(format) ? expanded : block);
        }
        if (panel_is_bf16(format)) set->compact(expanded, depth, (compact_header *)block);
    }
}

static void multiply(const multiplier *kernel, size_t rows, float output[ROWS][PANEL]) {
    static alignas(CACHE_LINE) char prepared[ROWS][STRIDE];
    for (size_t row = 0; row < rows; row++) {
        float input[DEPTH];
        for (size_t k = 0; k < DEPTH; k++) input[k] = draw(~(row * DEPTH + k));
        kernel->prepare(&(preparation){.row = input,
                                       .depth = DEPTH,
                                       .prepared = prepared[row],
                                       .short_sum = kernel->short_sum});
    }
    product work = {.input = prepared,
                    .input_stride = STRIDE,
                    .rows = rows,
                    .panel = panel,
                    .depth = DEPTH,
                    .columns = PANEL,
                    .output = output[0],
                    .output_stride = PANEL};
    multiply_panel_with(kernel, rows > 1, work, expanded);
}

static bool products_agree(const multiplier *a, const multiplier *b, size_t rows) {
    static float first[ROWS][PANEL], second[ROWS][PANEL];
    float tolerance = a->rounds_its_own_way || b->rounds_its_own_way ? 1e-4F : 0;
    multiply(a, rows, first);
    multiply(b, rows, second);
    for (size_t row = 0; row < rows; row++)
        for (size_t i = 0; i < PANEL; i++)
            if (!(fabsf(first[row][i] - second[row][i]) <= tolerance)) return false;
    return true;
}

bool kernels_agree(const kernels *a, const kernels *b) {
    for (panel_format format = PANEL_BF16_ROUNDED; format <= PANEL_INT4; format++) {
        pack(b, format);
        if (!products_agree(&a->formats[format], &b->formats[format], 1) ||
            !products_agree(&a->formats[format], &b->formats[format], ROWS))
            return false;
    }
    return true;
}
