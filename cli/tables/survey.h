/* The first of two passes over a job's JSON Lines: finds their columns, and what those hold. */
#pragma once

#include "tables/tables.h"

#include "base/array.h"

/* What all of a column's values have in common. One that is only ever null has JSON_NULL, and one
 * whose values have nothing in common has JSON_STRING. */
typedef struct shape {
    span name; /* followed by a NUL */
    json_type type;
    ARRAY(struct shape) parts; /* an object's members; for an array, one for all its items */
} shape;

typedef struct survey {
    arena memory;
    shape table; /* its parts are the columns, in order */
    size_t rows;
    size_t bytes;
    size_t longest_line;
} survey;

/* Follow it with survey_free in any case. */
lq_status survey_lines(const conversion *job, survey *found, lq_error *error);
void survey_free(survey *found);

/* Gives each line in turn, parsed. */
typedef lq_status (*row_visitor)(void *context, const json *row, size_t bytes, lq_error *error);
lq_status visit_rows(const conversion *job, row_visitor visit, void *context, lq_error *error);
