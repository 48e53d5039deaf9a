/* The matmuls on Intel's tiles. Whoever includes this first defines the tile_ operations, as the
 * instructions or as a model of them.
 *
 * A product goes through its depth in blocks of DEPTH_STEP. Each block of weights is unpacked once,
 * and then meets every band of up to 16 rows. A band's sums leave the tiles after each block, so
 * integers have the bits of the other sets, and bf16 has the same bits for any number of rows. */
#pragma once

#include "kernels/generic/tiles.h"

#include <stdalign.h>

enum {
    BAND = 16,
    TILE_BYTES = 64,                 /* in a row of a tile */
    LINE = PANEL * sizeof(uint32_t), /* of unpacked weights: a quad, or a pair, for each column */
};
_Static_assert((int)DEPTH_STEP == (int)GROUP_DEPTH && (int)DEPTH_STEP == (int)COMPACT_DEPTH,
               "a block is one of the panel's own");

/* Tiles 0 to 3 hold sums, 4 and 5 inputs, and 6 and 7 weights. */
INLINE void configure_for(size_t rows) {
    tile_config config = {.palette = 1};
    for (size_t i = 0; i < TILES; i++) {
        config.bytes[i] = TILE_BYTES;
        config.rows[i] = (uint8_t)(i < 6 ? rows : BAND);
    }
    tile_configure(&config);
}

#define MULTIPLY_VECTOR(sums, inputs, weights)                         \
    if (band.first_vector <= (sums) && (sums) < band.vectors) {        \
        tile_load(weights, lines + (sums) * (size_t)TILE_BYTES, LINE); \
        if (band.of_bytes)                                             \
            tile_dot_bytes(sums, inputs, weights);                     \
        else                                                           \
            tile_dot_pairs(sums, inputs, weights);                     \
    }

#define MULTIPLY_STEP(inputs, step)                                     \
    if ((step) < band.steps) {                                          \
        const char *lines = band.weights + (step)*BAND * LINE;          \
        tile_load(inputs, band.input + (step)*TILE_BYTES, band.stride); \
        MULTIPLY_VECTOR(0, inputs, 6)                                   \
        MULTIPLY_VECTOR(1, inputs, 7)                                   \
        MULTIPLY_VECTOR(2, inputs, 6)                                   \
        MULTIPLY_VECTOR(3, inputs, 7)                                   \
    }

typedef struct band_product {
    bool of_bytes;
    const char *input;
    size_t stride;
    const char *weights;
    size_t steps; /* of TILE_BYTES of input */
    size_t first_vector, vectors;
} band_product;

INLINE void multiply_band_in_tiles(band_product band, char sums[BAND][LINE]) {
    tile_zero(0);
    tile_zero(1);
    tile_zero(2);
    tile_zero(3);
    for (size_t step = 0; step < band.steps; step += 2) {
        MULTIPLY_STEP(4, step)
        MULTIPLY_STEP(5, step + 1)
    }
    tile_store(0, sums[0], LINE);
    tile_store(1, sums[0] + TILE_BYTES, LINE);
    tile_store(2, sums[0] + 2 * (size_t)TILE_BYTES, LINE);
    tile_store(3, sums[0] + 3 * (size_t)TILE_BYTES, LINE);
}

/* Returns the panel's next block. */
INLINE const char *unpack_block(panel_format format, const char *block, size_t depth, char *lines) {
    if (panel_is_bf16(format)) {
        size_t filled = divide_up(depth, 2) * LINE;
        expand_compact(false, block, depth, lines);
        memset(lines + filled, 0, round_up(filled, (size_t)BAND * LINE) - filled);
        return block + panel_bytes(format, depth);
    }
    const size_t bits = panel_bits(format);
    block += PANEL * sizeof(uint16_t);
    for (size_t k = 0; k < panel_depth(format, depth);
         k += UNIT_DEPTH, lines += UNIT_QUADS * (size_t)LINE) {
        UNROLL for (size_t v = 0; v < PANEL_VECTORS; v++, block += unit_bytes(bits)) {
            UNROLL for (size_t quad = 0; quad < UNIT_QUADS; quad++)
                words_store(lines + quad * LINE + v * TILE_BYTES, load_quad(bits, block, quad));
        }
    }
    return block;
}

/* Adds a row's sums to its output. `input` and `block` are where those of the block begin. */
INLINE void merge_row(const band_product *band, const char *sums, const char *input,
                      const char *block, float *output) {
    UNROLL for (size_t v = 0; v < PANEL_VECTORS; v++, output += LANES, sums += TILE_BYTES) {
        if (v < band->first_vector || v >= band->vectors) continue;
        if (!band->of_bytes) {
            vec_store(output, vec_add(vec_load((const float *)sums), vec_load(output)));
            continue;
        }
        vec scales = vec_from_bf16(words_load(block + v / 2 * sizeof(words)), (int)(v % 2));
        vec sum =
            vec_multiply(vec_from_integers(words_add(words_load(sums), first_sums(input))), scales);
        vec_store(output, vec_fma(sum, vec_from_bits(splat_word(input)), vec_load(output)));
    }
}

INLINE void start_rows(const product *work) {
    tile all = {.input_stride = work->input_stride, .start = work->start};
    for (size_t row = 0; !work->resume && row < work->rows; row++)
        for (size_t v = work->first_vector; v * LANES < work->columns; v++)
            vec_store(work->output + row * work->output_stride + v * LANES, tile_start(&all, row));
}

INLINE void multiply_on_amx(panel_format format, const product *given) {
    const product work = *given;
    if (!work.rows) return;
    alignas(CACHE_LINE) char lines[DEPTH_STEP / 2 * LINE], sums[BAND][LINE];
    const size_t bands = divide_up(work.rows, BAND), height = divide_up(work.rows, bands);
    band_product band = {.of_bytes = panel_is_integer(format),
                         .stride = work.input_stride,
                         .weights = lines,
                         .first_vector = work.first_vector,
                         .vectors = divide_up(work.columns, LANES)};
    const size_t header = band.of_bytes ? sizeof(input_scale) : 0;
    const char *block = work.panel, *input = work.input;
    start_rows(&work);
    configure_for(height);
    for (size_t k = 0; k < work.depth; k += DEPTH_STEP) {
        size_t depth = min_size(DEPTH_STEP, work.depth - k);
        const char *following = unpack_block(format, block, depth, lines);
        const char *ahead = k + depth < work.depth || !work.next ? following : work.next;
        size_t share = divide_up((size_t)(following - block), bands * CACHE_LINE);
        band.steps = divide_up(band.of_bytes ? depth : 2 * depth, TILE_BYTES);
        for (size_t row = 0; row < work.rows; ahead += share * CACHE_LINE) {
            // The last band reaches back over rows that are done, so that all have one height.
            size_t top = min_size(row, work.rows - height);
            band.input = input + top * work.input_stride + header;
            prefetch_lines(ahead, share);
            multiply_band_in_tiles(band, sums);
            for (; row < top + height; row++)
                merge_row(&band, sums[row - top], input + row * work.input_stride, block,
                          work.output + row * work.output_stride);
        }
        input += header + band.steps * TILE_BYTES;
        block = following;
    }
    tile_release();
}

#define DEFINE_ON_AMX(name, format)         \
    static void name(const product *work) { \
        multiply_on_amx(format, work);      \
    }

DEFINE_ON_AMX(multiply_bf16_on_amx, PANEL_BF16_ROUNDED)
DEFINE_ON_AMX(multiply_int8_on_amx, PANEL_INT8)
DEFINE_ON_AMX(multiply_int6_on_amx, PANEL_INT6)
DEFINE_ON_AMX(multiply_int4_on_amx, PANEL_INT4)

INLINE double spin_tiles(bool of_bytes, size_t rounds) {
    rounds = divide_up(rounds, 4); // a round takes 64 cycles
    configure_for(BAND);
    for (size_t round = 0; of_bytes && round < rounds; round++) {
        tile_dot_bytes(0, 4, 6);
        tile_dot_bytes(1, 4, 7);
        tile_dot_bytes(2, 5, 6);
        tile_dot_bytes(3, 5, 7);
    }
    for (size_t round = 0; !of_bytes && round < rounds; round++) {
        tile_dot_pairs(0, 4, 6);
        tile_dot_pairs(1, 4, 7);
        tile_dot_pairs(2, 5, 6);
        tile_dot_pairs(3, 5, 7);
    }
    tile_release();
    return (of_bytes ? 8.0 : 4.0) * BAND * LANES * TILE_BYTES * (double)rounds;
}

static double spin_byte_tiles(size_t rounds) {
    return spin_tiles(true, rounds);
}

static double spin_pair_tiles(size_t rounds) {
    return spin_tiles(false, rounds);
}

/* The set must have VNNI's integer multipliers, and pair its inputs as bf16. Those multipliers keep
 * up with memory, so they still serve a few rows. */
static void use_amx(kernels *set) {
    void (*const multiplies[PANEL_FORMATS])(const product *) = {
        [PANEL_BF16_ROUNDED] = multiply_bf16_on_amx,
        [PANEL_INT8] = multiply_int8_on_amx,
        [PANEL_INT6] = multiply_int6_on_amx,
        [PANEL_INT4] = multiply_int4_on_amx};
    for (panel_format format = 0; format < PANEL_FORMATS; format++) {
        multiplier *kernel = &set->formats[format];
        if (!multiplies[format]) continue;
        kernel->expand = NULL;
        kernel->multiply_many = multiplies[format];
        kernel->rounds_its_own_way = panel_is_bf16(format);
        if (kernel->rounds_its_own_way) kernel->multiply = kernel->multiply_many;
        kernel->spin = panel_is_bf16(format) ? spin_pair_tiles : spin_byte_tiles;
    }
}
