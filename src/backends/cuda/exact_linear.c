#include "backends/cuda/exact_linear.h"

#include "backends/cuda/kernels/exact_tilings.h"
#include "base/size.h"

enum { FORMATS = FORMAT_BF16 + 1, SCHEDULERS = 4 /* in a processor */ };

typedef struct exact_tiling {
    const char *name;
    const char *kernels[FORMATS];
    size_t rows, columns; /* of a thread */
    size_t down, across;
    size_t depth, f32_depth, stages, spare;
} exact_tiling;

#define NAME_OF(rows, columns, down, across) #rows "x" #columns "_" #down "x" #across
#define KERNELS_OF(family, name)                                                \
    {                                                                           \
        [FORMAT_F32] = family "_f32_" name, [FORMAT_F16] = family "_f16_" name, \
        [FORMAT_BF16] = family "_bf16_" name                                    \
    }
#define LIST_IN(family, rows, columns, down, across, ...)      \
    {NAME_OF(rows, columns, down, across),                     \
     KERNELS_OF(family, NAME_OF(rows, columns, down, across)), \
     rows,                                                     \
     columns,                                                  \
     down,                                                     \
     across,                                                   \
     __VA_ARGS__},
#define LIST_TILING(...) LIST_IN("exact", __VA_ARGS__)
#define LIST_GROUPED(...) LIST_IN("exact_grouped", __VA_ARGS__)

static const exact_tiling tilings[] = {EXACT_TILINGS(LIST_TILING)};
static const exact_tiling grouped_tilings[] = {EXACT_GROUPED_TILINGS(LIST_GROUPED)};

size_t exact_packed_bytes(const weight_view *view, float_format format) {
    size_t steps = divide_up((size_t)view->columns, (size_t)exact_step(format));
    return round_up((size_t)view->rows, EXACT_PANEL) * steps * PIECE_BYTES;
}

void exact_pack(gpu_stream *stream, const weight_view *view, float_format format, void *packed) {
    exact_pack_arguments job = {.view = *view,
                                .format = format,
                                .packed = packed,
                                .pieces = exact_packed_bytes(view, format) / PIECE_BYTES};
    gpu_grid grid = {.x = divide_up(job.pieces, EXACT_PACK_THREADS), .threads = EXACT_PACK_THREADS};
    gpu_launch(stream, "exact_pack", grid, &job);
}

size_t exact_tiling_count(void) {
    return COUNT_OF(tilings);
}

const char *exact_tiling_name(size_t tiling) {
    return tilings[tiling].name;
}

/* The job's parts of one format, which may be none. */
static exact_linear_job parts_in(const exact_linear_job *job, float_format format) {
    exact_linear_job some = {.input = job->input, .rows = job->rows, .depth = job->depth};
    for (int i = 0; i < job->part_count; i++)
        if (job->parts[i].format == format) some.parts[some.part_count++] = job->parts[i];
    return some;
}

static gpu_grid grid_of(const exact_linear_job *job, float_format format,
                        const exact_tiling *tile) {
    size_t rows = tile->rows * tile->down;
    size_t columns = tile->columns * tile->across;
    size_t across = 0;
    for (int i = 0; i < job->part_count; i++)
        if (job->parts[i].format == format)
            across += (size_t)exact_tiles_across(&job->parts[i], (int)columns);
    size_t depth = format == FORMAT_F32 ? tile->f32_depth : tile->depth;
    size_t stage = depth / (size_t)exact_step(format) * columns * PIECE_BYTES +
                   rows * (depth + INPUT_PADDING) * sizeof(float);
    size_t sums = rows * (columns + SUMS_PADDING) * sizeof(float);
    return (gpu_grid){.x = across * divide_up((size_t)job->rows, rows),
                      .threads = tile->down * tile->across + tile->spare,
                      .shared = max_size(tile->stages * stage, sums)};
}

bool exact_tiling_fits(const gpu *card, const exact_linear_job *job, size_t tiling) {
    for (int i = 0; i < job->part_count; i++)
        if (grid_of(job, job->parts[i].format, &tilings[tiling]).shared >
            gpu_get_info(card)->shared_limit)
            return false;
    return true;
}

/* A rough count of the cycles that the busiest processor takes for eight values of k: the longest
 * of a chain's latency, issuing instructions, reading shared memory, and fetching. */
static size_t launch_cycles(const gpu_info *card, const exact_linear_job *job, float_format format,
                            const exact_tiling *tile) {
    enum { DEPTH = 8, LATENCY = 4, SHARED_BYTES = 128, FETCHED_BYTES = 24 };
    gpu_grid grid = grid_of(job, format, tile);
    size_t blocks = divide_up(grid.x, card->processors);
    size_t resident = max_size(min_size(blocks, card->shared_limit / grid.shared), 1);
    size_t warps = tile->down * tile->across / WARP;
    size_t input_loads = tile->rows * DEPTH / 4;
    size_t weight_loads = tile->columns * DEPTH / (size_t)exact_step(format);
    size_t widenings = format == FORMAT_F32 ? 0 : tile->columns * DEPTH;
    size_t instructions =
        tile->rows * tile->columns * DEPTH + widenings + input_loads + weight_loads;
    size_t bytes = min_size(tile->rows * tile->down, (size_t)job->rows) * DEPTH * sizeof(float) +
                   weight_loads * tile->across * PIECE_BYTES;

    size_t chain = divide_up(blocks, resident) * DEPTH * LATENCY;
    size_t issuing = instructions * divide_up(blocks * warps, SCHEDULERS);
    size_t wavefronts = 2 * input_loads + (tile->down == 1 ? 4 : 2) * weight_loads;
    size_t reading = blocks * (warps * wavefronts + bytes / SHARED_BYTES);
    size_t fetching = blocks * bytes / FETCHED_BYTES;
    size_t longest = max_size(max_size(chain, issuing), max_size(reading, fetching));
    // They never overlap perfectly.
    return longest + (issuing + reading + fetching) / 4;
}

/* SIZE_MAX if it does not fit. */
static size_t job_cycles(const gpu *card, const exact_linear_job *job, size_t tiling) {
    if (!exact_tiling_fits(card, job, tiling)) return SIZE_MAX;
    size_t cycles = 0;
    for (int format = 0; format < FORMATS; format++)
        cycles += launch_cycles(gpu_get_info(card), job, (float_format)format, &tilings[tiling]);
    return cycles;
}

size_t exact_default_tiling(const gpu *card, const exact_linear_job *job) {
    size_t best = 0;
    size_t fewest = SIZE_MAX;
    for (size_t tiling = 0; tiling < COUNT_OF(tilings); tiling++) {
        size_t cycles = job_cycles(card, job, tiling);
        if (cycles >= fewest) continue;
        best = tiling;
        fewest = cycles;
    }
    return best;
}

bool exact_tiling_suits(const gpu *card, const exact_linear_job *job, size_t tiling) {
    size_t fewest = job_cycles(card, job, exact_default_tiling(card, job));
    return job_cycles(card, job, tiling) <= fewest + fewest * 3 / 4;
}

void exact_linear(gpu_stream *stream, const exact_linear_job *job, size_t tiling) {
    for (int i = 0; i < FORMATS; i++) {
        float_format format = (float_format)i;
        exact_linear_job some = parts_in(job, format);
        gpu_launch(stream, tilings[tiling].kernels[format], grid_of(job, format, &tilings[tiling]),
                   &some);
    }
}

/* The lowest that the products fit, or else the highest. */
static const exact_tiling *grouped_tiling(const product_list *list, size_t rows) {
    const exact_tiling *tile = grouped_tilings;
    while (tile + 1 < grouped_tilings + COUNT_OF(grouped_tilings) &&
           !products_fit(list, rows, tile->rows * tile->down))
        tile++;
    return tile;
}

size_t exact_grouped_height(const product_list *list, size_t rows) {
    const exact_tiling *tile = grouped_tiling(list, rows);
    return tile->rows * tile->down;
}

void exact_grouped(gpu_stream *stream, const exact_linear_job *job) {
    size_t rows = (size_t)job->rows;
    const exact_tiling *tile = grouped_tiling(&job->products, rows);
    gpu_grid grid = grid_of(job, job->parts->format, tile);
    grid.x = product_block_count(&job->products, rows, tile->rows * tile->down);
    grid.y = (size_t)exact_tiles_across(job->parts, (int)(tile->columns * tile->across));
    gpu_launch(stream, tile->kernels[job->parts->format], grid, job);
}
