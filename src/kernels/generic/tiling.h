/* Covers a product with tiles. A tile keeps rows × vectors of sums in registers, and broadcasts
 * each input across the columns. So a sum's chain is the same in a tile of any shape. */
#pragma once

enum {
    STREAM_AHEAD = 4096,                    /* bytes, when memory is read just once */
    MOST_ROUNDS = UNIT_DEPTH / 4,           /* that are prefetched at a time */
    FEW_REGISTERS = TILE_SUMS == TILE_ROWS, /* the tallest tile is one vector wide */
};

typedef struct tile {
    const char *input;
    size_t input_stride;
    const char *panel;
    size_t panel_stride;
    size_t depth;
    size_t vector; /* the first that it covers */
    float *output;
    size_t output_stride;
    bool resume;
    const char *start;
    const float *scales;
    const char *prefetch; /* moves on by `prefetch_step` in each round of the inner loop */
    size_t prefetch_step;
    const char *prefetch_end; /* where a lone tile goes on to the next */
    const char *prefetch_next;
} tile;

/* What a tile's code is specialised for. */
typedef struct tile_shape {
    panel_format format;
    bool expanded; /* to plain bf16, or to 8 bits */
    bool alone;    /* no other tile shares the prefetching */
    size_t rows;
    size_t vectors;
} tile_shape;

INLINE void multiply_tile(tile_shape shape, tile t);

/* A round of the inner loop covers two values of k, or four if they are bytes. */
INLINE size_t round_depth(panel_format format) {
    return panel_input_group(format) ? 4 : 2;
}

/* A tile fetches as much as it reads, except that two lines do for one round of a shared panel. */
INLINE void prefetch_rounds(tile_shape shape, size_t rounds, tile *t) {
    size_t weights = rounds * round_depth(shape.format) * shape.vectors * LANES;
    size_t lines = divide_up(weights * panel_bits(shape.format) / 8, CACHE_LINE);
    if (!shape.alone && rounds == 1) lines = FEW_REGISTERS ? min_size(lines, 2) : 2;
    UNROLL for (size_t line = 0; line < lines; line++)
        __builtin_prefetch(t->prefetch + line * CACHE_LINE, 0, 2);
    t->prefetch += rounds * t->prefetch_step;
    if (shape.alone && t->prefetch == t->prefetch_end) t->prefetch = t->prefetch_next;
}

/* Bandwidth is highest when prefetches are one steady stream, which runs just ahead of the reading
 * and goes on into the next panel. */
INLINE void stream_ahead(size_t bytes, size_t rounds, tile *t) {
    t->prefetch_step = divide_up(bytes, rounds);
    if (bytes <= STREAM_AHEAD) return;
    t->prefetch_next = t->prefetch;
    t->prefetch = t->panel + STREAM_AHEAD;
    t->prefetch_end = t->prefetch + round_up(bytes - STREAM_AHEAD, MOST_ROUNDS * t->prefetch_step);
}

/* The most vectors that a tile of this height has registers for: 4, 2 or 1. */
INLINE size_t widest_tile(tile_shape shape, size_t rows) {
    if (rows * 4 <= TILE_SUMS) return 4;
    bool restores = panel_is_bf16(shape.format) && !shape.expanded; // which takes registers too
    return rows * 2 <= TILE_SUMS && !(FEW_REGISTERS && restores) ? 2 : 1;
}

/* Covers the columns with the widest tiles that fit. */
INLINE void multiply_band(tile_shape shape, size_t first, size_t vectors, tile *t) {
    t->vector = first;
    UNROLL for (size_t width = PANEL_VECTORS; width; width /= 2) {
        if (width > widest_tile(shape, shape.rows)) continue;
        // Half a panel of codes is rare, and its tiles are slow to compile.
        if (panel_is_coded(shape.format) && width > 1 && width < widest_tile(shape, shape.rows))
            continue;
        shape.vectors = width;
        for (; t->vector + width <= vectors; t->vector += width) {
            multiply_tile(shape, *t);
            t->prefetch += t->depth / round_depth(shape.format) * t->prefetch_step;
        }
    }
}

INLINE void multiply_in_tiles(panel_format format, bool expanded, const product *work) {
    if (work->rows == 0) return;
    const tile_shape kind = {.format = format, .expanded = expanded};
    size_t vectors = divide_up(work->columns, LANES);
    size_t bands = divide_up(work->rows, TILE_ROWS);
    size_t tiles = bands * divide_up(vectors - work->first_vector,
                                     widest_tile(kind, divide_up(work->rows, bands)));
    tile t = {.input_stride = work->input_stride,
              .panel = work->panel,
              .panel_stride = work->panel_stride ? work->panel_stride
                                                 : PANEL * (expanded ? 16 : panel_bits(format)) / 8,
              .depth = panel_input_group(format) ? panel_depth(format, work->depth) : work->depth,
              .output_stride = work->output_stride,
              .resume = work->resume,
              .scales = work->scales,
              .prefetch = work->next ? work->next : work->panel};
    size_t rounds = divide_up(t.depth, round_depth(format));
    if (work->next) t.prefetch_step = divide_up(work->next_bytes, tiles * rounds);
    bool alone = (!expanded || panel_is_coded(format)) && tiles == 1 &&
                 vectors - work->first_vector == PANEL_VECTORS;
    if (alone && !expanded)
        stream_ahead(work->panel_stride ? t.depth * t.panel_stride
                                        : panel_bytes(format, work->depth),
                     rounds, &t);
    for (size_t row = 0; bands; bands--) {
        size_t rows = divide_up(work->rows - row, bands); // even bands waste the fewest loads
        t.input = (const char *)work->input + row * work->input_stride;
        if (work->start) t.start = (const char *)work->start + row * work->input_stride;
        t.output = work->output + row * work->output_stride;
        UNROLL for (size_t height = 1; height <= TILE_ROWS; height++) {
            if (rows != height) continue;
            if (alone && widest_tile(kind, height) == PANEL_VECTORS)
                multiply_tile(
                    (tile_shape){
                        .format = format, .alone = true, .rows = height, .vectors = PANEL_VECTORS},
                    t);
            else
                multiply_band((tile_shape){.format = format, .expanded = expanded, .rows = height},
                              work->first_vector, vectors, &t);
        }
        row += rows;
    }
}

/* A tile's rows of input, as two pointers and a stride. Left to itself, GCC keeps a pointer for
 * each row, and reloads most of them from the stack in every round. */
typedef struct input_rows {
    const char *upper;
    const char *lower;
    size_t stride;
} input_rows;

enum { UPPER_ROWS = 3 };

INLINE input_rows tile_inputs(tile_shape shape, const tile *t) {
    size_t lower = shape.rows > UPPER_ROWS ? UPPER_ROWS * t->input_stride : 0;
    return (input_rows){.upper = t->input, .lower = t->input + lower, .stride = t->input_stride};
}

INLINE const char *input_row(const input_rows *inputs, size_t row) {
    return row < UPPER_ROWS ? inputs->upper + row * inputs->stride
                            : inputs->lower + (row - UPPER_ROWS) * inputs->stride;
}

INLINE void advance_inputs(tile_shape shape, input_rows *inputs, size_t bytes) {
    inputs->upper += bytes;
    inputs->lower += bytes;
    if (shape.rows > UPPER_ROWS)
        __asm__("" : "+r"(inputs->upper), "+r"(inputs->lower), "+r"(inputs->stride));
}

INLINE float *tile_output(const tile *t, size_t row, size_t vector) {
    return t->output + row * t->output_stride + (t->vector + vector) * LANES;
}

INLINE words splat_word(const char *memory) {
    uint32_t word = 0;
    memcpy(&word, memory, sizeof word);
    return words_splat(word);
}

INLINE vec tile_start(const tile *t, size_t row) {
    return t->start ? vec_from_bits(splat_word(t->start + row * t->input_stride)) : vec_splat(0);
}
