#include "base/json.h"

#include "base/number.h"
#include "base/utf8.h"

void json_write_string(buffer *out, span text) {
    static const char special[] = "\"\\\b\f\n\r\t";
    buffer_append_byte(out, '"');
    size_t written = 0;
    for (size_t at = 0; at < text.size; at++) {
        uint8_t byte = (uint8_t)text.data[at];
        if (byte >= 0x20 && byte != '"' && byte != '\\') continue;
        utf8_append_lossy(out, span_slice(text, written, at));
        written = at + 1;
        const char *known = memchr(special, byte, sizeof special - 1);
        if (known)
            buffer_append(out, (span){(char[]){'\\', "\"\\bfnrt"[known - special]}, 2});
        else
            buffer_printf(out, "\\u%04x", byte);
    }
    utf8_append_lossy(out, span_after(text, written));
    buffer_append_byte(out, '"');
}

void json_write_double(buffer *out, double value) {
    if (isfinite(value))
        append_double(out, value);
    else
        buffer_append_string(out, isnan(value) ? "NaN" : value < 0 ? "-Infinity" : "Infinity");
}

void json_write_float(buffer *out, float value) {
    if (isfinite(value))
        append_float(out, value);
    else
        json_write_double(out, value);
}

void json_write_floats(buffer *out, const float *values, size_t count) {
    buffer_append_byte(out, '[');
    for (size_t i = 0; i < count; i++) {
        if (i) buffer_append(out, SPAN(", "));
        json_write_float(out, values[i]);
    }
    buffer_append_byte(out, ']');
}

void json_write_ids(buffer *out, const int32_t *ids, size_t count) {
    buffer_append_byte(out, '[');
    for (size_t i = 0; i < count; i++) {
        if (i) buffer_append(out, SPAN(", "));
        append_integer(out, ids[i]);
    }
    buffer_append_byte(out, ']');
}

void json_write_span_key(buffer *out, span key) {
    if (!span_ends_with(buffer_span(out), SPAN("{"))) buffer_append(out, SPAN(", "));
    json_write_string(out, key);
    buffer_append(out, SPAN(": "));
}

void json_write_key(buffer *out, const char *key) {
    json_write_span_key(out, span_from(key));
}

void json_write_member(buffer *out, const char *key, span text) {
    json_write_key(out, key);
    if (text.data)
        json_write_string(out, text);
    else
        buffer_append_string(out, "null");
}

static void write_container(buffer *out, const json *container) {
    bool object = container->type == JSON_OBJECT;
    buffer_append_byte(out, object ? '{' : '[');
    for (size_t i = 0; i < container->count; i++) {
        if (object)
            json_write_span_key(out, container->items[i].key);
        else if (i)
            buffer_append(out, SPAN(", "));
        json_write(out, &container->items[i]);
    }
    buffer_append_byte(out, object ? '}' : ']');
}

void json_write(buffer *out, const json *value) {
    switch (value->type) {
    case JSON_NULL: buffer_append_string(out, "null"); break;
    case JSON_BOOL: buffer_append_string(out, value->boolean ? "true" : "false"); break;
    case JSON_INTEGER: append_integer(out, value->integer); break;
    case JSON_REAL:
        if (value->spelling)
            buffer_append_string(out, value->spelling);
        else
            json_write_double(out, value->real);
        break;
    case JSON_STRING: json_write_string(out, value->string); break;
    case JSON_ARRAY:
    case JSON_OBJECT: write_container(out, value); break;
    }
}

lq_status json_to_text(arena *memory, const json *value, span *text, lq_error *error) {
    buffer out = {0};
    json_write(&out, value);
    *text = (span){out.failed ? NULL : arena_string(memory, buffer_span(&out)), out.size};
    buffer_free(&out);
    return text->data ? LQ_OK : fail_memory(error);
}
