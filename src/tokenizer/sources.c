#include "tokenizer/pickled/pickled.h"

#include "base/size.h"

const tokenizer_source *tokenizer_source_of(const char *path) {
    static const tokenizer_source *const sources[] = {&gnmt_source, &albert_fork_source,
                                                      &published_source};
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        if (sources[i]->holds(path)) return sources[i];
    return NULL;
}
