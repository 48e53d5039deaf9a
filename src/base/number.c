#include "base/number.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

enum { LONGEST_NUMBER = 1100, FLOAT_DIGITS = 9, DOUBLE_DIGITS = 17 };

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

bool parse_integer(span text, int64_t *value) {
    bool negative = text.size && text.data[0] == '-';
    size_t at = negative || (text.size && text.data[0] == '+');
    if (at == text.size) return false;
    int64_t sum = 0;
    for (; at < text.size; at++) {
        int digit = text.data[at] - '0';
        if (!is_digit(text.data[at]) || __builtin_mul_overflow(sum, 10, &sum) ||
            __builtin_add_overflow(sum, negative ? -digit : digit, &sum))
            return false;
    }
    *value = sum;
    return true;
}

bool parse_double(span text, double *value) {
    char copy[LONGEST_NUMBER + 1];
    if (text.size == 0 || text.size > LONGEST_NUMBER) return false;
    memcpy(copy, text.data, text.size);
    copy[text.size] = '\0';
    if (strspn(copy, "0123456789+-.eE") != text.size) return false;
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain) return false;
    char *end = NULL;
    *value = strtod_l(copy, &end, plain);
    freelocale(plain);
    return end == copy + text.size;
}

void append_integer(buffer *out, int64_t value) {
    char digits[20];
    char *first = digits + sizeof digits;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
    do *--first = (char)('0' + rest % 10);
    while (rest /= 10);
    if (value < 0) *--first = '-';
    buffer_append(out, (span){first, (size_t)(digits + sizeof digits - first)});
}

/* Writes d.ddd × 10^exponent, in positional form where Python would. */
static void append_digits(buffer *out, span digits, int exponent) {
    if (exponent < -4 || exponent >= 16) {
        buffer_append_byte(out, digits.data[0]);
        if (digits.size > 1) buffer_append_byte(out, '.');
        buffer_append(out, span_after(digits, 1));
        buffer_printf(out, "e%+03d", exponent);
    } else if (exponent < 0) {
        buffer_append(out, (span){"0.000", (size_t)(1 - exponent)});
        buffer_append(out, digits);
    } else {
        size_t whole = (size_t)exponent + 1;
        for (size_t i = 0; i < whole; i++)
            buffer_append_byte(out, i < digits.size ? digits.data[i] : '0');
        buffer_append_byte(out, '.');
        buffer_append(out, whole < digits.size ? span_after(digits, whole) : SPAN("0"));
    }
}

static void append_shortest(buffer *out, double value, int most_digits) {
    if (signbit(value) && !isnan(value)) buffer_append_byte(out, '-');
    value = fabs(value);
    if (!isfinite(value)) {
        buffer_append_string(out, isnan(value) ? "nan" : "inf");
        return;
    }
    // A normal value that needs still fewer digits shows them here, followed by zeros.
    bool single = most_digits == FLOAT_DIGITS;
    bool normal = single ? isnormal((float)value) : isnormal(value);
    char text[40] = "0e0";
    for (int count = !normal ? 1 : single ? 6 : 15; count <= most_digits; count++) {
        snprintf(text, sizeof text, "%.*e", count - 1, value);
        double back = strtod(text, NULL);
        if (single ? (float)back == (float)value && strtof(text, NULL) == (float)value
                   : back == value)
            break;
    }
    char digits[DOUBLE_DIGITS] = {'0'};
    size_t count = 0;
    const char *at = text;
    for (; *at != 'e'; at++)
        if (is_digit(*at)) digits[count++] = *at;
    while (count > 1 && digits[count - 1] == '0') count--;
    append_digits(out, (span){digits, count}, (int)strtol(at + 1, NULL, 10));
}

void append_double(buffer *out, double value) {
    append_shortest(out, value, DOUBLE_DIGITS);
}

void append_float(buffer *out, float value) {
    append_shortest(out, value, FLOAT_DIGITS);
}
