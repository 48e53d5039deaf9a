#include "base/error.h"

#include "base/utf8.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void make_printable(char *message) {
    span text = span_from(message);
    for (size_t at = 0; at < text.size;) {
        uint32_t code = 0;
        size_t size = utf8_decode(span_after(text, at), &code);
        bool control = code < 0x20 || (code >= 0x7F && code < 0xA0);
        if (size == 0 || control) {
            message[at] = size != 0 && (code == '\n' || code == '\t' || code == '\r') ? ' ' : '?';
            size = 1;
        }
        at += size;
    }
}

void error_set(lq_error *error, lq_status status, const char *format, ...) {
    if (!error) return;
    char message[sizeof error->message]; // an argument may be the old message
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    make_printable(message);
    error->status = status;
    memcpy(error->message, message, strlen(message) + 1);
}

lq_status in_context(lq_error *error, lq_status status, const char *format, ...) {
    if (status == LQ_OK || !error) return status;
    char context[sizeof error->message / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
    return fail(error, status, "%s: %s", context, error->message);
}

lq_status options_merge(void *defaults, const void *given, lq_error *error) {
    if (!given) return LQ_OK;
    size_t known = *(const size_t *)defaults;
    size_t size = *(const size_t *)given;
    if (size < sizeof size || size > known)
        return fail(error, LQ_ERROR_ARGUMENT,
                    "an options struct gives its size as %zu bytes, and loquo %s knows %zu: start "
                    "from its initializer, or upgrade the library",
                    size, LQ_VERSION, known);
    memcpy((char *)defaults + sizeof size, (const char *)given + sizeof size, size - sizeof size);
    return LQ_OK;
}
