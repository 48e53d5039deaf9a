/* What is made of a row's columns, in any format: its text from a template, and the kept ones. */
#pragma once

#include "base/array.h"
#include "jinja/jinja.h"

typedef struct column_uses {
    const jinja_template *text_template; /* or NULL */
    span template_source;
    bool keeps_all;
    ARRAY(span) kept_names;
    bool declared; /* the names are the file's own, so a row that lacks one has a null */

    span kept; /* of the row being read */
    buffer scratch;
} column_uses;

lq_status columns_start(lq_rows *rows, const lq_rows_options *options, lq_error *error);
void columns_free(column_uses *uses);

/* Whether readers must call columns_apply. */
static inline bool columns_wanted(const column_uses *uses) {
    return uses->text_template || uses->keeps_all || uses->kept_names.count;
}
/* Whether the template has this column's name inside a tag. */
bool columns_in_template(const column_uses *uses, span name);

/* The member of `columns` that a user means by a name or a number from 0. Fails if none. */
lq_status columns_find(const json *columns, span given, const json **found, lq_error *error);
/* For a format that knows its columns before its rows: an object like `kept_columns` in
 * lq_rows_info, with all of them. It must last as long as the reader. */
lq_status columns_declare(lq_rows *rows, const json *columns, lq_error *error);
/* Keeps a row's columns, and gives it the template's text, if there is a template. */
lq_status columns_apply(lq_rows *rows, const json *object, lq_row *row, lq_error *error);
