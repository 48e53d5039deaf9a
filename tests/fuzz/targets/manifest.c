/* An export's manifest. One that is accepted names only files inside its folder, and reads back the
 * same once it is written. */
#include "fuzz.h"

#include "base/file.h"
#include "tasks/export/manifest.h"

static lq_status rewrite(arena *memory, span text, buffer *out, lq_error *error) {
    const json *root = NULL;
    TRY(json_parse(memory, text, &root, error));
    manifest parsed = {0};
    lq_status status = manifest_parse(memory, root, &parsed, error);
    if (status == LQ_OK) manifest_write(&parsed, out);
    for (size_t i = 0; i < parsed.sets.count; i++)
        require(name_add_set(&parsed.companions, &parsed.sets.items[i]));
    for (size_t i = 0; i < parsed.companions.count; i++)
        require(path_stays_inside(span_from(parsed.companions.items[i])));
    manifest_free(&parsed);
    return status;
}

lq_status fuzz_one(span input, arena *memory, lq_error *error) {
    buffer first = {0}, second = {0};
    lq_status status = rewrite(memory, input, &first, error);
    if (status == LQ_OK) {
        require(rewrite(memory, buffer_span(&first), &second, error) == LQ_OK);
        require(span_equal(buffer_span(&first), buffer_span(&second)));
    }
    buffer_free(&first);
    buffer_free(&second);
    return status;
}
