#include "backends/onnx/protobuf.h"

enum { VARINT = 0, LENGTH_DELIMITED = 2, FIXED32 = 5 };

static void append_varint(buffer *out, uint64_t number) {
    for (; number >= 0x80; number >>= 7) buffer_append_byte(out, (char)(number | 0x80));
    buffer_append_byte(out, (char)number);
}

void protobuf_integer(buffer *out, unsigned field, int64_t number) {
    append_varint(out, field << 3 | VARINT);
    append_varint(out, (uint64_t)number);
}

void protobuf_float(buffer *out, unsigned field, float number) {
    append_varint(out, field << 3 | FIXED32);
    buffer_append(out, (span){(const char *)&number, sizeof number});
}

void protobuf_begin(buffer *out, unsigned field, size_t size) {
    append_varint(out, field << 3 | LENGTH_DELIMITED);
    append_varint(out, size);
}

void protobuf_bytes(buffer *out, unsigned field, span bytes) {
    protobuf_begin(out, field, bytes.size);
    buffer_append(out, bytes);
}

void protobuf_string(buffer *out, unsigned field, const char *string) {
    protobuf_bytes(out, field, span_from(string));
}

void protobuf_message(buffer *out, unsigned field, buffer *message) {
    protobuf_bytes(out, field, buffer_span(message));
    out->failed |= message->failed;
    message->size = 0;
}
