/* Both containers, the pickle inside, and its contents as JSON. */
#include "fuzz.h"

#include "base/file.h"
#include "formats/torch/torch.h"

lq_status fuzz_one(span input, arena *memory, lq_error *error) {
    tensor_list tensors = {0};
    mapping_list mappings = {0};
    const pickle *root = NULL;
    const json *contents = NULL;
    lq_status status = torch_parse(memory, input, &mappings, &tensors, &root, error);
    if (status == LQ_OK) touch_tensors(tensors.views.items, tensors.views.count);
    if (status == LQ_OK) status = torch_to_json(memory, root, input.size % 2, &contents, error);
    buffer text = {0};
    if (contents) json_write(&text, contents);
    require_utf8(buffer_span(&text));
    buffer_free(&text);
    for (size_t i = 0; i < mappings.count; i++) file_unmap(mappings.items[i]);
    array_free(&mappings);
    tensor_list_free(&tensors);
    return status;
}
