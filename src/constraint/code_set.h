/* Sets of Unicode characters, and the bytes that spell them. */
#pragma once

#include "constraint/expression.h"

enum { LAST_CODE = 0x10FFFF };

typedef struct code_range {
    uint32_t first, last;
} code_range;

/* A zeroed one is empty. Its ranges may overlap, in any order. */
typedef ARRAY(code_range) code_set;

/* Each character has exactly one spelling, so that a complement means what it says. */
typedef enum spelling {
    SPELL_UTF8,
    SPELL_JSON /* as in a string that json_write_string wrote */
} spelling;

/* The table keeps any failure. */
void code_set_add(expr_table *table, code_set *set, uint32_t first, uint32_t last);
void code_set_invert(expr_table *table, code_set *set);
/* Adds the other case of each letter. */
void code_set_fold(expr_table *table, code_set *set);
/* Adds a general category such as "Lu", or a group of them such as "L". False if there is none. */
bool code_set_add_category(expr_table *table, code_set *set, span name);

/* One character of the set, which it frees. */
expr code_set_finish(expr_table *table, code_set *set, spelling how);
expr expr_characters(expr_table *table, uint32_t first, uint32_t last, spelling how);
