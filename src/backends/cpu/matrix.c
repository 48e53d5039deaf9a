#include "backends/cpu/matrix.h"

#include "backends/cpu/region.h"
#include "base/array.h"

#include <stdalign.h>
#include <stdatomic.h>

void read_weights(const kernels *set, const weight *view, size_t row, size_t first, size_t count,
                  float *out) {
    weight part = *view;
    part.data += first * view->column_stride * dtype_size(view->type);
    part.columns = count;
    if (view->column_stride == 1 && view->type == DTYPE_BF16)
        set->widen_bf16(weight_row(&part, row), count, out);
    else if (view->column_stride == 1 && view->type == DTYPE_F16)
        set->widen_f16(weight_row(&part, row), count, out);
    else
        weight_read_row(&part, row, out);
}

static bool stored_by_columns(const weight *view) {
    return view->column_stride != 1 && view->run == view->rows;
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
    set->transpose((operand){plain, STRIDE}, rows, depth, tile, LANES);
}

static void condition_tile(const matrix *packed, size_t k, size_t depth, float *tile) {
    for (size_t i = 0; (packed->center || packed->balance) && i < depth; i++, tile += LANES) {
        float center = packed->center ? packed->center[k + i] : 0;
        float factor = packed->balance ? 1 / packed->balance[k + i] : 1;
        for (size_t lane = 0; lane < LANES; lane++) tile[lane] = (tile[lane] - center) * factor;
    }
}

/* A share of one matrix, large enough that two threads seldom wait for the same new huge page. */
typedef struct share {
    size_t matrix;
    size_t first;
    size_t end;
} share;

typedef struct packing {
    const kernels *set;
    const matrix *all;
    ARRAY(share) shares;
    atomic_size_t *packed; /* panels, of each matrix */
    char *spill;
    atomic_size_t spilled;
} packing;

/* Up to READ_DEPTH of a panel, from depth k on. */
static void pack_part(const kernels *set, const matrix *packed, size_t panel, size_t k,
                      size_t depth, char *part) {
    alignas(CACHE_LINE) float tile[READ_DEPTH * LANES];
    for (size_t vector = 0; vector < PANEL_VECTORS; vector++) {
        read_tile(set, packed->source, panel * PANEL + vector * LANES, k, depth, tile);
        condition_tile(packed, k, depth, tile);
        memset(tile + depth * LANES, 0,
               (panel_depth(packed->format, depth) - depth) * LANES * sizeof *tile);
        for (size_t step = 0; step < depth; step += DEPTH_STEP)
            set->formats[packed->format].pack(
                tile + step * LANES, min_size(DEPTH_STEP, depth - step), vector,
                part + (panel_is_bf16(packed->format) ? plain_bf16_bytes(step)
                                                      : panel_bytes(packed->format, step)));
    }
}

static void keep_compact(packing *job, const char *block, size_t depth, compact_header *header) {
    if (job->set->compact(block, depth, header)) return;
    enum { VECTOR = LANES * sizeof(uint32_t), KEPT = 3 * VECTOR };
    size_t units = divide_up(depth, 2);
    char *spill = job->spill + atomic_fetch_add(&job->spilled, units * VECTOR);
    header->spilled = spill;
    for (size_t unit = 0; unit < units; unit++, block += KEPT + VECTOR) {
        memcpy((char *)(header + 1) + unit * KEPT, block, KEPT);
        memcpy(spill + unit * VECTOR, block + KEPT, VECTOR);
    }
}

static void pack_panel(packing *job, const matrix *packed, size_t panel) {
    alignas(CACHE_LINE) char plain[sizeof(uint16_t) * READ_DEPTH * PANEL];
    bool compact = panel_is_bf16(packed->format);
    for (size_t k = 0; k < packed->source->columns; k += READ_DEPTH) {
        size_t depth = min_size(READ_DEPTH, packed->source->columns - k);
        pack_part(job->set, packed, panel, k, depth, compact ? plain : matrix_at(packed, panel, k));
        for (size_t step = 0; compact && step < depth; step += DEPTH_STEP)
            keep_compact(job, plain + plain_bf16_bytes(step), min_size(DEPTH_STEP, depth - step),
                         (compact_header *)matrix_at(packed, panel, k + step));
    }
}

static void pack_share(void *context, size_t index, size_t thread) {
    (void)thread;
    packing *job = context;
    share part = job->shares.items[index];
    const matrix *packed = &job->all[part.matrix];
    const weight *view = packed->source;
    for (size_t panel = part.first; panel < part.end; panel++) pack_panel(job, packed, panel);

    size_t count = part.end - part.first;
    if (atomic_fetch_add(&job->packed[part.matrix], count) + count == matrix_panels(packed))
        weight_release_rows(view, 0, view->rows);
    else if (!stored_by_columns(view))
        weight_release_rows(view, part.first * PANEL,
                            min_size(count * PANEL, view->rows - part.first * PANEL));
}

lq_status matrices_pack(const kernels *set, pool *workers, const matrix *all, size_t count,
                        char *spill, size_t *spilled, lq_error *error) {
    packing job = {set, all, .packed = calloc(count, sizeof *job.packed), .spill = spill};
    bool fits = job.packed != NULL;
    for (size_t i = 0; i < count && fits; i++) {
        if (!all[i].source) continue;
        size_t panels = matrix_panels(&all[i]);
        size_t step = divide_up(4 * HUGE_PAGE, panel_bytes(PANEL_BF16, all[i].source->columns));
        for (size_t first = 0; first < panels && fits; first += step)
            fits = array_push(&job.shares, (share){i, first, min_size(panels, first + step)});
    }
    if (fits) pool_run(workers, job.shares.count, pack_share, &job);
    *spilled = job.spilled;
    array_free(&job.shares);
    free(job.packed);
    return fits ? LQ_OK : fail_memory(error);
}
