#include "backends/cuda/matmul.h"

#include "base/size.h"

size_t matmul_packed_bytes(int bits, int tiles, int groups) {
    return (size_t)tiles * (size_t)groups * (size_t)GROUP_BYTES(bits);
}

void matmul_pack(gpu_stream *stream, const pack_arguments *job) {
    gpu_grid grid = {.x = divide_up((size_t)job->count, PACK_THREADS),
                     .y = (size_t)job->groups,
                     .threads = PACK_THREADS};
    gpu_launch(stream, "pack_tiles", grid, job);
}

/* A lone row has one warp for each tile of each slice. Narrower weights take longer to widen, so
 * they need more warps to keep memory busy. Slices cost a prompt a little, so there are few. */
void matmul_choose_slices(int bits, bool may_slice, matmul_arguments *job) {
    enum { LEAST_SLICE_GROUPS = 8 };
    size_t warps = bits == 16 ? 256 : bits == 8 ? 768 : 1536;
    size_t groups = (size_t)job->groups;
    size_t most = may_slice ? min_size(MOST_SLICES, groups / LEAST_SLICE_GROUPS) : 1;
    size_t slices = max_size(1, min_size(most, warps / (size_t)job->tiles));
    job->slice_groups = (int)divide_up(groups, slices);
    job->slices = (int)divide_up(groups, (size_t)job->slice_groups);
}

bool matmul_curve(activation activate, activation_curve *curve) {
    *curve = (activation_curve){0};
    switch (activate) {
    case ACTIVATION_NONE: return true;
    case ACTIVATION_RELU: curve->rectifies = true; return true;
    case ACTIVATION_RELU_SQUARED: curve->rectifies = curve->squares = true; return true;
    case ACTIVATION_SILU: curve->a = 1; return true;
    case ACTIVATION_GELU_TANH:
        *curve = (activation_curve){.a = 1.59576912F, .b = 0.0713548163F};
        return true;
    case ACTIVATION_GELU: // a minimax fit, far closer than the bf16 that it is rounded to
        *curve = (activation_curve){.a = 1.59501575F, .b = 0.0740113075F, .c = -7.03035972e-4F};
        return true;
    case ACTIVATION_QUICK_GELU: curve->a = 1.702F; return true;
    case ACTIVATION_TANH:
    case ACTIVATION_SIGMOID:
    case ACTIVATION_SOFTPLUS:
    case ACTIVATIONS: break;
    }
    return false;
}

/* ---- Tilings ---- */

typedef struct matmul_tiling {
    const char *kernel;
    int bits;
    size_t tiles, rows; /* of a block */
    size_t threads, shared;
} matmul_tiling;

#define ENTRY(family, b, warp_tiles, octets, across, down, groups, stages, spare)          \
    {.kernel = family "_" #b "_" #warp_tiles "_" #octets "_" #across "_" #down "_" #groups \
                      "_" #stages "_" #spare,                                              \
     .bits = (b),                                                                          \
     .tiles = (size_t)(warp_tiles) * (across),                                             \
     .rows = (size_t)(octets) * (down)*OCTET,                                              \
     .threads = (size_t)((spare) + (across) * (down)) * WARP,                              \
     .shared =                                                                             \
         (size_t)(stages)*STAGE_BYTES(b, (warp_tiles) * (across), (octets) * (down), groups)},
#define MMA_ENTRY(...) ENTRY("mma", __VA_ARGS__)
#define GROUPED_ENTRY(...) ENTRY("grouped", __VA_ARGS__)

// clang-format off
static const matmul_tiling tilings[] = {
    MMA_TILINGS_16(MMA_ENTRY)
    MMA_TILINGS_8(MMA_ENTRY)
    MMA_TILINGS_4(MMA_ENTRY)
};

static const matmul_tiling grouped_tilings[] = {
    GROUPED_TILINGS(GROUPED_ENTRY, 16)
    GROUPED_TILINGS(GROUPED_ENTRY, 8)
    GROUPED_TILINGS(GROUPED_ENTRY, 4)
};
// clang-format on

size_t matmul_tiling_count(void) {
    return COUNT_OF(tilings);
}

const char *matmul_tiling_name(size_t tiling) {
    return tilings[tiling].kernel;
}

bool matmul_tiling_fits(const matmul_site *site, size_t tiling) {
    const matmul_tiling *shape = &tilings[tiling];
    return shape->bits == site->bits && shape->shared <= gpu_get_info(site->card)->shared_limit;
}

bool matmul_tiling_suits(const matmul_site *site, size_t tiling) {
    const matmul_tiling *shape = &tilings[tiling];
    size_t rows = round_up((size_t)site->job->rows, OCTET);
    bool mostly_idle = shape->rows >= 2 * rows;
    bool rereads_weights = 4 * shape->rows < min_size(rows, 256);
    return matmul_tiling_fits(site, tiling) && !mostly_idle && !rereads_weights;
}

static size_t blocks_of(const matmul_tiling *shape, const matmul_arguments *job) {
    return divide_up((size_t)job->rows, shape->rows) * divide_up((size_t)job->tiles, shape->tiles) *
           (size_t)job->slices;
}

/* Roughly the bytes that the busiest processor copies, which is what a matmul mostly waits for. */
static size_t estimate(const matmul_site *site, const matmul_tiling *shape) {
    size_t rows = min_size(shape->rows, (size_t)site->job->rows);
    size_t bytes = shape->tiles * (size_t)GROUP_BYTES(shape->bits) + rows * TILE_DEPTH * 2;
    size_t waves = divide_up(blocks_of(shape, site->job), gpu_get_info(site->card)->processors);
    return waves * bytes;
}

size_t matmul_default_tiling(const matmul_site *site) {
    size_t best = 0;
    size_t least = SIZE_MAX;
    for (size_t i = 0; i < COUNT_OF(tilings); i++) {
        size_t cost = matmul_tiling_suits(site, i) ? estimate(site, &tilings[i]) : SIZE_MAX;
        if (cost >= least) continue;
        best = i;
        least = cost;
    }
    return best;
}

static void launch_tiling(gpu_stream *stream, const matmul_arguments *job,
                          const matmul_tiling *shape, size_t blocks_down) {
    gpu_grid grid = {.x = blocks_down,
                     .y = divide_up((size_t)job->tiles, shape->tiles),
                     .z = (size_t)job->slices,
                     .threads = shape->threads,
                     .shared = shape->shared};
    gpu_launch(stream, shape->kernel, grid, job);
}

void launch_matmul(gpu_stream *stream, const matmul_arguments *job, size_t tiling) {
    const matmul_tiling *shape = &tilings[tiling];
    launch_tiling(stream, job, shape, divide_up((size_t)job->rows, shape->rows));
}

/* The lowest that the products fit, or else the highest. */
static const matmul_tiling *grouped_tiling(const product_list *list, size_t rows, int bits) {
    const matmul_tiling *found = grouped_tilings;
    for (size_t i = 0; i < COUNT_OF(grouped_tilings); i++) {
        if (grouped_tilings[i].bits != bits) continue;
        found = &grouped_tilings[i];
        if (products_fit(list, rows, found->rows)) break;
    }
    return found;
}

size_t grouped_height(const product_list *list, size_t rows) {
    return grouped_tiling(list, rows, 16)->rows;
}

void launch_grouped(gpu_stream *stream, const matmul_arguments *job, int bits) {
    size_t rows = (size_t)job->rows;
    const matmul_tiling *shape = grouped_tiling(&job->products, rows, bits);
    launch_tiling(stream, job, shape, product_block_count(&job->products, rows, shape->rows));
}
