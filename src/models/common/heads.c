/* What a graph can be asked for, and what the checkpoint's class says of that. */
#include "models/common/builder.h"

#include <stdio.h>

void set_marked_head(builder *b, head_kind kind, value_id x, row_rule rule, int32_t mark) {
    b->spec->network.heads[kind] = (graph_head){.value = x, .rows = {.rule = rule, .mark = mark}};
}

void set_head(builder *b, head_kind kind, value_id x, row_rule rule) {
    set_marked_head(b, kind, x, rule, NO_MARK);
}

int32_t config_mark(builder *b, const char *key, int64_t fallback) {
    int64_t id = config_integer(b, key, fallback);
    return id >= 0 && id < (int64_t)b->spec->traits.vocabulary ? (int32_t)id : NO_MARK;
}

bool class_ends_with(const builder *b, const char *ending) {
    const json *classes = json_get(b->spec->source.config, "architectures");
    return json_is(classes, JSON_ARRAY) && classes->count && json_is(classes->items, JSON_STRING) &&
           span_ends_with(classes->items->string, span_from(ending));
}

size_t classifier_labels(builder *b, const char *name) {
    char whole[MAX_TENSOR_NAME];
    snprintf(whole, sizeof whole, "%s.weight", name);
    const tensor *last = tensor_peek(b, whole);
    config_labels(b, last && last->rank == 2 && last->shape[0] ? last->shape[0] : 2);
    return max_size(b->spec->traits.label_count, 1);
}

void set_logits(builder *b, value_id logits) {
    graph *network = &b->spec->network;
    set_head(b, HEAD_LOGITS, logits, ROWS_ALL);
    value_id states = network->nodes.items[graph_logits_layer(network)].inputs[0];
    set_head(b, HEAD_TARGET_HIDDEN, states, ROWS_ALL);
    b->spec->traits.pools_last = true;
    tensors_top(b);
    if (class_ends_with(b, "ForSequenceClassification") &&
        (has_weight(b, "score") || !b->spec->source.weights)) {
        value_id classes = dense(b, states, "score", classifier_labels(b, "score"), false);
        set_marked_head(b, HEAD_TARGET_CLASSES, classes, ROWS_LAST_UNMARKED,
                        config_mark(b, "pad_token_id", NO_MARK));
    }
    if (b->headless && b->status == LQ_OK)
        b->status = graph_keep_heads(network, ~(1U << HEAD_LOGITS), b->error);
}

void drop_caches(builder *b) {
    if (b->status == LQ_OK) b->status = graph_drop_caches(&b->spec->network, b->error);
}
