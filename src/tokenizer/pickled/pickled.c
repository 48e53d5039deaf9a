#include "tokenizer/pickled/pickled.h"

#include "formats/checkpoint.h"

lq_status pickled_entry(const char *path, const char *key, arena *memory, const json **entry,
                        lq_error *error) {
    checkpoint *file = NULL;
    TRY(checkpoint_open(path, &file, error));
    lq_status status = checkpoint_entry(file, key, memory, entry, error);
    checkpoint_close(file);
    return status;
}

lq_status pickled_save(const char *path, const char *prefix_dir, const char *folder, bool *saved,
                       lq_error *error) {
    const tokenizer_source *source = NULL;
    TRY(tokenizer_source_of(path, &source, error));
    *saved = source == &gnmt_source || source == &albert_fork_source;
    if (!*saved) return LQ_OK;
    arena memory = {0};
    lq_status status = source == &gnmt_source
                           ? gnmt_save(&memory, path, folder, error)
                           : albert_fork_save(&memory, path, prefix_dir, folder, error);
    arena_free(&memory);
    return status;
}

void pickled_replace(buffer *text, span old, span new) {
    if (!text->size || !old.size) return;
    span rest = buffer_span(text);
    char *end = text->data;
    for (size_t at; (at = span_find(rest, old)) != NOT_FOUND;
         rest = span_after(rest, at + old.size)) {
        memmove(end, rest.data, at);
        end = mempcpy(end + at, new.data, new.size);
    }
    memmove(end, rest.data, rest.size);
    text->size = (size_t)(end - text->data) + rest.size;
}
