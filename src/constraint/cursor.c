#include "constraint/cursor.h"

#include "base/size.h"
#include "base/unicode.h"
#include "base/utf8.h"

#include <stdarg.h>
#include <stdio.h>

void cursor_fail(cursor *self, const char *format, ...) {
    if (self->status != LQ_OK || self->table->failure) return;
    char cause[256];
    va_list values;
    va_start(values, format);
    vsnprintf(cause, sizeof cause, format, values);
    va_end(values);
    size_t line = 1, line_start = 0;
    for (size_t i = 0; i < self->at; i++) {
        if (self->text.data[i] != '\n') continue;
        line++;
        line_start = i + 1;
    }
    size_t column = utf8_count(span_slice(self->text, line_start, self->at)) + 1;
    if (memchr(self->text.data, '\n', self->text.size))
        error_set(self->error, LQ_ERROR_INPUT, "line %zu, column %zu: %s", line, column, cause);
    else
        error_set(self->error, LQ_ERROR_INPUT, "column %zu: %s", column, cause);
    self->status = LQ_ERROR_INPUT;
}

lq_status cursor_status(const cursor *self) {
    return self->status != LQ_OK ? self->status : expr_status(self->table, self->error);
}

bool cursor_take(cursor *self, const char *bytes) {
    if (cursor_peek(self) != (uint8_t)*bytes ||
        !span_starts_with(span_after(self->text, self->at), span_from(bytes)))
        return false;
    self->at += strlen(bytes);
    return true;
}

uint32_t cursor_take_character(cursor *self) {
    if (!cursor_ended(self)) return unicode_next(self->text, &self->at);
    cursor_fail(self, "it ends too early");
    return 0;
}

static int digit_value(int byte) {
    if (byte >= '0' && byte <= '9') return byte - '0';
    return (byte | 0x20) >= 'a' && (byte | 0x20) <= 'f' ? (byte | 0x20) - 'a' + 10 : -1;
}

uint32_t cursor_take_hex(cursor *self, size_t least, size_t most) {
    uint32_t code = 0;
    size_t count = 0;
    for (; count < most && digit_value(cursor_peek(self)) >= 0; count++)
        code = code * 16 + (uint32_t)digit_value(self->text.data[self->at++]);
    if (count < least) cursor_fail(self, "an escape lacks its hexadecimal digits");
    if (code > LAST_CODE) cursor_fail(self, "an escape is past the last character of Unicode");
    return self->status == LQ_OK ? code : 0;
}

static bool take_count(cursor *self, uint32_t *count) {
    while (cursor_take(self, " ")) continue;
    size_t start = self->at, value = 0;
    for (; cursor_peek(self) >= '0' && cursor_peek(self) <= '9'; self->at++)
        value = min_size(value * 10 + (size_t)(cursor_peek(self) - '0'), MOST_REPEATS);
    bool found = self->at > start;
    if (found) *count = (uint32_t)value;
    while (cursor_take(self, " ")) continue;
    return found;
}

bool cursor_take_quantifier(cursor *self, uint32_t *least, uint32_t *most) {
    size_t start = self->at;
    *least = cursor_peek(self) == '+';
    *most = cursor_peek(self) == '?' ? 1 : UNBOUNDED;
    if (cursor_take(self, "*") || cursor_take(self, "+") || cursor_take(self, "?")) return true;
    if (!cursor_take(self, "{")) return false;
    bool counted = take_count(self, least);
    if (cursor_take(self, ","))
        counted |= take_count(self, most);
    else
        *most = *least;
    if (!counted || !cursor_take(self, "}")) {
        self->at = start;
        return false;
    }
    if (*least > *most) cursor_fail(self, "a repetition's least count is above its most");
    return true;
}

bool cursor_descend(cursor *self) {
    if (self->depth == MOST_NESTED_GROUPS) {
        cursor_fail(self, "groups are nested more than %d deep", MOST_NESTED_GROUPS);
        return false;
    }
    self->depth++;
    return true;
}
