/* Jinja as transformers sets it up for chat templates: sandboxed and immutable, with trim_blocks,
 * lstrip_blocks and loop controls. It reads no files, and every run is bounded. */
#pragma once

#include "base/json.h"

enum {
    JINJA_MAX_SOURCE = 1 << 20,
    JINJA_MAX_NESTING = 100, /* of the source */
    JINJA_MAX_DEPTH = 1000,  /* of a run: macro calls, expressions and values together */
    JINJA_MAX_STEPS = 50000000,
    JINJA_MAX_OUTPUT = 64 << 20,
    JINJA_MAX_MEMORY = 512 << 20
};

/* Immutable, and safe to share between threads. */
typedef struct jinja_template jinja_template;

/* The template lives in the arena and does not refer to `source`. An error names the line. */
lq_status jinja_compile(arena *memory, span source, const jinja_template **compiled,
                        lq_error *error);

/* Appends the template's text. `variables` is an object, in which the last of two equal keys wins.
 * What would raise an exception in Python is LQ_ERROR_INPUT. A byte of a variable that is not UTF-8
 * passes through. */
lq_status jinja_render(const jinja_template *compiled, const json *variables, buffer *out,
                       lq_error *error);
/* The same, but what is undefined is an error when it is printed, and not an empty text. */
lq_status jinja_render_strictly(const jinja_template *compiled, const json *variables, buffer *out,
                                lq_error *error);
