/* Everything besides the rows that a job's results depend on. Two runs, or two ranks, may share a
 * job only if their identities agree. */
#pragma once

#include "bulk/runner.h"

/* Appends a list of fields, in which names and values alternate. This reads the whole model. */
lq_status identity_write(const invocation *call, const row_task *task, buffer *out,
                         lq_error *error);
/* Adds what ranks must share besides: their messages, unlike journals, differ between releases. */
void identity_add_release(buffer *out);
/* The name of something in which they differ, such as "the model"; its data is NULL if none. */
span identity_difference(span first, span second);
/* Whether they are of releases whose kernels round differently, which is no such difference. */
bool identity_rounds_differently(span first, span second);
