#include "formats/quantized/saved.h"

#include "base/names.h"
#include "formats/encoded/encoding.h"

#include <math.h>

lq_status saved_read_settings(const json *given, quantization *settings, lq_error *error) {
    int64_t version = 0;
    span precision = SPAN("");
    TRY(json_read_integer(given, "version", &version, error));
    if (version != SAVED_VERSION)
        return fail(error, LQ_ERROR_UNSUPPORTED,
                    "these weights were saved in version %lld of the format, and this loquo reads "
                    "version %d",
                    (long long)version, SAVED_VERSION);
    settings->tied = json_get(given, "tied");
    if (settings->tied) TRY(json_expect(settings->tied, JSON_OBJECT, "tied", error));
    TRY(json_read_string(given, "precision", &precision, error));
    for (size_t i = 0; i < PRECISION_COUNT; i++) {
        settings->precision = (lq_precision)i;
        if (span_is(precision, precision_names[i])) return LQ_OK;
    }
    return fail(error, LQ_ERROR_FORMAT, "unknown precision \"%.*s\"", SPAN_ARGS(precision));
}

static void unpack_nothing(const tensor_encoding *self, size_t row, size_t first, code_block *out) {
    (void)self, (void)row, (void)first;
    memset(out->codes, 0, sizeof out->codes);
    out->scales[0] = NAN;
}

bool saved_lacks_values(const tensor_encoding *stored) {
    for (size_t i = 0; stored && i < stored->part_count; i++)
        if (saved_lacks_values(stored->parts[i].encoding)) return true;
    return stored && stored->unpack == unpack_nothing;
}

static lq_status shape_placeholder(tensor *view, arena *memory, lq_error *error) {
    tensor_encoding *stored = arena_new(memory, tensor_encoding, 1);
    if (!stored) return fail_memory(error);
    *stored = (tensor_encoding){.name = "packed",
                                .matrices = view->rank == 4 ? view->shape[1] : 1,
                                .rows = view->shape[view->rank - 2],
                                .columns = view->shape[view->rank - 1],
                                .unpack = unpack_nothing,
                                .scheme = {.bits = 8, .group = CODE_BLOCK},
                                .sources = {{.data = view->data}}};
    tensor_encode(view, stored, view->rank == 4);
    return LQ_OK;
}

static lq_status sort_tensors(const tensor_list *all, tensor_list *plain, tensor_list *packed,
                              arena *memory, lq_error *error) {
    for (size_t i = 0; i < all->views.count; i++) {
        tensor view = all->views.items[i];
        span name = span_from(view.name);
        bool is_packed = span_starts_with(name, SPAN(SAVED_PREFIX));
        if (!is_packed && (view.rank == 3 || view.rank == 4) && view.shape[0] == 0)
            TRY(shape_placeholder(&view, memory, error));
        TRY(tensor_list_add(is_packed ? packed : plain, memory, name, &view, error));
    }
    return LQ_OK;
}

static lq_status add_tied(const json *tied, tensor_list *tensors, arena *memory, lq_error *error) {
    for (size_t i = 0; tied && i < tied->count; i++) {
        const json *other = &tied->items[i];
        size_t index =
            json_is(other, JSON_STRING) ? map_get(&tensors->by_name, other->string) : NOT_FOUND;
        if (index == NOT_FOUND)
            return fail(error, LQ_ERROR_FORMAT, "tensor %.*s is tied to one that is missing",
                        SPAN_ARGS(other->key));
        tensor view = tensors->views.items[index];
        TRY(tensor_list_add(tensors, memory, other->key, &view, error));
    }
    return LQ_OK;
}

lq_status saved_apply(const quantization *settings, tensor_list *tensors, tensor_list *packed,
                      arena *memory, lq_error *error) {
    tensor_list other = {0};
    lq_status status = sort_tensors(tensors, &other, packed, memory, error);
    if (status == LQ_OK) status = add_tied(settings->tied, &other, memory, error);
    if (status == LQ_OK) {
        tensor_list stored = *tensors;
        *tensors = other;
        other = stored;
    }
    tensor_list_free(&other);
    return status;
}
