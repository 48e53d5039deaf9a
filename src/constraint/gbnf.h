/* Grammars in llama.cpp's notation, GBNF. */
#pragma once

#include "constraint/expression.h"

/* Gives the rule `root`, and settles the table. A fault in the text, which is valid UTF-8, is
 * LQ_ERROR_INPUT. */
lq_status gbnf_compile(expr_table *table, span text, expr *root, lq_error *error);
