#include "constraint/gbnf.h"

#include "base/map.h"
#include "base/utf8.h"
#include "constraint/cursor.h"

typedef struct named_rule {
    span name;
    expr rule;
    size_t place; /* where it is defined, or until then first used */
    bool defined;
} named_rule;

typedef struct parser {
    cursor in;
    ARRAY(named_rule) rules;
    map places; /* in `rules`, by name */
    buffer literal;
} parser;

static expr take_choice(parser *self);

static void skip_space(cursor *in) {
    for (bool in_comment = false; !cursor_ended(in); in->at++) {
        int byte = cursor_peek(in);
        in_comment = byte == '#' || (in_comment && byte != '\n' && byte != '\r');
        if (!in_comment && byte != ' ' && (byte < '\t' || byte > '\r')) return;
    }
}

static span take_name(cursor *in) {
    size_t start = in->at;
    for (int byte; (byte = cursor_peek(in)) > 0; in->at++) {
        bool is_letter = (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z';
        if (!is_letter && !strchr("0123456789-_", byte)) break;
    }
    return span_slice(in->text, start, in->at);
}

/* A rule ends where the next begins, so it may take any number of lines. */
static bool at_definition(cursor *in) {
    size_t start = in->at;
    bool named = take_name(in).size > 0;
    if (named) skip_space(in);
    bool found = named && cursor_take(in, "::=");
    in->at = start;
    return found;
}

/* NULL after a failure. */
static named_rule *find_rule(parser *self, span name) {
    size_t place = map_get(&self->places, name);
    if (place != NOT_FOUND) return &self->rules.items[place];
    named_rule added = {.name = name,
                        .rule = expr_rule(self->in.table),
                        .place = (size_t)(name.data - self->in.text.data)};
    if (array_push(&self->rules, added) && map_put(&self->places, name, self->rules.count - 1))
        return &self->rules.items[self->rules.count - 1];
    expr_fail(self->in.table, FAILURE_MEMORY);
    return NULL;
}

static uint32_t take_code(cursor *in) {
    if (!cursor_take(in, "\\")) return cursor_take_character(in);
    uint32_t code = cursor_take_character(in);
    switch (code) {
    case 'x': return cursor_take_hex(in, 2, 2);
    case 'u': return cursor_take_hex(in, 4, 4);
    case 'U': return cursor_take_hex(in, 8, 8);
    case 'n': return '\n';
    case 'r': return '\r';
    case 't': return '\t';
    default:
        if (code >= 0x80 || !strchr("\\\"'[]-^/", (int)code)) cursor_fail(in, "unknown escape");
        return code;
    }
}

static expr take_literal(parser *self) {
    cursor *in = &self->in;
    self->literal.size = 0;
    while (!cursor_ended(in) && cursor_peek(in) != '"') utf8_append(&self->literal, take_code(in));
    if (!cursor_take(in, "\"")) cursor_fail(in, "a '\"' is not closed");
    span text = buffer_span(&self->literal);
    if (self->literal.failed) return expr_fail(in->table, FAILURE_MEMORY);
    if (utf8_valid_prefix(text) < text.size) cursor_fail(in, "a surrogate is no character");
    return expr_literal(in->table, text);
}

static expr take_class(cursor *in) {
    code_set set = {0};
    bool inverted = cursor_take(in, "^");
    while (!cursor_ended(in) && cursor_peek(in) != ']') {
        uint32_t first = take_code(in), last = first;
        if (!span_starts_with(span_after(in->text, in->at), SPAN("-]")) && cursor_take(in, "-"))
            last = take_code(in);
        if (last < first)
            cursor_fail(in, "a range of characters is out of order");
        else
            code_set_add(in->table, &set, first, last);
    }
    if (!cursor_take(in, "]")) cursor_fail(in, "a '[' is not closed");
    if (inverted) code_set_invert(in->table, &set);
    return code_set_finish(in->table, &set, SPELL_UTF8);
}

static expr take_atom(parser *self) {
    cursor *in = &self->in;
    if (cursor_take(in, "\"")) return take_literal(self);
    if (cursor_take(in, "[")) return take_class(in);
    if (cursor_take(in, ".")) return expr_characters(in->table, 0, LAST_CODE, SPELL_UTF8);
    if (cursor_take(in, "(") && cursor_descend(in)) {
        expr body = take_choice(self);
        in->depth--;
        if (!cursor_take(in, ")")) cursor_fail(in, "a '(' is not closed");
        return body;
    }
    if (cursor_peek(in) == '<' || cursor_peek(in) == '!')
        cursor_fail(in, "tokens are not supported in a grammar: write their text");
    span name = take_name(in);
    if (!name.size) cursor_fail(in, "expected a name, a \"text\", a [class] or a (group)");
    const named_rule *found = name.size ? find_rule(self, name) : NULL;
    return found ? found->rule : EXPR_NOTHING;
}

static expr take_sequence(parser *self) {
    cursor *in = &self->in;
    ARRAY(expr) items = {0};
    skip_space(in);
    while (!cursor_ended(in) && cursor_peek(in) != '|' && cursor_peek(in) != ')' &&
           !at_definition(in)) {
        expr item = take_atom(self);
        uint32_t least = 0, most = 0;
        for (skip_space(in); cursor_take_quantifier(in, &least, &most); skip_space(in))
            item = expr_repeat(in->table, item, least, most);
        if (!array_push(&items, item)) expr_fail(in->table, FAILURE_MEMORY);
    }
    expr whole = expr_sequence(in->table, items.items, items.count);
    array_free(&items);
    return whole;
}

static expr take_choice(parser *self) {
    expr any = EXPR_NOTHING;
    do any = expr_either(self->in.table, take_sequence(self), any);
    while (cursor_take(&self->in, "|"));
    return any;
}

static void take_definition(parser *self) {
    cursor *in = &self->in;
    size_t place = in->at;
    if (!at_definition(in)) cursor_fail(in, "expected a rule, such as: root ::= \"yes\"");
    span name = take_name(in);
    named_rule *found = cursor_ended(in) ? NULL : find_rule(self, name);
    if (!found) return;
    if (found->defined) cursor_fail(in, "the rule '%.*s' is defined twice", SPAN_ARGS(name));
    found->defined = true;
    found->place = place;
    expr rule = found->rule;
    skip_space(in);
    cursor_take(in, "::=");
    expr_define(in->table, rule, take_choice(self));
}

/* Deriving every rule finds left recursion now, and not in the middle of an answer. */
static lq_status check_rules(parser *self, expr *root, lq_error *error) {
    cursor *in = &self->in;
    for (size_t i = 0; i < self->rules.count; i++) {
        const named_rule *each = &self->rules.items[i];
        in->at = each->place;
        if (!each->defined)
            cursor_fail(in, "the rule '%.*s' is not defined", SPAN_ARGS(each->name));
    }
    TRY(cursor_status(in));
    size_t place = map_get(&self->places, SPAN("root"));
    if (place == NOT_FOUND) return fail(error, LQ_ERROR_INPUT, "there is no rule named 'root'");
    *root = self->rules.items[place].rule;
    expr_settle(in->table);
    for (size_t i = self->rules.count; i-- && !in->table->failure;) {
        expr_edges(in->table, self->rules.items[i].rule);
        TRY(in_context(error, cursor_status(in), "the rule '%.*s'",
                       SPAN_ARGS(self->rules.items[i].name)));
    }
    return cursor_status(in);
}

lq_status gbnf_compile(expr_table *table, span text, expr *root, lq_error *error) {
    parser self = {.in = {.table = table, .text = text, .error = error}};
    skip_space(&self.in);
    while (!cursor_ended(&self.in)) take_definition(&self);
    lq_status status = check_rules(&self, root, error);
    array_free(&self.rules);
    map_free(&self.places);
    buffer_free(&self.literal);
    return status;
}
