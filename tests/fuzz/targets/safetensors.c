#include "fuzz.h"

#include "formats/safetensors.h"

lq_status fuzz_one(span input, arena *memory, lq_error *error) {
    tensor_list tensors = {0};
    lq_status status = safetensors_parse(memory, input, &tensors, error);
    if (status == LQ_OK) touch_tensors(tensors.views.items, tensors.views.count);
    tensor_list_free(&tensors);
    return status;
}
