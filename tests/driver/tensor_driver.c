/* Usage: tensor_driver MODEL
 * Prints a line for each quantized tensor: its name, and the CRC-32 of its values as f32. */
#include "formats/model_source.h"

#include <stdio.h>
#include <zlib.h>

static bool print_checksum(const tensor *view) {
    size_t columns = view->shape[view->rank - 1];
    float *values = calloc(columns, sizeof *values);
    if (!values) return false;
    uLong sum = 0;
    for (size_t row = 0; row < tensor_elements(view) / columns; row++) {
        tensor_read_row(view, row, 0, columns, values);
        sum = crc32_z(sum, (const Bytef *)values, columns * sizeof *values);
    }
    free(values);
    return printf("%s %lu\n", view->name, sum) > 0;
}

int main(int count, char **arguments) {
    if (count != 2) return 2;
    model_source source = {0};
    lq_error error = {0};
    bool fine = model_source_open(&source, arguments[1], true, &error) == LQ_OK;
    if (!fine) fprintf(stderr, "%s\n", error.message);
    for (size_t i = 0; fine && i < checkpoint_count(source.weights); i++) {
        const tensor *view = checkpoint_tensor(source.weights, i);
        if (view->encoding) fine = print_checksum(view);
    }
    model_source_close(&source);
    return !fine;
}
