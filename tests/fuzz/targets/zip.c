#include "fuzz.h"

#include "base/file.h"
#include "formats/torch/zip.h"

lq_status fuzz_one(span input, arena *memory, lq_error *error) {
    (void)memory;
    zip archive = {0};
    mapping_list mappings = {0};
    lq_status status = zip_open(&archive, input, error);
    for (size_t i = 0; status == LQ_OK && i < archive.entries.count; i++) {
        zip_entry *entry = &archive.entries.items[i];
        status = zip_read(&archive, entry, i % 2, &mappings, error);
        if (status != LQ_OK) break;
        require(entry->contents.size == entry->size);
        touch_tensors(&(tensor){"", "", DTYPE_U8, 1, {entry->size}, {1}, entry->contents.data}, 1);
    }
    for (size_t i = 0; i < mappings.count; i++) file_unmap(mappings.items[i]);
    array_free(&mappings);
    zip_close(&archive);
    return status;
}
