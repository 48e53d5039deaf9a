/* What the parsers of expressions and of statements share. */
#pragma once

#include "jinja/lexer.h"
#include "jinja/syntax.h"

typedef struct parser {
    jinja *run;
    const token *next;
    node *macro; /* the innermost one being parsed, or NULL */
    bool in_loop;
} parser;

/* Nodes being linked through `next`. A zeroed chain is empty. */
typedef struct node_chain {
    node *first;
    node *last;
} node_chain;

void parser_link(node_chain *chain, node *item);
node *parser_node(parser *in, node_kind kind);

const token *parser_take(parser *in);
/* These match a name or a symbol. */
bool parser_sees(const parser *in, const char *text);
bool parser_accept(parser *in, const char *text);
void parser_expect(parser *in, const char *text);
span parser_name(parser *in);
_Noreturn void parser_unexpected(parser *in, const char *wanted);
/* Whether another item comes in a list that `close` ends. Takes the comma or `close`. */
bool parser_more(parser *in, const node_chain *items, const char *close);

node *parser_expression(parser *in);
/* Expressions with commas between them make a tuple. Without `conditional`, an `if` ends them. */
node *parser_tuple(parser *in, bool conditional);
/* Reads the filter that follows a bar. */
node *parser_filter(parser *in, const node *subject);
