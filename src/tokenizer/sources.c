#include "tokenizer/gguf/gguf.h"
#include "tokenizer/pickled/pickled.h"

#include "base/size.h"

lq_status tokenizer_source_of(const char *path, const tokenizer_source **source, lq_error *error) {
    static const tokenizer_source *const sources[] = {&gguf_source, &gnmt_source,
                                                      &albert_fork_source, &published_source};
    *source = NULL;
    for (size_t i = 0; i < COUNT_OF(sources) && !*source; i++) {
        bool found = false;
        TRY(sources[i]->holds(path, &found, error));
        if (found) *source = sources[i];
    }
    return LQ_OK;
}
