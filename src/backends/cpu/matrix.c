#include "backends/cpu/matrix.h"

#include "backends/cpu/region.h"
#include "base/array.h"

#include <stdalign.h>
#include <stdatomic.h>

void read_weights(const kernels *set, const weight *view, size_t row, size_t first, size_t count,
                  float *out) {
    weight part = weight_columns(*view, first, count);
    if (view->column_stride == 1 && view->type == DTYPE_BF16)
        set->widen_bf16(weight_row(&part, row), count, out);
    else if (view->column_stride == 1 && view->type == DTYPE_F16)
        set->widen_f16(weight_row(&part, row), count, out);
    else
        weight_read_row(&part, row, out);
}

static bool same_list(const void *a, const void *b, size_t bytes) {
    return a == b || (a && b && memcmp(a, b, bytes) == 0);
}

bool matrices_share_input(const kernels *set, const matrix *a, const matrix *b) {
    const multiplier *of_a = &set->formats[a->format];
    const multiplier *of_b = &set->formats[b->format];
    size_t depth = a->source->columns;
    if (b->source->columns != depth || (a->order && a->source->stack != b->source->stack))
        return false;
    return of_a->prepare == of_b->prepare && of_a->short_sum == of_b->short_sum &&
           a->center == b->center && same_list(a->balance, b->balance, depth * sizeof(float)) &&
           same_list(a->order, b->order, weight_matrices(a->source) * depth * sizeof(uint32_t));
}

static bool stored_by_columns(const weight *view) {
    return weight_lies_by_columns(view) && view->run == view->rows;
}

enum { READ_DEPTH = 4 * DEPTH_STEP };

/* Up to LANES rows from depth k on, as [k][LANES]. */
static void read_tile(const kernels *set, const weight *view, size_t first, size_t k, size_t depth,
                      float *tile) {
    size_t rows = min_size(LANES, view->rows - min_size(first, view->rows));
    if (rows && stored_by_columns(view)) {
        weight turned = weight_transposed(*view);
        if (rows < LANES) memset(tile, 0, depth * LANES * sizeof *tile);
        for (size_t i = 0; i < depth; i++)
            read_weights(set, &turned, k + i, first, rows, tile + i * LANES);
        return;
    }
    enum { STRIDE = READ_DEPTH + LANES };
    alignas(CACHE_LINE) float plain[LANES * STRIDE];
    for (size_t i = 0; i < rows; i++)
        read_weights(set, view, first + i, k, depth, plain + i * STRIDE);
    set->transpose((operand){.data = plain, .stride = STRIDE}, rows, depth, tile, LANES);
}

static void smooth_tile(const matrix *packed, size_t k, size_t depth, float *tile) {
    for (size_t i = 0; (packed->center || packed->balance) && i < depth; i++, tile += LANES) {
        float center = packed->center ? packed->center[k + i] : 0;
        float factor = packed->balance ? 1 / packed->balance[k + i] : 1;
        for (size_t lane = 0; lane < LANES; lane++) tile[lane] = (tile[lane] - center) * factor;
    }
}

/* A share of one matrix, large enough that two threads seldom wait for the same new huge page. */
typedef struct share {
    size_t matrix;
    size_t member; /* of its stack */
    size_t first;  /* panel */
    size_t end;
    size_t spill_bytes;
    char *spill; /* where those go */
} share;

typedef struct packing {
    const kernels *set;
    const matrix *all;
    ARRAY(share) shares;
    atomic_size_t *packed; /* panels, of each matrix */
} packing;

/* Of each pair of k in a block that spills, three vectors stay in place. */
enum { SPILLED_UNIT = LANES * sizeof(uint32_t), KEPT_UNIT = 3 * SPILLED_UNIT };
/* The spill_offset of a block whose spill has no place yet. */
enum { UNPLACED = 1 };

/* Up to READ_DEPTH of a panel, from depth k on. bf16 is left plain. */
static void pack_part(const kernels *set, const matrix *packed, size_t panel, size_t k,
                      size_t depth, char *part) {
    alignas(CACHE_LINE) float tile[READ_DEPTH * LANES];
    size_t block = panel_layouts[packed->format].block_depth;
    for (size_t vector = 0; vector < PANEL_VECTORS; vector++) {
        read_tile(set, packed->source, panel * PANEL + vector * LANES, k, depth, tile);
        smooth_tile(packed, k, depth, tile);
        memset(tile + depth * LANES, 0,
               (panel_depth(packed->format, depth) - depth) * LANES * sizeof *tile);
        for (size_t step = 0; step < depth; step += block)
            set->formats[packed->format].pack(
                tile + step * LANES, min_size(block, depth - step), vector,
                part + (panel_is_bf16(packed->format) ? plain_bf16_bytes(step)
                                                      : panel_bytes(packed->format, step)));
    }
}

/* Returns the bytes that its blocks will spill. Those blocks are only marked. */
static size_t pack_panel(const kernels *set, const matrix *packed, size_t panel) {
    alignas(CACHE_LINE) char plain[sizeof(uint16_t) * READ_DEPTH * PANEL];
    bool compact = panel_is_bf16(packed->format);
    size_t spill_bytes = 0;
    for (size_t k = 0; k < packed->source->columns; k += READ_DEPTH) {
        size_t depth = min_size(READ_DEPTH, packed->source->columns - k);
        pack_part(set, packed, panel, k, depth, compact ? plain : matrix_at(packed, panel, k));
        for (size_t step = 0; compact && step < depth; step += COMPACT_DEPTH) {
            size_t block = min_size(COMPACT_DEPTH, depth - step);
            compact_header *header = (compact_header *)matrix_at(packed, panel, k + step);
            if (set->compact(plain + plain_bf16_bytes(step), block, header)) continue;
            *header = (compact_header){.spill_offset = UNPLACED};
            spill_bytes += divide_up(block, 2) * SPILLED_UNIT;
        }
    }
    return spill_bytes;
}

/* Packs the panel's marked blocks again, as plain ones. Returns the end of what they spilled. */
static char *spill_panel(const kernels *set, const matrix *packed, size_t panel, char *spill) {
    alignas(CACHE_LINE) char plain[sizeof(uint16_t) * COMPACT_DEPTH * PANEL];
    for (size_t k = 0; k < packed->source->columns; k += COMPACT_DEPTH) {
        compact_header *header = (compact_header *)matrix_at(packed, panel, k);
        if (header->spill_offset != UNPLACED) continue;
        size_t depth = min_size(COMPACT_DEPTH, packed->source->columns - k);
        pack_part(set, packed, panel, k, depth, plain);
        header->spill_offset = spill - (char *)header;
        for (size_t unit = 0; unit < divide_up(depth, 2); unit++, spill += SPILLED_UNIT) {
            const char *whole = plain + unit * (KEPT_UNIT + SPILLED_UNIT);
            memcpy((char *)(header + 1) + unit * KEPT_UNIT, whole, KEPT_UNIT);
            memcpy(spill, whole + KEPT_UNIT, SPILLED_UNIT);
        }
    }
    return spill;
}

/* The matrix that a share is of. It refers to `*source`. */
static matrix matrix_of(const packing *job, const share *part, weight *source) {
    matrix one = matrix_from_stack(&job->all[part->matrix], part->member);
    *source = weight_from_stack(*one.source, part->member);
    one.source = source;
    return one;
}

/* A share of a matrix that is stored by columns lies in all of its pages. */
static void release_share(const weight *view, const share *part, bool wholly) {
    size_t first = part->first * PANEL;
    if (wholly)
        weight_release_rows(view, 0, view->rows);
    else if (!stored_by_columns(view))
        weight_release_rows(view, first, min_size(part->end * PANEL, view->rows) - first);
}

static void pack_share(void *context, size_t index, size_t thread) {
    (void)thread;
    packing *job = context;
    share *part = &job->shares.items[index];
    weight source;
    matrix packed = matrix_of(job, part, &source);
    for (size_t panel = part->first; panel < part->end; panel++) {
        if (packed.scheme)
            weight_pack_codes(&source, packed.scheme, panel, matrix_at(&packed, panel, 0));
        else
            part->spill_bytes += pack_panel(job->set, &packed, panel);
    }
    const matrix *whole = &job->all[part->matrix];
    size_t count = part->end - part->first;
    size_t done = atomic_fetch_add(&job->packed[part->matrix], count) + count;
    release_share(done == matrix_all_panels(whole) ? whole->source : &source, part,
                  done == matrix_all_panels(whole));
}

static void spill_share(void *context, size_t index, size_t thread) {
    (void)thread;
    packing *job = context;
    const share *part = &job->shares.items[index];
    if (!part->spill_bytes) return;
    weight source;
    matrix packed = matrix_of(job, part, &source);
    char *spill = part->spill;
    for (size_t panel = part->first; panel < part->end; panel++)
        spill = spill_panel(job->set, &packed, panel, spill);
    release_share(&source, part, stored_by_columns(&source));
}

static bool list_shares(packing *job, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const matrix *packed = &job->all[i];
        if (!packed->source) continue;
        size_t panels = matrix_panels(packed);
        size_t step = divide_up(4 * HUGE_PAGE, panel_bytes(PANEL_BF16, packed->source->columns));
        for (size_t member = 0; member < weight_matrices(packed->source); member++) {
            for (size_t first = 0; first < panels; first += step) {
                share part = {.matrix = i,
                              .member = member,
                              .first = first,
                              .end = min_size(panels, first + step)};
                if (!array_push(&job->shares, part)) return false;
            }
        }
    }
    return true;
}

/* Spills get their places between two passes, so that no byte depends on which thread was first. */
static size_t pack_shares(packing *job, pool *workers, char *spill) {
    pool_run(workers, job->shares.count, pack_share, job);
    size_t spilled = 0;
    for (size_t i = 0; i < job->shares.count; i++) {
        job->shares.items[i].spill = spill + spilled;
        spilled += job->shares.items[i].spill_bytes;
    }
    if (spilled) pool_run(workers, job->shares.count, spill_share, job);
    return spilled;
}

lq_status matrices_pack(const kernels *set, pool *workers, const matrix *all, size_t count,
                        char *spill, size_t *spilled, lq_error *error) {
    packing job = {.set = set, .all = all, .packed = calloc(count, sizeof *job.packed)};
    bool fits = job.packed && list_shares(&job, count);
    *spilled = fits ? pack_shares(&job, workers, spill) : 0;
    array_free(&job.shares);
    free(job.packed);
    return fits ? LQ_OK : fail_memory(error);
}
