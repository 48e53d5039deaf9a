#include "backends/cpu/saved.h"

#include "backends/cpu/cpu.h"
#include "backends/cpu/region.h"
#include "formats/quantized/saved.h"

#include <stdio.h>

enum { MOST_PLACE = 256, USUAL_PLACE = 96, MOST_ENTRIES = 3 };

/* Saved folders depend on these, and on the layouts that they stand for. */
static const char *const format_names[] = {
    [PANEL_F32] = "f32",           [PANEL_F16] = "f16",
    [PANEL_BF16] = "bf16",         [PANEL_BF16_ROUNDED] = "bf16_rounded",
    [PANEL_INT8] = "int8",         [PANEL_INT6] = "int6",
    [PANEL_INT4] = "int4",         [PANEL_CODED] = "coded",
    [PANEL_CODED_16] = "coded_16", [PANEL_CODED_32] = "coded_32"};
_Static_assert(COUNT_OF(format_names) == WEIGHT_FORMATS, "every format has a name");

typedef struct saved_name {
    char text[TENSOR_MAX_NAME + MOST_PLACE];
} saved_name;

static saved_name name_of(const weight *view, const char *content) {
    saved_name name;
    snprintf(name.text, sizeof name.text,
             SAVED_PREFIX "%s@%zu,%zu,%zu%s:%zux%zux%zu/%zu,%zu,%zu:%s", view->name,
             view->origin.matrix, view->origin.row, view->origin.column,
             view->transposed ? "T" : "", view->stack, view->rows, view->columns, view->run,
             view->run_period, view->stack_period, content);
    return name;
}

size_t cpu_saved_header_bytes(const graph *network) {
    size_t bytes = 0;
    for (value_id x = 1; x < network->nodes.count; x++) {
        const graph_node *subject = &network->nodes.items[x];
        const weight *view = &network->weights.items[subject->weights[0]];
        if (op_traits_of(subject->kind)->multiplies)
            bytes += MOST_ENTRIES * safetensors_entry_bytes(strlen(view->name) + USUAL_PLACE);
    }
    return bytes;
}

static lq_status save_list(safetensors_writer *writer, const matrix *one, const char *content,
                           dtype type, const void *data, size_t count, lq_error *error) {
    if (!data) return LQ_OK;
    saved_name name = name_of(one->source, content);
    tensor list = {.name = name.text, .type = type, .rank = 1, .shape = {count}, .data = data};
    return safetensors_add(writer, list, error);
}

static lq_status save_panels(const kernels *set, pool *workers, matrix one, region *memory,
                             safetensors_writer *writer, lq_error *error) {
    size_t bytes = matrix_bytes(&one), spilled = 0;
    if (!region_reserve(memory, checked_add(bytes, matrix_most_spill(&one))))
        return fail_memory(error);
    one.data = memory->data;
    TRY(matrices_pack(set, workers, &one, 1, one.data + bytes, &spilled, error));
    return save_list(writer, &one, format_names[one.format], DTYPE_U8, one.data, bytes + spilled,
                     error);
}

static lq_status save_lists(const matrix *one, safetensors_writer *writer, lq_error *error) {
    size_t depth = one->source->columns;
    TRY(save_list(writer, one, "center", DTYPE_F32, one->center, depth, error));
    TRY(save_list(writer, one, "balance", DTYPE_F32, one->balance, depth, error));
    TRY(save_list(writer, one, "scheme", DTYPE_U8, one->scheme, sizeof *one->scheme, error));
    return save_list(writer, one, "order", DTYPE_U32, one->order,
                     weight_matrices(one->source) * depth, error);
}

lq_status matrices_save(const kernels *set, pool *workers, const matrix *all, size_t count,
                        safetensors_writer *writer, lq_error *error) {
    region memory = {0};
    lq_status status = LQ_OK;
    // Panels are whole cache lines, so they stay aligned if they all come first.
    for (size_t i = 0; i < count && status == LQ_OK; i++)
        if (all[i].source) status = save_panels(set, workers, all[i], &memory, writer, error);
    region_free(&memory);
    for (size_t i = 0; i < count && status == LQ_OK; i++)
        if (all[i].source) status = save_lists(&all[i], writer, error);
    return status;
}

static const tensor *find(const tensor_list *packed, const weight *view, const char *content) {
    size_t index = map_get(&packed->by_name, span_from(name_of(view, content).text));
    return index == NOT_FOUND ? NULL : &packed->views.items[index];
}

static size_t bytes_of(const tensor *list) {
    return tensor_elements(list) * dtype_size(list->type);
}

static lq_status fail_damaged(const tensor *list, lq_error *error) {
    return fail(error, LQ_ERROR_FORMAT, "tensor %s is damaged: run `loquo quantize` again",
                list->name);
}

/* Leaves `*copy` NULL if there is no such list. */
static lq_status copy_list(const tensor *list, size_t bytes, arena *memory, const void **copy,
                           lq_error *error) {
    if (!list) return LQ_OK;
    if (bytes_of(list) != bytes) return fail_damaged(list, error);
    *copy = arena_copy(memory, list->data, bytes, 1);
    return *copy ? LQ_OK : fail_memory(error);
}

static lq_status read_smoothing(const tensor_list *packed, arena *memory, matrix *found,
                                lq_error *error) {
    const void *center = NULL, *balance = NULL;
    size_t bytes = found->source->columns * sizeof(float);
    if (panel_is_integer(found->format))
        TRY(copy_list(find(packed, found->source, "balance"), bytes, memory, &balance, error));
    if (panel_is_integer(found->format) || found->format == PANEL_BF16_ROUNDED)
        TRY(copy_list(find(packed, found->source, "center"), bytes, memory, &center, error));
    found->center = center;
    found->balance = balance;
    return LQ_OK;
}

static lq_status read_coding(const tensor_list *packed, const tensor *panels, arena *memory,
                             matrix *found, lq_error *error) {
    const weight *view = found->source;
    const void *scheme = NULL, *order = NULL;
    TRY(copy_list(find(packed, view, "scheme"), sizeof(code_scheme), memory, &scheme, error));
    found->scheme = scheme;
    size_t group = panel_input_group(found->format);
    if (!scheme || !scheme_is_sound(scheme) ||
        (group && (!scheme_is_integer(scheme) || found->scheme->group < group)))
        return fail_damaged(panels, error);
    size_t places = weight_matrices(view) * view->columns;
    TRY(copy_list(find(packed, view, "order"), places * sizeof(uint32_t), memory, &order, error));
    found->order = order;
    for (size_t i = 0; order && i < places; i++)
        if (found->order[i] >= view->columns) return fail_damaged(panels, error);
    return LQ_OK;
}

static bool is_sound(const compact_header *header, size_t depth, const char *end) {
    size_t spill = divide_up(depth, 2) * LANES * sizeof(uint32_t);
    size_t room = (size_t)(end - (const char *)header);
    if (header->spill_offset)
        return !header->patch_count && (size_t)header->spill_offset <= room &&
               spill <= room - (size_t)header->spill_offset;
    if (header->patch_count > COUNT_OF(header->patches)) return false;
    for (size_t i = 0; i < header->patch_count; i++)
        if (header->patches[i].offset % 2 || header->patches[i].offset >= plain_bf16_bytes(depth))
            return false;
    return true;
}

/* Only bf16 panels have anything that says where to read. */
static bool has_sound_blocks(const matrix *found, const char *end) {
    size_t depth = found->source->columns;
    for (size_t panel = 0; panel_is_bf16(found->format) && panel < matrix_all_panels(found);
         panel++)
        for (size_t k = 0; k < depth; k += COMPACT_DEPTH)
            if (!is_sound((const compact_header *)matrix_at(found, panel, k),
                          min_size(COMPACT_DEPTH, depth - k), end))
                return false;
    return true;
}

lq_status matrix_map(const tensor_list *packed, arena *memory, matrix *found, size_t *spilled,
                     lq_error *error) {
    const tensor *panels = NULL;
    for (panel_format format = 0; format < (panel_format)WEIGHT_FORMATS && !panels; format++) {
        found->format = format;
        panels = find(packed, found->source, format_names[format]);
    }
    if (!panels)
        return fail(error, LQ_ERROR_FORMAT, "the packed weights of tensor %s are missing",
                    found->source->name);
    TRY(panel_is_coded(found->format) ? read_coding(packed, panels, memory, found, error)
                                      : read_smoothing(packed, memory, found, error));
    found->data = (char *)panels->data;
    if ((uintptr_t)found->data % sizeof(uint64_t) || bytes_of(panels) < matrix_bytes(found) ||
        !has_sound_blocks(found, found->data + bytes_of(panels)))
        return fail_damaged(panels, error);
    *spilled += bytes_of(panels) - matrix_bytes(found);
    return LQ_OK;
}
