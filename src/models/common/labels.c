#include "models/common/builder.h"

static class_scores read_problem(builder *b, size_t count) {
    const char *problem = config_text(b, "problem_type", "");
    if (strcmp(problem, "regression") == 0) return SCORES_REGRESSION;
    if (strcmp(problem, "multi_label_classification") == 0) return SCORES_INDEPENDENT;
    if (*problem) config_only_text(b, "problem_type", "single_label_classification");
    return count == 1 ? SCORES_INDEPENDENT : SCORES_EXCLUSIVE;
}

/* The keys of id2label are class numbers, in any order. */
static void read_names(builder *b, const json *names, lq_text *labels) {
    for (const json *name = names->items; name < names->items + names->count; name++) {
        char *end = NULL;
        size_t index = strtoul(name->key.data, &end, 10);
        if (!name->key.size || *end || index >= names->count || labels[index].data ||
            name->type != JSON_STRING) {
            config_refuse(b, "id2label must give a string for each number from 0 to %zu",
                          names->count - 1);
            return;
        }
        labels[index] = name->string;
    }
}

void config_labels(builder *b, size_t fallback) {
    model_traits *traits = &b->plan->traits;
    const json *names = json_get(b->plan->config, "id2label");
    if (names && (names->type != JSON_OBJECT || !names->count))
        config_refuse(b, "id2label must be an object that names at least one class");
    if (b->status != LQ_OK) return;
    size_t count = names ? names->count : config_size(b, "num_labels", fallback);
    lq_text *labels = builder_alloc(b, count, sizeof *labels);
    if (!labels) return;
    if (names) read_names(b, names, labels);
    for (size_t i = 0; !names && i < count && b->status == LQ_OK; i++) {
        const char *name = arena_printf(&b->plan->network.memory, "LABEL_%zu", i);
        if (name)
            labels[i] = span_from(name);
        else
            b->status = fail_memory(b->error);
    }
    traits->labels = labels;
    traits->label_count = count;
    traits->scores = read_problem(b, count);
}
