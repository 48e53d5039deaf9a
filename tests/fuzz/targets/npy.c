#include "fuzz.h"

#include "formats/npy.h"

lq_status fuzz_one(span input, arena *memory, lq_error *error) {
    (void)memory;
    tensor array;
    TRY(npy_parse("input", input, &array, error));
    touch_tensors(&array, 1);
    return LQ_OK;
}
