/* Which graphs a model becomes, and what they are called. */
#include "backends/onnx/onnx.h"

#include "base/size.h"

enum {
    OLDEST_OPSET = 13,
    NEWEST_OPSET = 21,
    DYNAMIC_OPSET = 17, /* the first with LayerNormalization */
    DEFAULT_LENGTH = 128,
    ENCODER_BATCH = 16,
    UNROLLED_LENGTH = 30,
    MOST_UNROLLED_LENGTH = 1024,
};

static lq_status settle_opset(graph_set *set, lq_error *error) {
    if (!set->opset) set->opset = set->seq_length ? OLDEST_OPSET : DYNAMIC_OPSET;
    if (set->opset >= OLDEST_OPSET && set->opset <= NEWEST_OPSET) return LQ_OK;
    return fail(error, LQ_ERROR_ARGUMENT, "opset %zu is not between %d and %d", set->opset,
                OLDEST_OPSET, NEWEST_OPSET);
}

static lq_status check_shape(const onnx_subject *subject, const graph_set *set, bool unrolled,
                             lq_error *error) {
    size_t most = unrolled ? MOST_UNROLLED_LENGTH : MOST_SEQ_LENGTH;
    if (subject->context && set->seq_length > subject->context)
        return fail(error, LQ_ERROR_ARGUMENT,
                    "seq_length %zu is past the model's limit of %zu tokens", set->seq_length,
                    subject->context);
    if (set->seq_length < 2 || set->seq_length > most)
        return fail(error, LQ_ERROR_ARGUMENT, "seq_length %zu is not between 2 and %zu",
                    set->seq_length, most);
    if (set->batch_size > MOST_BATCH_SIZE)
        return fail(error, LQ_ERROR_ARGUMENT, "a batch of %zu is past the limit of %d",
                    set->batch_size, MOST_BATCH_SIZE);
    const graph *network = subject->network;
    if (!graph_regime(network, set->seq_length)) return LQ_OK;
    const rotary *rope = &network->rotaries.items[graph_varying_rotary(network, 0)];
    return fail(
        error, LQ_ERROR_UNSUPPORTED,
        "rope_scaling: past %zu tokens, \"%s\" changes its frequencies with a row's length, "
        "which a fixed graph can't express: lower `seq_length`, or export dynamic shapes",
        rope->settings.original_context,
        rope->settings.kind == ROTARY_DYNAMIC ? "dynamic" : "longrope");
}

static bool name_graph(arena *memory, graph_set *set, graph_role role, const char *fixed_stem,
                       const char *dynamic_name) {
    set->graphs[role] = set->seq_length ? arena_printf(memory, "%s_seq%zu_bs%zu.onnx", fixed_stem,
                                                       set->seq_length, set->batch_size)
                                        : dynamic_name;
    return set->graphs[role] != NULL;
}

static bool name_graphs(arena *memory, const onnx_subject *subject, graph_set *set, bool unrolled) {
    const graph *network = subject->network;
    if (unrolled) {
        set->graphs[ROLE_TRANSLATE] =
            set->batch_size == 1
                ? arena_printf(memory, "%s_msl%zu.onnx", subject->architecture, set->seq_length)
                : arena_printf(memory, "%s_msl%zu_bs%zu.onnx", subject->architecture,
                               set->seq_length, set->batch_size);
        return set->graphs[ROLE_TRANSLATE] != NULL;
    }
    if (!graph_has(network, HEAD_LOGITS))
        return name_graph(memory, set,
                          graph_has(network, HEAD_CLASSES) ? ROLE_CLASSIFY : ROLE_ENCODE,
                          subject->architecture, "model.onnx");
    if (graph_has(network, HEAD_CROSS_CACHE))
        return name_graph(memory, set, ROLE_ENCODE, "encoder", "encoder_model.onnx") &&
               name_graph(memory, set, ROLE_DECODE, "decode", "decoder_model.onnx");
    return (!set->seq_length || name_graph(memory, set, ROLE_PREFILL, "prefill", NULL)) &&
           name_graph(memory, set, ROLE_DECODE, "decode", "model.onnx");
}

static void choose_further_head(const graph *network, graph_set *set) {
    static const head_kind heads[] = {HEAD_POOLED, HEAD_TOKEN_CLASSES, HEAD_SPANS, HEAD_WORDS};
    for (size_t i = 0; !graph_has(network, HEAD_CLASSES) && i < COUNT_OF(heads); i++) {
        if (!graph_has(network, heads[i])) continue;
        set->further_head = heads[i];
        set->further_width = network->nodes.items[network->heads[heads[i]].value].width;
    }
}

lq_status onnx_choose_graphs(arena *memory, const onnx_subject *subject, graph_set *set,
                             lq_error *error) {
    TRY(graph_check_nodes(subject->network, onnx_supports, error));
    bool unrolled = graph_find(subject->network, OP_LSTM, SIDE_TARGET) != 0;
    if (unrolled || set->seq_length || set->batch_size) {
        size_t length = unrolled ? UNROLLED_LENGTH : DEFAULT_LENGTH;
        if (!set->seq_length)
            set->seq_length = subject->context ? min_size(length, subject->context) : length;
        if (!set->batch_size)
            set->batch_size = graph_has(subject->network, HEAD_LOGITS) ? 1 : ENCODER_BATCH;
        TRY(check_shape(subject, set, unrolled, error));
    }
    choose_further_head(subject->network, set);
    TRY(settle_opset(set, error));
    return name_graphs(memory, subject, set, unrolled) ? LQ_OK : fail_memory(error);
}
