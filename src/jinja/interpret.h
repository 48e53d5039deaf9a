/* What the parts of the interpreter share. */
#pragma once

#include "jinja/syntax.h"

/* The template, each pass of a loop and each macro call has a scope. `if` has none. */
typedef struct scope {
    table variables;
    const struct scope *outer;
} scope;

typedef enum flow { FLOW_ONWARD, FLOW_BREAK, FLOW_CONTINUE } flow;

scope *scope_open(jinja *run, const scope *outer);
void scope_define(jinja *run, scope *names, span name, value item);
/* Assigns to a name, a namespace's attribute or a tuple of them. */
void scope_assign(jinja *run, scope *names, const node *target, value item);

value jinja_evaluate(jinja *run, const scope *names, const node *expression);
flow jinja_execute(jinja *run, scope *names, const node *body);

flow loop_execute(jinja *run, const scope *names, const node *statement);
value loop_attribute(jinja *run, struct loop *state, span name);
