/* Python's two ways of formatting: the % operator, and str.format. */
#include "jinja/value.h"

#include "base/number.h"
#include "base/utf8.h"

#include <locale.h>
#include <stdio.h>

enum { MAX_WIDTH = 999 };

typedef struct conversion {
    span flags;
    int width;
    int precision; /* -1 if there is none */
    char type;
} conversion;

static bool starts_with_any(span text, const char *characters) {
    return text.size && text.data[0] && strchr(characters, text.data[0]);
}

static span take_while(span *rest, const char *characters) {
    span start = *rest;
    while (starts_with_any(*rest, characters)) *rest = span_after(*rest, 1);
    return span_slice(start, 0, start.size - rest->size);
}

static int take_width(jinja *run, span *rest) {
    span digits = take_while(rest, "0123456789");
    int64_t width = 0;
    if (digits.size && (!parse_integer(digits, &width) || width > MAX_WIDTH))
        jinja_refuse(run, "a format's width and precision are at most %d", MAX_WIDTH);
    return (int)width;
}

static conversion take_conversion(jinja *run, span *rest, const char *flags) {
    conversion spec = {.flags = take_while(rest, flags), .precision = -1};
    spec.width = take_width(run, rest);
    if (take_while(rest, ".").size) spec.precision = take_width(run, rest);
    if (rest->size) {
        spec.type = rest->data[0];
        *rest = span_after(*rest, 1);
    }
    return spec;
}

static void put_number(jinja *run, conversion spec, value number) {
    bool whole = strchr("dixXo", spec.type);
    double real = value_expect_number(run, number);
    if (whole && (!(fabs(real) < 0x1p63) || (real < 0 && !strchr("di", spec.type))))
        jinja_refuse(run, "the format '%c' is not supported for this number", spec.type);
    char format[16];
    snprintf(format, sizeof format, "%%%.*s*.*%s%c", (int)min_size(spec.flags.size, 5),
             spec.flags.data, whole ? "ll" : "", spec.type);
    if (whole) {
        long long integer = value_is_integer(number) ? number.integer : (long long)real;
        buffer_printf(run->text, format, spec.width, spec.precision, integer);
        return;
    }
    locale_t plain = newlocale(LC_NUMERIC_MASK, "C", (locale_t)0);
    if (!plain) jinja_stop(run, LQ_ERROR_MEMORY, "out of memory");
    locale_t before = uselocale(plain);
    buffer_printf(run->text, format, spec.width, spec.precision, real);
    uselocale(before);
    freelocale(plain);
}

static void put_converted(jinja *run, conversion spec, value subject) {
    if (spec.type && strchr("dixXoeEfFgG", spec.type)) {
        put_number(run, spec, subject);
        return;
    }
    if (spec.type != 's' && spec.type != 'r')
        jinja_refuse(run, "a format's type must be one of s r d i x X o e E f F g G");
    size_t mark = jinja_mark(run);
    (spec.type == 'r' ? value_print_repr : value_print)(run, subject);
    value text = value_string(jinja_take(run, mark));
    if (spec.precision >= 0)
        text = value_slice(run, text, NONE, value_integer(spec.precision), NONE);
    int64_t padding = spec.width - (int64_t)utf8_count(text.string);
    bool left = span_find(spec.flags, SPAN("-")) != NOT_FOUND;
    jinja_put_repeated(run, SPAN(" "), left ? 0 : padding);
    jinja_put(run, text.string);
    jinja_put_repeated(run, SPAN(" "), left ? padding : 0);
}

/* Takes the text before `close` off the rest, and `close` too. */
static span take_until(jinja *run, span *rest, span close) {
    size_t end = span_find(*rest, close);
    if (end == NOT_FOUND) jinja_fail(run, "a format lacks its '%s'", close.data);
    span inside = span_slice(*rest, 0, end);
    *rest = span_after(*rest, end + 1);
    return inside;
}

static value named_operand(jinja *run, const table *operands, span name) {
    const value *found = table_find(run, operands, value_string(name));
    if (!found) jinja_fail(run, "a format has no argument '%.*s'", SPAN_ARGS(name));
    return *found;
}

static value numbered_operand(jinja *run, const value *operands, size_t count, size_t index) {
    if (index >= count) jinja_fail(run, "not enough arguments for format string");
    return operands[index];
}

value value_interpolate(jinja *run, span format, value operands) {
    value list = operands.kind == VALUE_TUPLE ? operands : (value){.items = &operands, .count = 1};
    size_t mark = jinja_mark(run), used = 0;
    for (size_t percent; (percent = span_find(format, SPAN("%"))) != NOT_FOUND;) {
        jinja_put(run, span_slice(format, 0, percent));
        format = span_after(format, percent + 1);
        if (starts_with_any(format, "%")) {
            jinja_put_string(run, "%");
            format = span_after(format, 1);
            continue;
        }
        value operand =
            operands.kind == VALUE_DICT && take_while(&format, "(").size
                ? named_operand(run, operands.table, take_until(run, &format, SPAN(")")))
                : numbered_operand(run, list.items, list.count, used++);
        put_converted(run, take_conversion(run, &format, "-+ 0"), operand);
    }
    if (used < list.count && operands.kind != VALUE_DICT && operands.kind != VALUE_LIST)
        jinja_fail(run, "not all arguments converted during string formatting");
    jinja_put(run, format);
    return value_string(jinja_take(run, mark));
}

/* `suffix` is what follows a field's name: nothing, "!r", or ":" and a number's format. */
static void put_field(jinja *run, value operand, span suffix) {
    if (!suffix.size || span_is(suffix, "!s") || span_is(suffix, "!r")) {
        (span_is(suffix, "!r") ? value_print_repr : value_print)(run, operand);
        return;
    }
    span rest = span_after(suffix, 1);
    conversion spec = take_conversion(run, &rest, "+ 0");
    if (suffix.data[0] != ':' || rest.size || !spec.type || !strchr("dxXoeEfFgG", spec.type))
        jinja_refuse(run, "the format '%.*s' is not supported", SPAN_ARGS(suffix));
    put_number(run, spec, operand);
}

value value_format(jinja *run, span format, value_list positional, const table *keywords) {
    size_t mark = jinja_mark(run), used = 0;
    while (format.size) {
        span first = span_slice(format, 0, 1);
        format = span_after(format, 1);
        bool brace = starts_with_any(first, "{}");
        if (!brace || span_starts_with(format, first)) {
            jinja_put(run, first);
            format = span_after(format, brace);
            continue;
        }
        if (span_is(first, "}")) jinja_fail(run, "a format has a single '}'");
        span field = take_until(run, &format, SPAN("}")), suffix = field;
        while (suffix.size && !starts_with_any(suffix, ":!.[")) suffix = span_after(suffix, 1);
        span name = span_slice(field, 0, field.size - suffix.size);
        int64_t index = name.size ? 0 : (int64_t)used++;
        value operand = !name.size || parse_integer(name, &index)
                            ? numbered_operand(run, positional.items, positional.count, index)
                            : named_operand(run, keywords, name);
        put_field(run, operand, suffix);
    }
    return value_string(jinja_take(run, mark));
}

double value_round(jinja *run, double number, int64_t places) {
    if (!isfinite(number) || places > MAX_WIDTH) return number;
    if (places < 0) return nearbyint(number / pow(10, -(double)places)) * pow(10, -(double)places);
    // Printing rounds the exact binary value, as Python does.
    size_t mark = jinja_mark(run);
    put_number(run, (conversion){SPAN(""), 0, (int)places, 'f'}, value_real(number));
    parse_double(jinja_take(run, mark), &number);
    return number;
}
