/* Values as text: Python's str, repr and json.dumps. */
#include "jinja/value.h"

#include "base/number.h"
#include "base/unicode.h"

/* The letter that follows a backslash for this character, or 0. */
static char escape_letter(uint32_t code, const char *characters, const char *letters) {
    const char *known = code && code < 0x80 ? strchr(characters, (int)code) : NULL;
    return known ? letters[known - characters] : '\0';
}

static void repr_string(jinja *run, span text) {
    bool has_apostrophe = span_find(text, SPAN("'")) != NOT_FOUND;
    char quote = has_apostrophe && span_find(text, SPAN("\"")) == NOT_FOUND ? '"' : '\'';
    jinja_put(run, (span){&quote, 1});
    for (size_t at = 0, begin = 0; at < text.size; begin = at) {
        uint32_t code = unicode_next(text, &at);
        char letter = code == (uint32_t)quote ? quote : escape_letter(code, "\\\n\r\t", "\\nrt");
        if (letter)
            jinja_put(run, (span){(char[]){'\\', letter}, 2});
        else if (unicode_is_printable(code))
            jinja_put(run, span_slice(text, begin, at));
        else if (code <= 0xFF)
            buffer_printf(run->text, "\\x%02x", code);
        else
            buffer_printf(run->text, code <= 0xFFFF ? "\\u%04x" : "\\U%08x", code);
    }
    jinja_put(run, (span){&quote, 1});
}

static void repr_items(jinja *run, const char *open, value sequence, const char *close) {
    jinja_put_string(run, open);
    for (size_t i = 0; i < sequence.count; i++) {
        if (i) jinja_put_string(run, ", ");
        value_print_repr(run, sequence.items[i]);
    }
    jinja_put_string(run, close);
}

static void repr_table(jinja *run, const char *open, const table *entries, const char *close) {
    jinja_put_string(run, open);
    for (size_t i = 0; i < entries->count; i++) {
        if (i) jinja_put_string(run, ", ");
        value_print_repr(run, entries->entries[i].key);
        jinja_put_string(run, ": ");
        value_print_repr(run, entries->entries[i].item);
    }
    jinja_put_string(run, close);
}

void value_print_repr(jinja *run, value subject) {
    jinja_descend(run);
    switch (subject.kind) {
    case VALUE_UNDEFINED: jinja_put_string(run, "Undefined"); break;
    case VALUE_NONE: jinja_put_string(run, "None"); break;
    case VALUE_BOOL: jinja_put_string(run, subject.integer ? "True" : "False"); break;
    case VALUE_INTEGER: append_integer(run->text, subject.integer); break;
    case VALUE_REAL:
        if (subject.digits)
            jinja_put_string(run, subject.digits);
        else
            append_double(run->text, subject.real);
        break;
    case VALUE_STRING: repr_string(run, subject.string); break;
    case VALUE_LIST: repr_items(run, "[", subject, "]"); break;
    case VALUE_TUPLE: repr_items(run, "(", subject, subject.count == 1 ? ",)" : ")"); break;
    case VALUE_DICT: repr_table(run, "{", subject.table, "}"); break;
    case VALUE_NAMESPACE: repr_table(run, "<Namespace {", subject.table, "}>"); break;
    default: jinja_fail(run, "a %s can't be printed", value_type(subject));
    }
    jinja_ascend(run);
}

void value_print(jinja *run, value subject) {
    if (subject.kind == VALUE_STRING)
        jinja_put(run, subject.string);
    else if (subject.kind != VALUE_UNDEFINED)
        value_print_repr(run, subject);
    else if (run->strict && !span_is(*subject.name, "else")) // `x if y` may give nothing
        value_expect_defined(run, subject);
}

span value_text(jinja *run, value subject) {
    if (subject.kind == VALUE_STRING) return subject.string;
    size_t mark = jinja_mark(run);
    value_print(run, subject);
    return jinja_take(run, mark);
}

void value_print_escaped(jinja *run, value subject) {
    static const char special[] = "&<>'\"";
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
    span text = value_text(run, subject);
    for (size_t at = 0; at < text.size; at++) {
        const char *known = memchr(special, text.data[at], sizeof special - 1);
        jinja_put(run, known && !subject.markup ? span_from(entities[known - special])
                                                : span_slice(text, at, at + 1));
    }
}

static void json_string(jinja *run, span text, bool ascii) {
    jinja_put_string(run, "\"");
    for (size_t at = 0, begin = 0; at < text.size; begin = at) {
        uint32_t code = unicode_next(text, &at);
        bool one_byte = at - begin == 1 && code != 0x7F;
        char letter = escape_letter(code, "\"\\\b\f\n\r\t", "\"\\bfnrt");
        if (letter)
            jinja_put(run, (span){(char[]){'\\', letter}, 2});
        else if (code >= ' ' && (one_byte || !ascii))
            jinja_put(run, span_slice(text, begin, at));
        else if (code <= 0xFFFF)
            buffer_printf(run->text, "\\u%04x", code);
        else
            buffer_printf(run->text, "\\u%04x\\u%04x", 0xD7C0 + (code >> 10),
                          0xDC00 + (code & 0x3FF));
    }
    jinja_put_string(run, "\"");
}

static void json_value(jinja *run, value subject, const json_style *style, int64_t level);

static void json_line_break(jinja *run, const json_style *style, int64_t level) {
    if (!style->indent.data) return;
    jinja_put_string(run, "\n");
    jinja_put_repeated(run, style->indent, level);
}

static void json_key(jinja *run, value key, const json_style *style) {
    if (key.kind < VALUE_NONE || key.kind > VALUE_STRING)
        jinja_fail(run, "a JSON key can't be a %s", value_type(key));
    if (key.kind != VALUE_STRING) jinja_put_string(run, "\"");
    json_value(run, key, style, 0);
    if (key.kind != VALUE_STRING) jinja_put_string(run, "\"");
    jinja_put(run, style->colon);
}

static void json_container(jinja *run, value subject, const json_style *style, int64_t level) {
    bool object = subject.kind == VALUE_DICT;
    if (object) subject = table_pairs(run, VALUE_LIST, subject.table);
    if (object && style->sort_keys) subject = value_sorted(run, subject, subject.items, false);
    jinja_put_string(run, object ? "{" : "[");
    for (size_t i = 0; i < subject.count; i++) {
        value item = subject.items[i];
        if (i) jinja_put(run, style->comma);
        json_line_break(run, style, level + 1);
        if (object) json_key(run, item.items[0], style);
        json_value(run, object ? item.items[1] : item, style, level + 1);
    }
    if (subject.count) json_line_break(run, style, level);
    jinja_put_string(run, object ? "}" : "]");
}

static void json_value(jinja *run, value subject, const json_style *style, int64_t level) {
    jinja_descend(run);
    if (subject.kind == VALUE_NONE)
        jinja_put_string(run, "null");
    else if (subject.kind == VALUE_BOOL)
        jinja_put_string(run, subject.integer ? "true" : "false");
    else if (subject.kind == VALUE_REAL && !subject.digits)
        json_write_double(run->text, subject.real);
    else if (value_is_number(subject))
        value_print_repr(run, subject);
    else if (subject.kind == VALUE_STRING)
        json_string(run, subject.string, style->ascii);
    else if (subject.kind == VALUE_DICT || value_is_indexed(subject))
        json_container(run, subject, style, level);
    else
        jinja_fail(run, "Object of type %s is not JSON serializable", value_type(subject));
    jinja_ascend(run);
}

void value_print_json(jinja *run, value subject, const json_style *style) {
    json_value(run, subject, style, 0);
}
