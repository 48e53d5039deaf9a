/* What the lowering can't express. */
#include "backends/onnx/onnx.h"

static const char *attention_lacks(const graph *model, const graph_node *subject) {
    if (subject->tokens == SIDE_SOURCE) return NULL;
    for (const graph_node *other = model->nodes.items; other < subject; other++)
        if ((other->inputs[1] == subject->inputs[1]) != (other->inputs[2] == subject->inputs[2]))
            return "layers that share only their keys, or only their values";
    return NULL;
}

static const char *rotation_lacks(const graph *model) {
    // An export's manifest records the regimes of one rotary.
    if (graph_varying_rotary(model, graph_varying_rotary(model, 0)))
        return "several rotaries whose frequencies change with a row's length";
    return NULL;
}

static const char *lacks(const graph *model, value_id x) {
    const graph_node *subject = &model->nodes.items[x];
    switch (subject->kind) {
    case OP_ATTEND: return attention_lacks(model, subject);
    case OP_ROTATE: return rotation_lacks(model);
    case OP_NORM: return subject->norm.group ? "a norm whose groups have gains of their own" : NULL;
    case OP_LSTM: {
        bool fed = model->nodes.items[subject->inputs[0]].kind == OP_LINEAR;
        return fed ? NULL : "an LSTM that no linear layer feeds";
    }
    case OP_CONVOLVE:
    case OP_ATTEND_LINEAR: return "layers with a running state";
    case OP_EMBED:
    case OP_LINEAR:
    case OP_ACTIVATE:
    case OP_ADD:
    case OP_MULTIPLY:
    case OP_AFFINE:
    case OP_CLAMP:
    case OP_SLICE:
    case OP_CONCAT:
    case OP_ROUTE:
    case OP_GROUPED_LINEAR:
    case OP_WEIGHTED_SUM:
    case OP_CACHE:
    case OP_ATTEND_ADDITIVE: return NULL;
    case OP_NONE:
    case OPS: break;
    }
    return "this op";
}

lq_status onnx_supports(const graph *model, value_id x, lq_error *error) {
    const char *missing = lacks(model, x);
    if (!missing) return LQ_OK;
    return fail(error, LQ_ERROR_UNSUPPORTED, "ONNX export does not support %s", missing);
}
