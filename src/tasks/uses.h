/* Which heads serve which tasks. Both are sets of bits, as (1 << head) and (1 << task). */
#pragma once

#include "tasks/encoders/recipe.h"

enum {
    GENERATING_TASKS = 1 << LQ_TASK_GENERATE | 1 << LQ_TASK_SCORE | 1 << LQ_TASK_TRANSLATE |
                       1 << LQ_TASK_SUMMARIZE,
    HIDDEN_HEADS = 1 << HEAD_HIDDEN | 1 << HEAD_TARGET_HIDDEN,
    CLASS_HEADS = 1 << HEAD_CLASSES | 1 << HEAD_TARGET_CLASSES,
};

/* The tasks that these heads allow. */
unsigned tasks_of(unsigned heads, const recipe *classifying);
/* The heads that these tasks may use. */
unsigned heads_for(uint64_t tasks, const recipe *classifying);
/* The class of a model of entailment that says so, or NOT_FOUND. */
size_t entailment_class(const model_traits *traits);
