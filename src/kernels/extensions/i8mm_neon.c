/* The matmul of bytes on Arm's instruction for matrices. It multiplies two rows by two columns,
 * eight deep, which is twice what a dot product does. Its sums are exact, so it has the others'
 * bits. */
#include "kernels/vector/neon.h"

#include "kernels/generic/tiles.h"

enum { MOST_PAIRS = TILE_ROWS / 2, COLUMN_PAIRS = LANES / 2 };

/* The sums are those of the first row with both columns, and then of the second. */
INLINE uint32x4_t multiply_matrices(uint32x4_t sums, uint32x4_t rows, uint32x4_t columns) {
    __asm__(".arch armv8.2-a+i8mm\n\tsmmla %0.4s, %1.16b, %2.16b"
            : "+w"(sums)
            : "w"(rows), "w"(columns));
    return sums;
}

/* Pairs of rows times one vector of columns, over one group. */
typedef struct group_product {
    const char *inputs[TILE_ROWS]; /* at each row's input_scale */
    const char *block;
    size_t depth;
    size_t vector;
} group_product;

INLINE void sum_group(size_t pairs, const group_product *work,
                      uint32x4_t sums[MOST_PAIRS][COLUMN_PAIRS]) {
    const uint32x4_t bias = vdupq_n_u32(0x80808080);
    const char *units = work->block + PANEL * sizeof(uint16_t) + work->vector * unit_bytes(8);
    for (size_t k = 0; k < work->depth; k += 8) {
        const uint32_t *quads = (const uint32_t *)(units + k / UNIT_DEPTH * UNIT_DEPTH * PANEL +
                                                   k % UNIT_DEPTH * LANES);
        uint32x4_t rows[MOST_PAIRS];
        UNROLL for (size_t p = 0; p < pairs; p++) {
            const size_t at = sizeof(input_scale) + k;
            rows[p] = vreinterpretq_u32_u8(
                vcombine_u8(vld1_u8((const uint8_t *)work->inputs[2 * p] + at),
                            vld1_u8((const uint8_t *)work->inputs[2 * p + 1] + at)));
        }
        UNROLL for (size_t part = 0; part < 4; part++) {
            uint32x4_t first = veorq_u32(vld1q_u32(quads + 4 * part), bias);
            uint32x4_t second = veorq_u32(vld1q_u32(quads + LANES + 4 * part), bias);
            const uint32x4_t columns[2] = {vzip1q_u32(first, second), vzip2q_u32(first, second)};
            UNROLL for (size_t i = 0; i < 2 * pairs; i++) {
                uint32x4_t *sum = &sums[i / 2][2 * part + i % 2];
                *sum = multiply_matrices(*sum, rows[i / 2], columns[i % 2]);
            }
        }
    }
}

INLINE words sums_of_row(const uint32x4_t sums[COLUMN_PAIRS], bool second) {
    words row;
    UNROLL for (size_t part = 0; part < 4; part++) {
        uint64x2_t left = vreinterpretq_u64_u32(sums[2 * part]),
                   right = vreinterpretq_u64_u32(sums[2 * part + 1]);
        row.part[part] =
            vreinterpretq_u32_u64(second ? vzip2q_u64(left, right) : vzip1q_u64(left, right));
    }
    return row;
}

/* `t` has the band's rows. An odd last one is paired with itself. */
INLINE void multiply_pairs_of_rows(size_t pairs, size_t rows, tile *t) {
    group_product work = {.block = t->panel, .vector = t->vector};
    UNROLL for (size_t r = 0; r < 2 * pairs; r++) {
        work.inputs[r] = t->input + min_size(r, rows - 1) * t->input_stride;
        if (!t->resume && r < rows) vec_store(tile_output(t, r, 0), tile_start(t, r));
    }
    for (size_t k = 0; k < t->depth;
         k += GROUP_DEPTH, work.block += panel_bytes(PANEL_INT8, GROUP_DEPTH)) {
        uint32x4_t sums[MOST_PAIRS][COLUMN_PAIRS] = {0};
        work.depth = min_size(GROUP_DEPTH, t->depth - k);
        prefetch_lines(t->prefetch, t->prefetch_step);
        t->prefetch += t->prefetch_step * CACHE_LINE;
        sum_group(pairs, &work, sums);
        vec scales = vec_from_bf16(words_load(work.block + t->vector / 2 * sizeof(words)),
                                   (int)(t->vector % 2));
        UNROLL for (size_t r = 0; r < 2 * pairs; r++) {
            if (r == rows) break;
            vec sum = vec_multiply(vec_from_integers(sums_of_row(sums[r / 2], r % 2)), scales);
            float *output = tile_output(t, r, 0);
            vec_store(output,
                      vec_fma(sum, vec_from_bits(splat_word(work.inputs[r])), vec_load(output)));
        }
        UNROLL for (size_t r = 0; r < 2 * pairs; r++) work.inputs[r] +=
            sizeof(input_scale) + GROUP_DEPTH;
    }
}

static void multiply_on_i8mm(const product *work) {
    size_t vectors = divide_up(work->columns, LANES);
    tile t = {.input_stride = work->input_stride,
              .panel = work->panel,
              .depth = panel_depth(PANEL_INT8, work->depth),
              .output_stride = work->output_stride,
              .resume = work->resume,
              .prefetch = work->next};
    size_t groups = divide_up(work->rows, TILE_ROWS) * vectors * divide_up(t.depth, GROUP_DEPTH);
    if (work->next && groups) t.prefetch_step = divide_up(work->next_bytes, groups * CACHE_LINE);
    for (size_t row = 0; row < work->rows; row += TILE_ROWS) {
        size_t rows = min_size(TILE_ROWS, work->rows - row);
        t.input = (const char *)work->input + row * work->input_stride;
        if (work->start) t.start = (const char *)work->start + row * work->input_stride;
        t.output = work->output + row * work->output_stride;
        for (t.vector = work->first_vector; t.vector < vectors; t.vector++) {
            UNROLL for (size_t pairs = 1; pairs <= MOST_PAIRS; pairs++) {
                if (divide_up(rows, 2) == pairs) multiply_pairs_of_rows(pairs, rows, &t);
            }
        }
    }
}

static double spin_matrices(size_t rounds) {
    enum { SUMS = MOST_PAIRS * COLUMN_PAIRS };
    uint32x4_t sums[SUMS];
    UNROLL for (size_t i = 0; i < SUMS; i++) sums[i] = vec_bits(unknown_lanes()).part[0];
    words total = words_splat(0);
    for (size_t round = 0; round < rounds; round++) {
        UNROLL for (size_t i = 0; i < SUMS; i++) sums[i] =
            multiply_matrices(sums[i], total.part[1], total.part[1]);
    }
    UNROLL for (size_t i = 0; i < SUMS; i++) total.part[0] = vaddq_u32(total.part[0], sums[i]);
    keep_alive(vec_from_integers(total));
    return 64.0 * SUMS * (double)rounds;
}

void extend_with_i8mm(kernels *set) {
    for (panel_format format = PANEL_INT8; format <= PANEL_INT4; format++) {
        set->formats[format].multiply_many = multiply_on_i8mm;
        set->formats[format].spin = spin_matrices;
    }
}
