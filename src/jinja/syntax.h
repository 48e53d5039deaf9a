/* A template's syntax tree. Each kind's comment shows which fields it uses. */
#pragma once

#include "jinja/value.h"

typedef enum node_kind {
    NODE_CONSTANT,    /* constant */
    NODE_NAME,        /* name */
    NODE_LIST,        /* [items] */
    NODE_TUPLE,       /* (items) */
    NODE_DICT,        /* {items}, keys and values in turn */
    NODE_ATTRIBUTE,   /* subject.name */
    NODE_ITEM,        /* subject[operand] */
    NODE_SLICE,       /* subject[items], which are start, stop and step */
    NODE_CALL,        /* subject(items), with the macro `body` as its caller if there is one */
    NODE_BUILTIN,     /* subject | name(items), or subject is name(items) */
    NODE_KEYWORD,     /* name=operand among arguments, or among parameters with operand optional */
    NODE_SPREAD,      /* *operand or **operand among arguments, with the stars as name */
    NODE_NOT,         /* not operand */
    NODE_NEGATE,      /* -operand */
    NODE_BINARY,      /* subject operation operand */
    NODE_COMPARISON,  /* subject items, each of which is an operation and an operand */
    NODE_AND,         /* subject and operand */
    NODE_OR,          /* subject or operand */
    NODE_CONDITIONAL, /* subject if condition else otherwise */
    NODE_CAPTURE,     /* the text that body writes */

    NODE_PRINT, /* {{ operand }} */
    NODE_IF,    /* items, each with a body and, unless it is the `else`, a condition */
    NODE_FOR,   /* for target in operand if condition: body, else otherwise */
    NODE_SET,   /* set target = operand */
    NODE_WITH,  /* body in a scope of its own, which the NODE_SET items fill */
    NODE_MACRO, /* macro name(items): body */
    NODE_BREAK,
    NODE_CONTINUE
} node_kind;

typedef struct node {
    node_kind kind;
    size_t line;
    const struct node *next; /* among items or in a body */

    span name;
    value constant;
    operator_kind operation;
    const struct builtin *builtin; /* NULL if unknown, which is an error only when it is reached */
    bool takes_varargs;            /* a macro's body names `varargs` */
    bool takes_kwargs;

    const struct node *subject;
    const struct node *operand;
    const struct node *items;
    const struct node *target;
    const struct node *condition;
    const struct node *body;
    const struct node *otherwise;
} node;

struct jinja_template {
    const node *body;
};
