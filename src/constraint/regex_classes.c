#include "constraint/regex_classes.h"

#include "base/size.h"

enum { NO_CODE = LAST_CODE + 1 };

static void add_all(expr_table *table, code_set *set, const code_range *ranges, size_t count) {
    for (size_t i = 0; i < count; i++) code_set_add(table, set, ranges[i].first, ranges[i].last);
}

static void add_property(regex_reader *self, code_set *set) {
    static const struct {
        const char *name, *category;
    } aliases[] = {{"Letter", "L"},      {"Number", "N"}, {"Mark", "M"},
                   {"Punctuation", "P"}, {"Symbol", "S"}, {"digit", "Nd"}};
    cursor *in = &self->in;
    bool braced = cursor_take(in, "{");
    size_t start = in->at;
    do cursor_take_character(in);
    while (braced && !cursor_ended(in) && cursor_peek(in) != '}');
    span name = span_slice(in->text, start, in->at);
    for (size_t i = 0; i < COUNT_OF(aliases); i++)
        if (span_is(name, aliases[i].name)) name = span_from(aliases[i].category);
    if ((braced && !cursor_take(in, "}")) || !code_set_add_category(in->table, set, name))
        cursor_fail(in, "the property '%.*s' is not supported: name a general category",
                    SPAN_ARGS(name));
}

/* \d, \w, \s and \p, or in upper case all other characters. */
static void add_class_escape(regex_reader *self, uint32_t letter, code_set *set) {
    static const code_range word[] = {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
    static const code_range space[] = {{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},
                                       {0x1680, 0x1680}, {0x2000, 0x200A}, {0x2028, 0x2029},
                                       {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}};
    expr_table *table = self->in.table;
    code_set named = {0};
    switch (letter | 0x20) {
    case 'd': add_all(table, &named, word, 1); break;
    case 'w': add_all(table, &named, word, COUNT_OF(word)); break;
    case 's': add_all(table, &named, space, COUNT_OF(space)); break;
    default: add_property(self, &named);
    }
    if (letter < 'a') code_set_invert(table, &named);
    add_all(table, set, named.items, named.count);
    array_free(&named);
}

static uint32_t take_unicode_escape(cursor *in) {
    if (cursor_take(in, "{")) {
        uint32_t code = cursor_take_hex(in, 1, 6);
        if (!cursor_take(in, "}")) cursor_fail(in, "an escape lacks its '}'");
        return code;
    }
    uint32_t code = cursor_take_hex(in, 4, 4);
    size_t end = in->at;
    uint32_t low = code >> 10 == 0x36 && cursor_take(in, "\\u") ? cursor_take_hex(in, 0, 4) : 0;
    if (low >> 10 == 0x37) return 0x10000 + ((code & 0x3FF) << 10) + (low & 0x3FF);
    in->at = end;
    return code;
}

/* Gives the character, or adds a class to the set and gives NO_CODE. */
static uint32_t take_member(regex_reader *self, code_set *set, bool *has_class) {
    static const char letters[] = "abfnrtv0";
    cursor *in = &self->in;
    if (!cursor_take(in, "\\")) return cursor_take_character(in);
    uint32_t code = cursor_take_character(in);
    bool is_letter = (code | 0x20) >= 'a' && (code | 0x20) <= 'z';
    if (!is_letter && (code < '0' || code > '9')) return code;
    if (strchr(letters, (int)code))
        return (uint8_t) "\a\b\f\n\r\t\v"[strchr(letters, (int)code) - letters];
    if (code == 'u' || (code == 'x' && cursor_peek(in) == '{')) return take_unicode_escape(in);
    if (code == 'x') return cursor_take_hex(in, 2, 2);
    if (code == 'U') return cursor_take_hex(in, 8, 8);
    if (code == 'c') return cursor_take_character(in) % 32;
    if (strchr("dDwWsSpP", (int)code))
        add_class_escape(self, code, set);
    else
        cursor_fail(in, "%s \\%c is not supported", is_letter ? "the escape" : "the backreference",
                    (char)code);
    *has_class = true;
    return NO_CODE;
}

static void take_bracketed(regex_reader *self, code_set *set, bool *has_class) {
    cursor *in = &self->in;
    while (!cursor_take(in, "]")) {
        if (cursor_ended(in)) {
            cursor_fail(in, "a '[' is not closed");
            return;
        }
        if (cursor_take(in, "[:")) {
            span rest = span_after(in->text, in->at);
            size_t end =
                span_find(span_slice(rest, 0, min_size(rest.size, sizeof "xdigit:]")), SPAN("]"));
            if (end != NOT_FOUND && end > 1 && rest.data[end - 1] == ':')
                cursor_fail(in, "POSIX classes are not supported");
            in->at -= 2;
        }
        uint32_t first = take_member(self, set, has_class), last = first;
        if (first == NO_CODE) continue;
        if (!span_starts_with(span_after(in->text, in->at), SPAN("-]")) && cursor_take(in, "-"))
            last = take_member(self, set, has_class);
        if (last == NO_CODE) code_set_add(in->table, set, '-', '-');
        if (last < first)
            cursor_fail(in, "a range of characters is out of order");
        else
            code_set_add(in->table, set, first, last == NO_CODE ? first : last);
    }
}

expr regex_take_character(regex_reader *self) {
    cursor *in = &self->in;
    code_set set = {0};
    bool inverted = false, has_class = false;
    if (cursor_take(in, ".")) {
        inverted = true;
        if (!self->options.dot_all)
            add_all(in->table, &set, (code_range[]){{'\n', '\n'}, {'\r', '\r'}}, 2);
    } else if (cursor_take(in, "[")) {
        inverted = cursor_take(in, "^");
        take_bracketed(self, &set, &has_class);
    } else {
        uint32_t code = take_member(self, &set, &has_class);
        if (!has_class && !self->ignores_case)
            return expr_characters(in->table, code, code, self->options.how);
        if (!has_class) code_set_add(in->table, &set, code, code);
    }
    if (self->ignores_case) code_set_fold(in->table, &set);
    if (inverted) code_set_invert(in->table, &set);
    if (has_class && self->options.approximates) code_set_add(in->table, &set, 0x80, LAST_CODE);
    return code_set_finish(in->table, &set, self->options.how);
}
