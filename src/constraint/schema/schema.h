/* JSON Schema, as the texts of the values that satisfy it. The expression may lack a spelling of
 * such a value, such as another order of its properties, but never has a value that fails. */
#pragma once

#include "base/json.h"
#include "constraint/code_set.h"

/* How values are written: in JSON, or as some model writes a tool's arguments. */
typedef struct notation {
    spelling key_spelling, string_spelling;
    expr key_text;    /* what a key may hold, or EXPR_ANYTHING */
    expr string_text; /* likewise */
    expr quote;       /* around a string */
    expr object_open, key_open, key_close, member_close, member_gap, object_close;
    expr comma;                   /* between an array's items */
    expr padding;                 /* inside brackets and braces that hold something */
    const struct notation *inner; /* of what an array or an object holds */
    bool objects_only;
} notation;

/* JSON, with a space or a line break and some indentation wherever writers put one. */
void notation_of_json(expr_table *table, notation *made);

/* The result holds rules, so settle the table before walking it. A schema that is malformed, or
 * that has a keyword that can't be enforced, is LQ_ERROR_INPUT. */
lq_status schema_compile(expr_table *table, const json *schema, const notation *written,
                         expr *compiled, lq_error *error);
