#include "base/names.h"

#include "base/buffer.h"

const char *const task_names[TASK_COUNT + 1] = {
    [LQ_TASK_GENERATE] = "generate",
    [LQ_TASK_SCORE] = "score",
    [LQ_TASK_CLASSIFY] = "classify",
    [LQ_TASK_EMBED] = "embed",
    [LQ_TASK_TRANSLATE] = "translate",
    [LQ_TASK_SUMMARIZE] = "summarize",
    [LQ_TASK_TAG] = "tag",
    [LQ_TASK_ANSWER] = "answer",
    [LQ_TASK_FILL] = "fill",
    [LQ_TASK_RERANK] = "rerank",
};

const char *const precision_names[PRECISION_COUNT + 1] = {
    [LQ_PRECISION_EXACT] = "exact",
    [LQ_PRECISION_BF16] = "bf16",
    [LQ_PRECISION_INT8] = "int8",
    [LQ_PRECISION_INT4] = "int4",
};

lq_status task_check(const char *architecture, unsigned tasks, lq_task task, lq_error *error) {
    if (tasks >> task & 1) return LQ_OK;
    buffer others = {0};
    for (size_t each = 0; each < TASK_COUNT; each++)
        if (tasks >> each & 1)
            buffer_printf(&others, "%s`%s`", others.size ? " or " : "", task_names[each]);
    error_set(error, LQ_ERROR_UNSUPPORTED, "this %s model can't %s: use %s", architecture,
              task_names[task], buffer_string(&others));
    buffer_free(&others);
    return LQ_ERROR_UNSUPPORTED;
}
