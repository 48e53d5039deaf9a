#include "helpers.h"

#include <string.h>

size_t gather_counts(const lq_encoder *encoder, size_t rows, int64_t *counts) {
    size_t cut = 0;
    for (size_t row = 0; row < rows; row++) {
        const lq_encoding *encoding = lq_encoder_row(encoder, row);
        counts[row] = (int64_t)encoding->count;
        cut += encoding->truncated != 0;
    }
    return cut;
}

void gather_items(const lq_encoder *encoder, size_t rows, size_t field, size_t item_size,
                  char *joined) {
    for (size_t row = 0; row < rows; row++) {
        const lq_encoding *encoding = lq_encoder_row(encoder, row);
        const void *items = NULL;
        memcpy(&items, (const char *)encoding + field, sizeof items);
        if (encoding->count) joined = mempcpy(joined, items, encoding->count * item_size);
    }
}
