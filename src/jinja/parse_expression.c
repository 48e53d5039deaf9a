/* Expressions by recursive descent, from the tightest binding to the loosest. */
#include "jinja/builtin.h"
#include "jinja/parser.h"

void parser_link(node_chain *chain, node *item) {
    if (chain->last)
        chain->last->next = item;
    else
        chain->first = item;
    chain->last = item;
}

node *parser_node(parser *in, node_kind kind) {
    node *made = jinja_new(in->run, node, 1);
    made->kind = kind;
    made->line = in->run->line;
    return made;
}

const token *parser_take(parser *in) {
    in->run->line = in->next->line;
    return in->next->kind == TOKEN_END ? in->next : in->next++;
}

static bool token_is(const token *subject, const char *text) {
    return (subject->kind == TOKEN_NAME || subject->kind == TOKEN_SYMBOL) &&
           span_is(subject->text, text);
}

bool parser_sees(const parser *in, const char *text) {
    return token_is(in->next, text);
}

bool parser_accept(parser *in, const char *text) {
    return parser_sees(in, text) && parser_take(in);
}

void parser_unexpected(parser *in, const char *wanted) {
    span found = parser_take(in)->text;
    jinja_fail(in->run, "expected %s, not '%.*s'", wanted, SPAN_ARGS(found));
}

void parser_expect(parser *in, const char *text) {
    if (parser_accept(in, text)) return;
    span found = parser_take(in)->text;
    jinja_fail(in->run, "expected '%s', not '%.*s'", text, SPAN_ARGS(found));
}

span parser_name(parser *in) {
    if (in->next->kind != TOKEN_NAME) parser_unexpected(in, "a name");
    return parser_take(in)->text;
}

bool parser_more(parser *in, const node_chain *items, const char *close) {
    if (items->first && !parser_accept(in, ",")) {
        parser_expect(in, close);
        return false;
    }
    return !parser_accept(in, close);
}

static node *constant(parser *in, value literal) {
    node *made = parser_node(in, NODE_CONSTANT);
    made->constant = literal;
    return made;
}

static node *around(parser *in, node_kind kind, const node *subject) {
    node *made = parser_node(in, kind);
    made->subject = subject;
    return made;
}

static node *parse_name(parser *in) {
    if (parser_accept(in, "true") || parser_accept(in, "True"))
        return constant(in, value_bool(true));
    if (parser_accept(in, "false") || parser_accept(in, "False"))
        return constant(in, value_bool(false));
    if (parser_accept(in, "none") || parser_accept(in, "None")) return constant(in, NONE);
    span name = parser_name(in);
    if (in->macro) {
        in->macro->takes_varargs |= span_is(name, "varargs");
        in->macro->takes_kwargs |= span_is(name, "kwargs");
    }
    node *variable = parser_node(in, NODE_NAME);
    variable->name = name;
    return variable;
}

static node *parse_literal(parser *in) {
    if (in->next->literal.kind != VALUE_STRING) return constant(in, parser_take(in)->literal);
    size_t mark = jinja_mark(in->run);
    while (in->next->literal.kind == VALUE_STRING) value_print(in->run, parser_take(in)->literal);
    return constant(in, value_string(jinja_take(in->run, mark)));
}

static node *parse_container(parser *in, node_kind kind, const char *close) {
    node *container = parser_node(in, kind);
    node_chain items = {0};
    while (parser_more(in, &items, close)) {
        parser_link(&items, parser_expression(in));
        if (kind != NODE_DICT) continue;
        parser_expect(in, ":");
        parser_link(&items, parser_expression(in));
    }
    container->items = items.first;
    return container;
}

static node *parse_primary(parser *in) {
    if (in->next->kind == TOKEN_NAME) return parse_name(in);
    if (in->next->kind == TOKEN_LITERAL) return parse_literal(in);
    if (parser_accept(in, "[")) return parse_container(in, NODE_LIST, "]");
    if (parser_accept(in, "{")) return parse_container(in, NODE_DICT, "}");
    if (!parser_accept(in, "(")) parser_unexpected(in, "an expression");
    node *inside = parser_sees(in, ")") ? parser_node(in, NODE_TUPLE) : parser_tuple(in, true);
    parser_expect(in, ")");
    return inside;
}

static node *parse_argument(parser *in) {
    bool spread = parser_sees(in, "*") || parser_sees(in, "**");
    bool keyword = in->next->kind == TOKEN_NAME && token_is(in->next + 1, "=");
    if (!spread && !keyword) return parser_expression(in);
    node *argument = parser_node(in, spread ? NODE_SPREAD : NODE_KEYWORD);
    argument->name = parser_take(in)->text;
    if (keyword) parser_expect(in, "=");
    argument->operand = parser_expression(in);
    return argument;
}

/* Follows the opening parenthesis. */
static node *parse_arguments(parser *in, node *call) {
    node_chain arguments = {0};
    while (parser_more(in, &arguments, ")")) parser_link(&arguments, parse_argument(in));
    call->items = arguments.first;
    return call;
}

static node *parse_slice_part(parser *in) {
    return parser_sees(in, ":") || parser_sees(in, "]") ? constant(in, NONE)
                                                        : parser_expression(in);
}

static node *parse_subscript(parser *in, const node *subject) {
    if (parser_sees(in, "]")) parser_unexpected(in, "an index");
    node *access = around(in, NODE_ITEM, subject), *first = parse_slice_part(in);
    if (parser_accept(in, ":")) {
        node *stop = parse_slice_part(in);
        stop->next = parser_accept(in, ":") ? parse_slice_part(in) : constant(in, NONE);
        first->next = stop;
        access->kind = NODE_SLICE;
        access->items = first;
    } else {
        access->operand = first;
    }
    parser_expect(in, "]");
    return access;
}

static node *parse_attribute(parser *in, const node *subject) {
    bool index = in->next->literal.kind == VALUE_INTEGER;
    node *access = around(in, index ? NODE_ITEM : NODE_ATTRIBUTE, subject);
    if (index)
        access->operand = parse_literal(in);
    else
        access->name = parser_name(in);
    return access;
}

static node *parse_postfix(parser *in) {
    for (node *subject = parse_primary(in);;) {
        if (parser_accept(in, "."))
            subject = parse_attribute(in, subject);
        else if (parser_accept(in, "["))
            subject = parse_subscript(in, subject);
        else if (parser_accept(in, "("))
            subject = parse_arguments(in, around(in, NODE_CALL, subject));
        else
            return subject;
    }
}

node *parser_filter(parser *in, const node *subject) {
    node *filter = around(in, NODE_BUILTIN, subject);
    filter->name = parser_name(in);
    filter->builtin = jinja_filter(filter->name);
    return parser_accept(in, "(") ? parse_arguments(in, filter) : filter;
}

/* A test's one argument needs no parentheses. */
static bool sees_test_argument(const parser *in) {
    if (in->next->kind == TOKEN_NAME)
        return !parser_sees(in, "else") && !parser_sees(in, "or") && !parser_sees(in, "and");
    return in->next->kind == TOKEN_LITERAL || parser_sees(in, "[") || parser_sees(in, "{");
}

static node *parse_test(parser *in, const node *subject) {
    bool negated = parser_accept(in, "not");
    node *test = around(in, NODE_BUILTIN, subject);
    test->name = parser_name(in);
    test->builtin = jinja_test(test->name);
    if (parser_accept(in, "("))
        parse_arguments(in, test);
    else if (sees_test_argument(in))
        test->items = parse_postfix(in);
    if (!negated) return test;
    node *opposite = parser_node(in, NODE_NOT);
    opposite->operand = test;
    return opposite;
}

static node *parse_prefixed(parser *in, node_kind kind, node *(*parse_operand)(parser *)) {
    node *prefixed = parser_node(in, kind);
    jinja_descend(in->run);
    prefixed->operand = parse_operand(in);
    jinja_ascend(in->run);
    return prefixed;
}

static node *parse_signed(parser *in) {
    while (parser_accept(in, "+")) continue;
    return parser_accept(in, "-") ? parse_prefixed(in, NODE_NEGATE, parse_signed)
                                  : parse_postfix(in);
}

static node *parse_filtered(parser *in) {
    for (node *subject = parse_signed(in);;) {
        if (parser_accept(in, "|"))
            subject = parser_filter(in, subject);
        else if (parser_accept(in, "is"))
            subject = parse_test(in, subject);
        else if (parser_accept(in, "("))
            subject = parse_arguments(in, around(in, NODE_CALL, subject));
        else
            return subject;
    }
}

/* Takes one of the operators from `first` to `last`. */
static bool accept_operator(parser *in, operator_kind first, operator_kind last,
                            operator_kind *found) {
    for (*found = first; *found <= last; ++*found)
        if (parser_accept(in, operator_symbol(*found))) return true;
    return false;
}

static node *parse_arithmetic(parser *in, size_t level) {
    static const operator_kind levels[][2] = {{OPERATOR_ADD, OPERATOR_SUBTRACT},
                                              {OPERATOR_JOIN, OPERATOR_JOIN},
                                              {OPERATOR_MULTIPLY, OPERATOR_MODULO},
                                              {OPERATOR_POWER, OPERATOR_POWER}};
    if (level == COUNT_OF(levels)) return parse_filtered(in);
    node *left = parse_arithmetic(in, level + 1);
    for (operator_kind found; accept_operator(in, levels[level][0], levels[level][1], &found);) {
        left = around(in, NODE_BINARY, left);
        left->operation = found;
        left->operand = parse_arithmetic(in, level + 1);
    }
    return left;
}

static bool accept_comparison(parser *in, operator_kind *found) {
    if (accept_operator(in, OPERATOR_EQUAL, OPERATOR_IN, found)) return true;
    *found = OPERATOR_NOT_IN;
    return parser_sees(in, "not") && token_is(in->next + 1, "in") && parser_accept(in, "not") &&
           parser_accept(in, "in");
}

static node *parse_comparison(parser *in) {
    node *left = parse_arithmetic(in, 0);
    node_chain links = {0};
    for (operator_kind found; accept_comparison(in, &found);) {
        node *link = parser_node(in, NODE_BINARY);
        link->operation = found;
        link->operand = parse_arithmetic(in, 0);
        parser_link(&links, link);
    }
    if (!links.first) return left;
    left = around(in, NODE_COMPARISON, left);
    left->items = links.first;
    return left;
}

static node *parse_not(parser *in) {
    return parser_accept(in, "not") ? parse_prefixed(in, NODE_NOT, parse_not)
                                    : parse_comparison(in);
}

static node *parse_logic(parser *in, const char *word, node_kind kind,
                         node *(*parse_operand)(parser *)) {
    node *left = parse_operand(in);
    while (parser_accept(in, word)) {
        left = around(in, kind, left);
        left->operand = parse_operand(in);
    }
    return left;
}

static node *parse_and(parser *in) {
    return parse_logic(in, "and", NODE_AND, parse_not);
}

static node *parse_or(parser *in) {
    return parse_logic(in, "or", NODE_OR, parse_and);
}

node *parser_expression(parser *in) {
    jinja_descend(in->run);
    node *result = parse_or(in);
    while (parser_accept(in, "if")) {
        result = around(in, NODE_CONDITIONAL, result);
        result->condition = parse_or(in);
        if (parser_accept(in, "else")) result->otherwise = parser_expression(in);
    }
    jinja_ascend(in->run);
    return result;
}

node *parser_tuple(parser *in, bool conditional) {
    node *(*parse_item)(parser *) = conditional ? parser_expression : parse_or;
    node_chain items = {0};
    parser_link(&items, parse_item(in));
    if (!parser_sees(in, ",")) return items.first;
    while (parser_accept(in, ",") && in->next->kind != TOKEN_CLOSE && !parser_sees(in, ")"))
        parser_link(&items, parse_item(in));
    node *tuple = parser_node(in, NODE_TUPLE);
    tuple->items = items.first;
    return tuple;
}
