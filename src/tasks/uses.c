#include "tasks/uses.h"

#include "base/names.h"

#include <strings.h>

static unsigned heads_of_task(lq_task task, const recipe *classifying) {
    static const unsigned scoring[] = {[SCORED_BY_HEAD] = CLASS_HEADS,
                                       [SCORED_BY_POOLING] = HIDDEN_HEADS,
                                       [SCORED_BY_LOGITS] = 1 << HEAD_LOGITS};
    switch (task) {
    case LQ_TASK_EMBED: return HIDDEN_HEADS | 1 << HEAD_POOLED;
    case LQ_TASK_CLASSIFY: return scoring[classifying->scored_by];
    case LQ_TASK_RERANK: return classifying->classes == 1 ? scoring[classifying->scored_by] : 0;
    case LQ_TASK_TAG: return 1 << HEAD_TOKEN_CLASSES;
    case LQ_TASK_ANSWER: return 1 << HEAD_SPANS;
    case LQ_TASK_FILL: return 1 << HEAD_WORDS;
    default: return 1 << HEAD_LOGITS;
    }
}

unsigned tasks_of(unsigned heads, const recipe *classifying) {
    unsigned tasks = 0;
    for (size_t task = 0; task < TASK_COUNT; task++)
        if (heads & heads_of_task((lq_task)task, classifying)) tasks |= 1U << task;
    if (heads >> HEAD_CROSS_CACHE & 1) return tasks;
    return tasks & ~(1U << LQ_TASK_TRANSLATE | 1U << LQ_TASK_SUMMARIZE);
}

unsigned heads_for(uint64_t tasks, const recipe *classifying) {
    unsigned heads = 0;
    for (size_t task = 0; task < TASK_COUNT; task++)
        if (tasks >> task & 1) heads |= heads_of_task((lq_task)task, classifying);
    return heads;
}

size_t entailment_class(const model_traits *traits) {
    for (size_t i = 0; traits->label_count > 1 && i < traits->label_count; i++)
        if (strncasecmp(traits->labels[i].data, "entail", strlen("entail")) == 0) return i;
    return NOT_FOUND;
}
