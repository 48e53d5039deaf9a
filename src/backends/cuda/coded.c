#include "backends/cuda/coded.h"

#include "base/half.h"
#include "base/size.h"
#include "formats/encoded/code_panel.h"

#include <stdlib.h>

_Static_assert((int)CODED_COLUMNS == CODE_PANEL && (int)CODED_BLOCK == CODE_BLOCK &&
                   (int)CODED_UNIT == CODE_UNIT && (int)CODED_LANES == CODE_LANES &&
                   CODED_GROUPS * CODE_LEAST_GROUP == CODED_DEPTH,
               "the kernels know the panels");
_Static_assert(sizeof(coded_matrix) <= CODED_MEMBERS_AT, "the members follow the description");

bool scheme_suits_tensor_cores(const code_scheme *scheme) {
    for (size_t i = 0; i < COUNT_OF(scheme->table); i++)
        if (float_bits(scheme->table[i]) & 0xFFFF) return false;
    return true;
}

static factor_type factor_type_of(dtype type) {
    return type == DTYPE_F32       ? FACTOR_F32
           : type == DTYPE_F16     ? FACTOR_F16
           : type == DTYPE_BF16    ? FACTOR_BF16
           : type == DTYPE_F8_E4M3 ? FACTOR_E4M3
           : type == DTYPE_F8_E8M0 ? FACTOR_E8M0
                                   : FACTOR_I8;
}

static coded_layout layout_of(const weight *view, const code_scheme *scheme) {
    code_layout sizes = code_layout_of(scheme);
    factor_type scales = factor_type_of(scheme->scale_type);
    coded_layout made = {.depth = (int)view->columns,
                         .bits = (int)sizes.bits,
                         .low_bits = (int)code_low_bits(sizes.bits),
                         .group_shift = __builtin_ctz(scheme->group),
                         .scales = scales,
                         .zeros = scheme->offset == OFFSET_ZERO ? FACTOR_U8 : FACTOR_NONE,
                         .minimums = scheme->offset == OFFSET_MINIMUM ? scales : FACTOR_NONE,
                         .outers = scheme->outer ? factor_type_of(sizes.outer_type) : FACTOR_NONE,
                         .divides = scheme->outer == OUTER_DIVISOR,
                         .outer_bytes = (int)sizes.outer,
                         .outers_bytes = (int)sizes.outers,
                         .scales_bytes = (int)sizes.scales,
                         .group_bytes = (int)sizes.group,
                         .unit_bytes = (int)sizes.unit,
                         .block_bytes = (int)code_panel_bytes(scheme, CODE_BLOCK),
                         .panel_bytes = code_panel_bytes(scheme, view->columns)};
    made.member_bytes = checked_multiply(divide_up(view->rows, CODE_PANEL), made.panel_bytes);
    if (weight_column_order(view)) {
        made.order_at = made.member_bytes;
        made.member_bytes += round_up(view->columns * sizeof(uint32_t), CODE_LINE);
    }
    return made;
}

size_t coded_bytes(const weight *view) {
    size_t member = layout_of(view, weight_scheme(view)).member_bytes;
    return checked_add(CODED_MEMBERS_AT, checked_multiply(weight_matrices(view), member));
}

bool coded_upload(gpu_stream *stream, const weight *view, char *to) {
    enum { BYTES_AT_ONCE = 16 << 20 };
    const code_scheme *scheme = weight_scheme(view);
    coded_matrix described = {.layout = layout_of(view, scheme)};
    const coded_layout *stored = &described.layout;
    for (unsigned code = 0; code < 1U << scheme->bits; code++)
        described.levels[code] = scheme_level(scheme, (uint8_t)code);
    gpu_upload(stream, to, &described, sizeof described);
    to += CODED_MEMBERS_AT;

    size_t panels = divide_up(view->rows, CODE_PANEL);
    size_t step = min_size(panels, divide_up(BYTES_AT_ONCE, stored->panel_bytes));
    char *packed = malloc(step * stored->panel_bytes);
    if (!packed) return false;
    for (size_t i = 0; i < weight_matrices(view); i++, to += stored->member_bytes) {
        weight member = weight_from_stack(*view, i);
        for (size_t first = 0; first < panels; first += step) {
            size_t count = min_size(step, panels - first);
            for (size_t k = 0; k < count; k++)
                weight_pack_codes(&member, scheme, first + k, packed + k * stored->panel_bytes);
            gpu_upload(stream, to + first * stored->panel_bytes, packed,
                       count * stored->panel_bytes);
        }
        if (stored->order_at)
            gpu_upload(stream, to + stored->order_at, weight_column_order(&member),
                       view->columns * sizeof(uint32_t));
        weight_release_rows(&member, 0, member.rows);
    }
    free(packed);
    return true;
}

typedef struct coded_tiling {
    const char *kernels[CODED_ROUNDED + 1];
    size_t rows, shared;
} coded_tiling;

#define LIST_TILING(rows, stages)                                                      \
    {{[CODED_EXACT] = "coded_exact_" #rows, [CODED_ROUNDED] = "coded_rounded_" #rows}, \
     rows,                                                                             \
     CODED_SHARED_BYTES((size_t)(rows), (size_t)(stages))},

static const coded_tiling tilings[] = {CODED_TILINGS(LIST_TILING)};

/* The lowest that the rows or products fit, or else the highest. */
static const coded_tiling *tiling_for(const product_list *list, size_t rows) {
    const coded_tiling *tile = tilings;
    while (tile + 1 < tilings + COUNT_OF(tilings) &&
           !(list->members ? products_fit(list, rows, tile->rows) : rows <= tile->rows))
        tile++;
    return tile;
}

size_t coded_height(const product_list *list, size_t rows) {
    return tiling_for(list, rows)->rows;
}

void coded_linear(gpu_stream *stream, const exact_linear_job *job, coded_use use) {
    size_t rows = (size_t)job->rows;
    const coded_tiling *tile = tiling_for(&job->products, rows);
    gpu_grid grid = {.x = job->products.members
                              ? product_block_count(&job->products, rows, tile->rows)
                              : divide_up(rows, tile->rows),
                     .threads = CODED_THREADS,
                     .shared = tile->shared};
    for (int i = 0; i < job->part_count; i++)
        grid.y += divide_up((size_t)job->parts[i].columns, CODED_COLUMNS);
    gpu_launch(stream, tile->kernels[use], grid, job);
}
