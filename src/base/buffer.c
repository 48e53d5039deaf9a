#include "base/buffer.h"

#include "base/array.h"
#include "base/size.h"

#include <stdarg.h>
#include <stdio.h>

char *buffer_reserve(buffer *out, size_t extra) {
    size_t total = checked_add(checked_add(out->size, extra), 1); // and a NUL
    if (!out->failed && total > out->capacity)
        out->failed = !array_grow(&out->data, &out->capacity, total, 1);
    return out->failed ? NULL : out->data + out->size;
}

void buffer_append(buffer *out, span text) {
    char *end = buffer_reserve(out, text.size);
    if (!end || text.size == 0) return;
    memcpy(end, text.data, text.size);
    out->size += text.size;
}

void buffer_append_string(buffer *out, const char *string) {
    buffer_append(out, span_from(string));
}

void buffer_append_byte(buffer *out, char byte) {
    if (buffer_reserve(out, 1)) out->data[out->size++] = byte;
}

void buffer_printf(buffer *out, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *end = buffer_reserve(out, size < 0 ? SIZE_MAX : (size_t)size);
    if (!end) return;
    va_start(arguments, format);
    vsnprintf(end, (size_t)size + 1, format, arguments);
    va_end(arguments);
    out->size += (size_t)size;
}

const char *buffer_string(buffer *text) {
    char *end = buffer_reserve(text, 0);
    if (!end) return "";
    *end = '\0';
    return text->data;
}

void buffer_free(buffer *text) {
    free(text->data);
    *text = (buffer){0};
}
