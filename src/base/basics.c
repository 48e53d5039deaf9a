/* The public calls that belong to no object. */
#include "base/span.h"

#include <stdlib.h>

const char *lq_version(void) {
    return LQ_VERSION;
}

lq_text lq_text_from(const char *string) {
    return span_from(string);
}

void lq_free(void *memory) {
    free(memory);
}
