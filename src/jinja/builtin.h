/* Filters, tests, methods and global functions. Each is a row in a table. */
#pragma once

#include "jinja/value.h"

enum { BUILTIN_MAX_PARAMETERS = 4 };

typedef struct call_arguments {
    value_list positional;
    table keywords;
} call_arguments;

typedef struct builtin_input {
    value self;                       /* what is filtered or tested, or has the method */
    value at[BUILTIN_MAX_PARAMETERS]; /* by parameter; VALUE_ABSENT where none was given */
    call_arguments rest;
    int variant;
} builtin_input;

typedef struct builtin {
    const char *name;
    value (*function)(jinja *run, const builtin_input *in);
    /* Names with a space between them. "?" after one makes it optional, and a last "*" takes any
     * further arguments. NULL if there are none. */
    const char *parameters;
    int variant; /* tells apart the rows that share a function */
} builtin;

/* Each gives NULL for an unknown name. */
const builtin *jinja_filter(span name);
const builtin *jinja_test(span name);
const builtin *jinja_function(span name);
const builtin *jinja_method(value_kind kind, span name);

value builtin_call(jinja *run, const builtin *callee, value self, call_arguments given);

/* Each ends with a zeroed row. */
extern const builtin jinja_scalar_filters[], jinja_sequence_filters[], jinja_tests[];
extern const builtin jinja_functions[], jinja_string_methods[], jinja_dict_methods[];
extern const builtin jinja_list_methods[], jinja_loop_methods[];

/* Calls one of a string's methods, for the filters and tests that are no more than that. */
value jinja_call_method(jinja *run, span text, const char *name, const value *arguments,
                        size_t count);
