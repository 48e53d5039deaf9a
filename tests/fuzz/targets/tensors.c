/* Every file of tensors, told apart by its first bytes: safetensors, NumPy's, and PyTorch's with
 * its zip and pickle. They are read from the heap, where the sanitizer sees a byte too far. */
#include "fuzz.h"

#include "base/file.h"
#include "formats/npy.h"
#include "formats/safetensors.h"
#include "formats/torch/torch.h"

static void touch(const tensor *view) {
    size_t elements = tensor_elements(view);
    if (elements == 0) return;
    volatile double sum = tensor_read(view, 0) + tensor_read(view, elements - 1);
    (void)sum;
}

static lq_status read_npy(span input, lq_error *error) {
    tensor array;
    TRY(npy_parse("input", input, &array, error));
    touch(&array);
    return LQ_OK;
}

static lq_status describe(arena *memory, const pickle *root, bool briefly, lq_error *error) {
    const json *contents = NULL;
    TRY(torch_to_json(memory, root, briefly, &contents, error));
    buffer text = {0};
    json_write(&text, contents);
    require_utf8(buffer_span(&text));
    buffer_free(&text);
    return LQ_OK;
}

lq_status fuzz_one(span input, arena *memory, lq_error *error) {
    if (span_starts_with(input, SPAN("\x93NUMPY"))) return read_npy(input, error);
    tensor_list tensors = {0};
    mapping_list mappings = {0};
    const pickle *root = NULL;
    lq_status status = torch_recognise(input)
                           ? torch_parse(memory, input, &mappings, &tensors, &root, error)
                           : safetensors_parse(memory, input, &tensors, error);
    for (size_t i = 0; status == LQ_OK && i < tensors.views.count; i++)
        touch(&tensors.views.items[i]);
    if (status == LQ_OK && root) status = describe(memory, root, input.size % 2, error);
    for (size_t i = 0; i < mappings.count; i++) file_unmap(mappings.items[i]);
    array_free(&mappings);
    tensor_list_free(&tensors);
    return status;
}
