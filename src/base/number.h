/* Numbers as text, whatever the program's locale. */
#pragma once

#include "base/buffer.h"

/* Each is true only if the whole text is one decimal number in range. */
bool parse_integer(span text, int64_t *value);
bool parse_double(span text, double *value);

void append_integer(buffer *out, int64_t value);
/* The shortest text that reads back to the same value, spelt as Python's repr does: 1.0, 1e-05,
 * inf, nan. */
void append_double(buffer *out, double value);
void append_float(buffer *out, float value);
