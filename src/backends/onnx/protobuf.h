/* Protobuf's wire format. Each call appends one field. */
#pragma once

#include "base/buffer.h"

void protobuf_integer(buffer *out, unsigned field, int64_t number);
void protobuf_float(buffer *out, unsigned field, float number);
void protobuf_bytes(buffer *out, unsigned field, span bytes);
void protobuf_string(buffer *out, unsigned field, const char *string);
/* Appends `message` and empties it, for use as the next one. */
void protobuf_message(buffer *out, unsigned field, buffer *message);
/* Only the start of a field, for `size` bytes that are streamed after it. */
void protobuf_begin(buffer *out, unsigned field, size_t size);
