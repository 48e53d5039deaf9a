/* What is written reads back to the same text. */
#include "fuzz.h"

#include "base/json.h"

lq_status fuzz_one(span input, arena *memory, lq_error *error) {
    const json *value = NULL;
    TRY(json_parse(memory, input, &value, error));
    buffer first = {0}, second = {0};
    json_write(&first, value);
    require(json_parse(memory, buffer_span(&first), &value, error) == LQ_OK);
    json_write(&second, value);
    require(span_equal(buffer_span(&first), buffer_span(&second)));
    buffer_free(&first);
    buffer_free(&second);
    return LQ_OK;
}
