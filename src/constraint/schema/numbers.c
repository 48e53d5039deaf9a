/* A bound on a number is a comparison digit by digit, so a bounded number has no exponent. */
#include "constraint/schema/compiler.h"

#include "base/number.h"
#include "base/size.h"

enum {
    SPARE_DIGITS = 24, /* on each side of the point, beyond what the bounds have */
    SURE_WHOLE_DIGITS = 9,
    SURE_PLACES = 6, /* with these, a double can't round a fraction to an integer */
    LARGEST_FACTOR = 100000,
    MOST_PLACES = 100,
    LONGEST_NUMBER = 400
};

typedef struct decimal {
    bool negative;
    span whole;    /* "0" or with no leading zero */
    span fraction; /* with no trailing zero */
} decimal;

/* `text` is a JSON number of at most a double's range. */
static decimal decimal_from(schema_compiler *self, span text) {
    decimal made = {.negative = *text.data == '-', .whole = SPAN("0"), .fraction = SPAN("")};
    text = span_after(text, made.negative);
    size_t length = 0, point = NOT_FOUND;
    for (; length < text.size && (text.data[length] | 0x20) != 'e'; length++)
        if (text.data[length] == '.') point = length;
    int64_t exponent = length < text.size ? strtol(text.data + length + 1, NULL, 10) : 0;
    size_t margin = (size_t)llabs(exponent) + 1, size = length + 2 * margin;
    char *digits = schema_alloc(self, size, 1);
    if (!digits) return made;
    memset(digits, '0', size);
    for (size_t i = 0; i < length; i++)
        if (i != point) digits[margin + i - (i > point)] = text.data[i];
    point = margin + min_size(point, length) + (size_t)exponent;
    made.whole = (span){digits, point};
    made.fraction = (span){digits + point, size - point};
    while (made.whole.size > 1 && *made.whole.data == '0') made.whole = span_after(made.whole, 1);
    while (span_ends_with(made.fraction, SPAN("0"))) made.fraction.size--;
    made.negative &= !span_is(made.whole, "0") || made.fraction.size;
    return made;
}

static decimal decimal_of(schema_compiler *self, const json *number) {
    const char *written = number->type == JSON_REAL ? number->spelling : NULL;
    if (written && !strpbrk(written, ".eE") && strlen(written) < LONGEST_NUMBER)
        return decimal_from(self, span_from(written));
    buffer text = {0};
    schema_spend(self, number->type == JSON_INTEGER ? 10 : 200);
    if (number->type == JSON_INTEGER)
        append_integer(&text, number->integer);
    else
        append_double(&text, number->real);
    span spelt = span_from(buffer_string(&text));
    if (text.failed) expr_fail(self->table, FAILURE_MEMORY);
    decimal made = decimal_from(self, text.failed ? SPAN("0") : spelt);
    buffer_free(&text);
    return made;
}

static expr digits(expr_table *table, size_t least, size_t most) {
    return expr_repeat(table, expr_range(table, '0', '9'), (uint32_t)least, (uint32_t)most);
}

static expr fraction(expr_table *table, size_t most) {
    return expr_optional(table,
                         expr_concat(table, expr_string(table, "."), digits(table, 1, most)));
}

/* The same digit and then `same`, or one past it and then `past`. */
static expr compare_digit(expr_table *table, char digit, bool above, expr same, expr past) {
    expr others = above ? expr_range(table, digit + 1, '9') : expr_range(table, '0', digit - 1);
    return expr_either(table, expr_concat(table, expr_range(table, digit, digit), same),
                       expr_concat(table, others, past));
}

/* Among numbers without a sign, those above or below the bound's magnitude. */
static expr compare_magnitude(expr_table *table, decimal bound, bool above, bool strict) {
    expr any_digits = digits(table, 0, UNBOUNDED), any_fraction = fraction(table, UNBOUNDED);
    expr zeros = expr_repeat(table, expr_string(table, "0"), 0, UNBOUNDED);
    expr rest =
        above ? EXPR_SEQUENCE(table, zeros, expr_range(table, '1', '9'), any_digits) : EXPR_NOTHING;
    if (!strict) rest = above ? any_digits : zeros;
    for (size_t i = bound.fraction.size; i--;) {
        rest = compare_digit(table, bound.fraction.data[i], above, rest, any_digits);
        if (!above) rest = expr_optional(table, rest);
    }
    rest = expr_either(table, expr_concat(table, expr_string(table, "."), rest),
                       expr_has_empty(table, rest) ? EXPR_EMPTY : EXPR_NOTHING);
    size_t length = bound.whole.size;
    for (size_t i = length; i--;)
        rest = compare_digit(
            table, bound.whole.data[i], above, rest,
            expr_concat(table, digits(table, length - 1 - i, length - 1 - i), any_fraction));
    expr other_length = above ? digits(table, length + 1, UNBOUNDED) : digits(table, 1, length - 1);
    return expr_either(table, rest, expr_concat(table, other_length, any_fraction));
}

static expr compare(expr_table *table, decimal bound, bool above, bool strict) {
    bool is_zero = span_is(bound.whole, "0") && !bound.fraction.size;
    expr minus = expr_string(table, "-");
    expr any = expr_concat(table, digits(table, 1, UNBOUNDED), fraction(table, UNBOUNDED));
    if (bound.negative || (is_zero && !above && strict))
        return expr_either(
            table, expr_concat(table, minus, compare_magnitude(table, bound, !above, strict)),
            above ? any : EXPR_NOTHING);
    return expr_either(table, compare_magnitude(table, bound, above, strict),
                       above ? EXPR_NOTHING : expr_concat(table, minus, any));
}

/* A reader rounds a fraction to a double, which must not land on a bound that it has to pass. */
static expr write_bound(schema_compiler *self, const outline *given, const json *number, bool above,
                        bool strict) {
    double value = json_number(number), next = nextafter(value, above ? INFINITY : -INFINITY);
    if (!strict || !(given->types & TYPE_FRACTION) || value == 0 || !isfinite(next))
        return compare(self->table, decimal_of(self, number), above, strict);
    return compare(self->table, decimal_of(self, &(json){.type = JSON_REAL, .real = next}), above,
                   false);
}

static expr write_multiples(schema_compiler *self, const json *member) {
    decimal step = decimal_of(self, member);
    size_t factor = 0;
    for (size_t i = 0; i < step.whole.size + step.fraction.size && factor <= LARGEST_FACTOR; i++) {
        bool in_whole = i < step.whole.size;
        factor = factor * 10 + (size_t)((in_whole ? step.whole.data[i]
                                                  : step.fraction.data[i - step.whole.size]) -
                                        '0');
    }
    if (step.negative || !factor) return schema_fail(self, member, "must be above 0");
    if (factor > LARGEST_FACTOR || step.fraction.size > MOST_PLACES)
        return schema_fail(self, member, "is supported only if its digits make at most %d",
                           LARGEST_FACTOR);
    return expr_multiple(self->table, (uint32_t)factor, (uint8_t)step.fraction.size);
}

static expr write_excluded(schema_compiler *self, const outline *given, const fact *listing) {
    json listed = listed_values(listing);
    expr others = EXPR_ANYTHING;
    for (size_t i = 0; i < listed.count && schema_spend(self, 1); i++) {
        const json *value = &listed.items[i];
        if (!(type_bit(value) & TYPE_NUMBER)) continue;
        others = expr_both(self->table, others,
                           expr_either(self->table, write_bound(self, given, value, true, true),
                                       write_bound(self, given, value, false, true)));
    }
    return others;
}

/* What the facts allow among plain decimals. `*longest` is the most digits that one of them has. */
static expr write_conditions(schema_compiler *self, const outline *given, size_t *longest) {
    expr allowed = EXPR_ANYTHING;
    for (size_t i = 0; i < given->count && schema_spend(self, 1); i++) {
        const fact *each = given->facts[i];
        keyword kind = each->kind;
        expr part = EXPR_ANYTHING;
        if (fact_is_listing(each) && each->negated) part = write_excluded(self, given, each);
        if (kind == KEYWORD_MULTIPLE_OF) {
            part = write_multiples(self, each->value);
            if (each->negated) part = expr_not(self->table, part);
        } else if (each->types == TYPE_NUMBER && kind != KEYWORD_UNSUPPORTED) {
            bool above = kind == KEYWORD_MINIMUM || kind == KEYWORD_EXCLUSIVE_MINIMUM;
            bool strict = kind != KEYWORD_MINIMUM && kind != KEYWORD_MAXIMUM;
            decimal bound = decimal_of(self, each->value);
            *longest = max_size(*longest, max_size(bound.whole.size, bound.fraction.size));
            part = write_bound(self, given, each->value, above != each->negated,
                               strict != each->negated);
        }
        allowed = expr_both(self->table, allowed, part);
    }
    return allowed;
}

static expr write_one(schema_compiler *self, const json *number, expr allowed) {
    decimal value = decimal_of(self, number);
    buffer text = {0};
    buffer_printf(&text, "%s%.*s%s%.*s", value.negative ? "-" : "", (int)value.whole.size,
                  value.whole.data, value.fraction.size ? "." : "", (int)value.fraction.size,
                  value.fraction.data);
    expr spelt = write_text(self, buffer_span(&text), SPELL_UTF8, allowed);
    if (spelt && number->type == JSON_REAL) {
        text.size = 0;
        json_write(&text, number);
        spelt = expr_either(self->table, spelt, expr_literal(self->table, buffer_span(&text)));
    }
    if (text.failed) expr_fail(self->table, FAILURE_MEMORY);
    buffer_free(&text);
    return spelt;
}

expr write_numbers(schema_compiler *self, const outline *given, const json *only) {
    expr_table *table = self->table;
    size_t longest = 0;
    expr allowed = write_conditions(self, given, &longest);
    if (only) return write_one(self, only, allowed);
    bool has_integers = given->types & TYPE_INTEGER;
    size_t most = has_integers ? longest + SPARE_DIGITS : SURE_WHOLE_DIGITS;
    expr nonzero = expr_range(table, '1', '9');
    expr whole = expr_either(table, expr_string(table, "0"),
                             expr_concat(table, nonzero, digits(table, 0, most - 1)));
    expr rest = given->types & TYPE_FRACTION ? fraction(table, most) : EXPR_EMPTY;
    if (!has_integers) {
        rest = EXPR_SEQUENCE(table, expr_string(table, "."), digits(table, 0, SURE_PLACES - 1),
                             nonzero);
    } else if (given->types & TYPE_FRACTION && allowed == EXPR_ANYTHING) {
        expr mark = expr_either(table, expr_string(table, "e"), expr_string(table, "E"));
        expr sign = expr_either(table, expr_string(table, "+"), expr_string(table, "-"));
        expr power = EXPR_SEQUENCE(table, mark, expr_optional(table, sign), digits(table, 1, 2));
        rest = expr_concat(table, rest, expr_optional(table, power));
    }
    expr all = EXPR_SEQUENCE(table, expr_optional(table, expr_string(table, "-")), whole, rest);
    return expr_prune(table, expr_both(table, all, allowed));
}
