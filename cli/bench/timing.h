/* Times a model on a set of rows, for `bench`. */
#pragma once

#include "bulk/jobs.h"

typedef struct phase {
    double seconds;
    size_t tokens;
    size_t steps;
} phase;

/* Generation has two phases: until every row of a batch has its first token, and the rest. A
 * translation counts wholly as decoding, and other tasks wholly as prefill. */
typedef struct timing {
    phase prefill;
    phase decode;
    size_t rows;
} timing;

typedef ARRAY(lq_adapter *) adapter_list;

/* Runs the rows once, generating about `new_tokens` for each after its first. They take any
 * adapters in turn. */
lq_status time_rows(model_run *run, const row_item *items, size_t count,
                    const adapter_list *adapters, size_t new_tokens, timing *measured,
                    lq_error *error);
