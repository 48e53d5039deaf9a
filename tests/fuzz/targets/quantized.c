/* A quantization_config and the tensors of its layers. The input is JSON, a NUL and bytes. The JSON
 * is a config that also lists tensors, each with a type, a shape and where its bytes begin. So any
 * shape gets past the container, and the sanitizer sees a byte too far in each tensor. */
#include "fuzz.h"

#include "base/size.h"
#include "formats/encoded/encoding.h"
#include "formats/quantized/quantized.h"

#include <strings.h>

enum { MOST_TENSORS = 16, MOST_BYTES = 1 << 16 };

static size_t size_of(const json *value) {
    return json_is(value, JSON_INTEGER) ? (size_t)value->integer : 0;
}

static char *make_tensor(const json *entry, span bytes, tensor *view) {
    const json *type = json_get(entry, "dtype"), *shape = json_get(entry, "shape");
    if (!json_is(type, JSON_STRING) || !json_is(shape, JSON_ARRAY)) return NULL;
    *view = (tensor){.file = "input", .rank = min_size(shape->count, TENSOR_MAX_RANK)};
    while (view->type + 1 < DTYPE_COUNT &&
           strcasecmp(dtype_name(view->type), type->string.data) != 0)
        view->type++;
    for (size_t i = 0; i < view->rank; i++) view->shape[i] = size_of(&shape->items[i]);
    size_t size = tensor_pack(view), start = size_of(json_get(entry, "start"));
    char *data = size <= MOST_BYTES ? malloc(size) : NULL;
    for (size_t i = 0; data && i < size; i++) data[i] = bytes.data[(start + i) % bytes.size];
    view->data = data;
    return data;
}

static void read_all(const tensor_encoding *stored) {
    require(stored->scheme.group && CODE_BLOCK % stored->scheme.group == 0);
    for (size_t row = 0; row < stored->matrices * stored->rows; row++)
        for (size_t first = 0; first < stored->columns; first += CODE_BLOCK) {
            code_block block;
            float values[CODE_BLOCK];
            size_t count = min_size(CODE_BLOCK, stored->columns - first);
            stored->unpack(stored, row, first, &block);
            for (size_t i = 0; i < count; i++) require(block.codes[i] >> stored->scheme.bits == 0);
            codes_decode(&stored->scheme, &block, 0, count, values);
        }
}

lq_status fuzz_one(span input, arena *memory, lq_error *error) {
    size_t end = span_find(input, SPAN("\0"));
    if (end == NOT_FOUND || end + 1 == input.size) return LQ_OK;
    const json *config = NULL;
    quantization settings;
    TRY(json_parse(memory, span_slice(input, 0, end), &config, error));
    TRY(quantization_read(config, ".", &settings, error));
    const json *entries = json_get(config, "tensors");
    size_t count = json_is(entries, JSON_OBJECT) ? min_size(entries->count, MOST_TENSORS) : 0;
    char *contents[MOST_TENSORS] = {0};
    tensor_list tensors = {0};
    lq_status status = LQ_OK;
    for (size_t i = 0; i < count && status == LQ_OK; i++) {
        tensor view;
        contents[i] = make_tensor(&entries->items[i], span_after(input, end + 1), &view);
        if (contents[i])
            status = tensor_list_add(&tensors, memory, entries->items[i].key, &view, error);
    }
    if (status == LQ_OK) status = quantization_apply(&settings, &tensors, memory, error);
    for (size_t i = 0; status == LQ_OK && i < tensors.views.count; i++)
        if (tensors.views.items[i].encoding) read_all(tensors.views.items[i].encoding);
    tensor_list_free(&tensors);
    for (size_t i = 0; i < count; i++) free(contents[i]);
    return status;
}
