/* Libraries that only some runs need, and that the others should neither wait for nor require. */
#pragma once

#include "base/error.h"

typedef struct dynamic_symbol {
    const char *name;
    void *pointer; /* to the variable that receives the symbol's address */
} dynamic_symbol;

/* The library stays loaded. `purpose` begins the error: "downloading". */
lq_status dynamic_load(const char *library, const char *purpose, const dynamic_symbol *symbols,
                       size_t count, lq_error *error);
/* The same for one of which the program may load another release, as Python's packages do. */
lq_status dynamic_load_apart(const char *library, const char *purpose,
                             const dynamic_symbol *symbols, size_t count, lq_error *error);
