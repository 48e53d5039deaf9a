#include "formats/safetensors_writer.h"

#include "base/json.h"
#include "base/size.h"
#include "formats/safetensors.h"

#include <ctype.h>

enum { DATA_ALIGNMENT = 4096, LENGTH_BYTES = sizeof(uint64_t) };

size_t safetensors_entry_bytes(size_t name_size) {
    return name_size + 160;
}

lq_status safetensors_begin(safetensors_writer *writer, const char *path, size_t header_bytes,
                            lq_error *error) {
    writer->start =
        round_up(LENGTH_BYTES + min_size(header_bytes, SAFETENSORS_MAX_HEADER / 2), DATA_ALIGNMENT);
    uint64_t length = writer->start - LENGTH_BYTES;
    buffer_append(&writer->header, (span){(const char *)&length, sizeof length});
    buffer_append_byte(&writer->header, '{');
    TRY(writer_open(&writer->file, path, 0, error));
    char *room = NULL;
    TRY(writer_extend(&writer->file, writer->start, &room, error));
    memset(room, ' ', writer->start);
    return LQ_OK;
}

lq_status safetensors_announce(safetensors_writer *writer, tensor view, lq_error *error) {
    buffer *out = &writer->header;
    size_t begin = writer->file.size - writer->start;
    json_write_key(out, view.name);
    buffer_append_string(out, "{\"dtype\": \"");
    for (const char *letter = dtype_name(view.type); *letter; letter++)
        buffer_append_byte(out, (char)toupper(*letter));
    buffer_append_string(out, "\", \"shape\": ");
    tensor_write_shape(out, &view);
    buffer_printf(out, ", \"data_offsets\": [%zu, %zu]}", begin, begin + tensor_pack(&view));
    if (out->size < writer->start) return buffer_status(out, error);
    return fail(error, LQ_ERROR_UNSUPPORTED, "%s: the tensors' names are too long for its header",
                writer->file.path);
}

lq_status safetensors_add(safetensors_writer *writer, tensor view, lq_error *error) {
    TRY(safetensors_announce(writer, view, error));
    return writer_append(&writer->file, (span){view.data, tensor_pack(&view)}, error);
}

lq_status safetensors_finish(safetensors_writer *writer, lq_error *error) {
    buffer_append_byte(&writer->header, '}');
    TRY(buffer_status(&writer->header, error));
    TRY(writer_set_header(&writer->file, buffer_span(&writer->header), error));
    return writer_finish(&writer->file, error);
}

void safetensors_close(safetensors_writer *writer) {
    writer_close(&writer->file);
    buffer_free(&writer->header);
}
