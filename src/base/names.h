/* What the library and its front ends call tasks and precisions. */
#pragma once

#include "loquo.h"

enum { TASK_COUNT = LQ_TASK_RERANK + 1, PRECISION_COUNT = LQ_PRECISION_INT4 + 1 };

/* Each is indexed by its enum, and ends with NULL. */
extern const char *const task_names[TASK_COUNT + 1];
extern const char *const precision_names[PRECISION_COUNT + 1];

/* Whether the task writes text, and so takes the generation settings. */
static inline bool task_generates(lq_task kind) {
    return kind == LQ_TASK_GENERATE || kind == LQ_TASK_TRANSLATE || kind == LQ_TASK_SUMMARIZE;
}

/* Unless `tasks` has the bit (1 << task), fails with LQ_ERROR_UNSUPPORTED and names those that it
 * has, marked for error_respell. */
lq_status task_check(const char *architecture, unsigned tasks, lq_task task, lq_error *error);
