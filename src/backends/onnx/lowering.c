#include "backends/onnx/lowering.h"

wire use_weight(lowering *l, weight_id id, initializer_form form, element type) {
    return id ? weight_store_use(l->weights, l->out, l->model->weights.items[id], form, type) : 0;
}

wire mixed(circuit *c, const char *name, wire x, wire y) {
    element type = type_of(c, x) == type_of(c, y) ? type_of(c, x) : ELEMENT_FLOAT;
    x = cast(c, x, type);
    return APPLY(c, name, x, cast(c, y, type));
}

/* Gemm takes a matrix either way round. So it is written as the checkpoint holds it, and a head
 * shares the embeddings that it is tied to. */
wire lower_linear(lowering *l, wire x, weight_id matrix, weight_id bias, element type) {
    circuit *c = l->out;
    weight view = l->model->weights.items[matrix];
    bool inputs_first =
        view.column_stride != 1 && view.row_stride == 1 && view.run == view.rows && !view.stack;
    if (inputs_first) view = weight_transposed(view);
    operation gemm = {.name = "Gemm",
                      .inputs = {cast(c, x, type)},
                      .attributes = {{.name = "transB", .integer = !inputs_first}}};
    gemm.inputs[1] = cast(c, weight_store_use(l->weights, c, view, FORM_MATRIX, l->math), type);
    gemm.inputs[2] = use_weight(l, bias, FORM_VECTOR, type);
    return circuit_apply(c, gemm);
}

static bool feeds_route(const graph *model, value_id x) {
    for (value_id i = x + 1; i < model->nodes.count; i++)
        if (model->nodes.items[i].kind == OP_ROUTE && model->nodes.items[i].inputs[0] == x)
            return true;
    return false;
}

/* What leaves a feed-forward layer without biases can pass half's range, as it does in Flan-T5. So
 * that product is made at a smaller scale. */
static wire lower_layer(lowering *l, value_id index, wire x) {
    const float headroom = 16;
    circuit *c = l->out;
    const graph_node *subject = &l->model->nodes.items[index];
    op_kind source = l->model->nodes.items[subject->inputs[0]].kind;
    bool may_overflow = !subject->weights[1] && (source == OP_ACTIVATE || source == OP_MULTIPLY);
    bool exact = l->math == ELEMENT_FLOAT || feeds_sharp_attention(l->model, index) ||
                 feeds_route(l->model, index);
    if (exact || !may_overflow)
        return lower_linear(l, x, subject->weights[0], subject->weights[1],
                            exact ? ELEMENT_FLOAT : l->math);
    x = APPLY(c, "Mul", x, real(c, x, 1 / headroom));
    x = cast(c, lower_linear(l, x, subject->weights[0], 0, l->math), ELEMENT_FLOAT);
    return APPLY(c, "Mul", x, real(c, x, headroom));
}

static wire lower_embedding(lowering *l, const graph_node *subject) {
    circuit *c = l->out;
    wire table = use_weight(l, subject->weights[0], FORM_MATRIX, l->math);
    wire indices = reshape(c, l->sides[subject->tokens].inputs[subject->index], SHAPE(REST));
    return cast(c, gather(c, table, indices, 0), ELEMENT_FLOAT);
}

/* Here and in the activations, operators come in the order that runtimes recognise and fuse. */
static wire normalize(circuit *c, const graph_node *subject, wire x, wire gain, wire bias) {
    if (subject->norm.centered && c->opset >= 17)
        return circuit_apply(
            c, (operation){.name = "LayerNormalization",
                           .inputs = {x, gain, bias},
                           .attributes = {{.name = "epsilon", .real = &subject->norm.epsilon}}});
    if (subject->norm.centered) x = APPLY(c, "Sub", x, reduce(c, "ReduceMean", x));
    wire variance = reduce(c, "ReduceMean", APPLY(c, "Pow", x, real(c, x, 2)));
    wire deviation = APPLY(c, "Sqrt", APPLY(c, "Add", variance, real(c, x, subject->norm.epsilon)));
    x = APPLY(c, "Mul", APPLY(c, "Div", x, deviation), gain);
    return bias ? APPLY(c, "Add", x, bias) : x;
}

static wire lower_norm(lowering *l, const graph_node *subject, wire x) {
    circuit *c = l->out;
    const weight *view = &l->model->weights.items[subject->weights[0]];
    size_t group = view->rows * view->columns;
    wire gain = use_weight(l, subject->weights[0], FORM_VECTOR, ELEMENT_FLOAT);
    wire bias = use_weight(l, subject->weights[1], FORM_VECTOR, ELEMENT_FLOAT);
    x = cast(c, x, ELEMENT_FLOAT);
    if (group == subject->width) return normalize(c, subject, x, gain, bias);
    x = normalize(c, subject, reshape(c, x, SHAPE(REST, SIZED(group))), gain, bias);
    return reshape(c, x, SHAPE(REST, SIZED(subject->width)));
}

static wire gelu(circuit *c, wire x, bool approximate) {
    if (c->opset >= 20)
        return circuit_apply(
            c, (operation){
                   .name = "Gelu",
                   .inputs = {x},
                   .attributes = {{.name = "approximate", .text = approximate ? "tanh" : "none"}}});
    wire curve = 0;
    if (approximate) {
        wire cube = APPLY(c, "Pow", x, real(c, x, 3));
        wire inner = APPLY(c, "Add", x, APPLY(c, "Mul", cube, real(c, x, 0.044715F)));
        curve = APPLY(c, "Tanh", APPLY(c, "Mul", inner, real(c, x, (float)sqrt(2 / M_PI))));
    } else {
        curve = APPLY(c, "Erf", APPLY(c, "Div", x, real(c, x, (float)M_SQRT2)));
    }
    curve = APPLY(c, "Add", curve, real(c, x, 1));
    return APPLY(c, "Mul", APPLY(c, "Mul", x, real(c, x, 0.5F)), curve);
}

static wire lower_activation(circuit *c, activation kind, wire x) {
    switch (kind) {
    case ACTIVATION_RELU: return APPLY(c, "Relu", x);
    case ACTIVATION_GELU: return gelu(c, x, false);
    case ACTIVATION_GELU_TANH: return gelu(c, x, true);
    case ACTIVATION_SILU: return APPLY(c, "Mul", x, APPLY(c, "Sigmoid", x));
    case ACTIVATION_TANH: return APPLY(c, "Tanh", x);
    case ACTIVATION_SIGMOID: return APPLY(c, "Sigmoid", x);
    case ACTIVATION_SOFTPLUS: return APPLY(c, "Softplus", x);
    case ACTIVATION_RELU_SQUARED:
        x = APPLY(c, "Relu", cast(c, x, ELEMENT_FLOAT));
        return APPLY(c, "Mul", x, x);
    case ACTIVATION_QUICK_GELU:
        return APPLY(c, "Mul", x, APPLY(c, "Sigmoid", APPLY(c, "Mul", x, real(c, x, 1.702F))));
    case ACTIVATION_NONE:
    case ACTIVATIONS: break;
    }
    return x;
}

static wire lower_affine(circuit *c, const graph_node *subject, wire x) {
    if (subject->affine.scale != 1) x = APPLY(c, "Mul", x, real(c, x, subject->affine.scale));
    return subject->affine.offset != 0 ? APPLY(c, "Add", x, real(c, x, subject->affine.offset)) : x;
}

static wire lower_clamp(circuit *c, const graph_node *subject, wire x) {
    if (isfinite(subject->clamp.lowest)) x = APPLY(c, "Max", x, real(c, x, subject->clamp.lowest));
    return isfinite(subject->clamp.highest) ? APPLY(c, "Min", x, real(c, x, subject->clamp.highest))
                                            : x;
}

static wire lower_slice(circuit *c, const graph_node *subject, wire x) {
    int64_t first = (int64_t)subject->first_channel;
    operation slice = {.name = "Slice", .inputs = {x, INTEGERS(c, first)}};
    slice.inputs[2] = INTEGERS(c, first + (int64_t)subject->width);
    slice.inputs[3] = INTEGERS(c, 1);
    return circuit_apply(c, slice);
}

static wire lower_concat(lowering *l, const graph_node *subject, wire x, wire y) {
    circuit *c = l->out;
    wire sides[] = {x, y};
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        sides[i] = cast(c, sides[i], ELEMENT_FLOAT);
        size_t width = l->model->nodes.items[subject->inputs[i]].width;
        if (subject->heads)
            sides[i] = reshape(c, sides[i], SHAPE(REST, SIZED(width / subject->heads)));
    }
    x = concatenate(c, sides[0], sides[1], 1);
    return subject->heads ? reshape(c, x, SHAPE(REST, SIZED(subject->width))) : x;
}

/* With a third axis, since OpenVINO 2026 crashes on fusing a small feed-forward layer of matrices
 * with the residual sum after it. */
static wire lower_sum(circuit *c, const graph_node *subject, wire x, wire y) {
    shape stacked = SHAPE(SIZED(1), REST, SIZED(subject->width));
    x = reshape(c, x, stacked);
    return reshape(c, mixed(c, "Add", x, reshape(c, y, stacked)),
                   SHAPE(REST, SIZED(subject->width)));
}

static wire lower_node(lowering *l, value_id index, wire x, wire y) {
    circuit *c = l->out;
    const graph_node *subject = &l->model->nodes.items[index];
    switch (subject->kind) {
    case OP_EMBED: return lower_embedding(l, subject);
    case OP_LINEAR: return lower_layer(l, index, x);
    case OP_NORM: return lower_norm(l, subject, x);
    case OP_ACTIVATE: return lower_activation(c, subject->activate, x);
    case OP_ADD: return lower_sum(c, subject, x, y);
    case OP_MULTIPLY: return mixed(c, "Mul", cast(c, x, ELEMENT_FLOAT), y);
    case OP_AFFINE: return lower_affine(c, subject, x);
    case OP_CLAMP: return lower_clamp(c, subject, x);
    case OP_SLICE: return lower_slice(c, subject, x);
    case OP_CONCAT: return lower_concat(l, subject, x, y);
    case OP_ROTATE: return lower_rotation(l, subject, x);
    case OP_ATTEND: return lower_attention(l, index);
    case OP_ATTEND_ADDITIVE: return lower_additive_attention(l, subject);
    case OP_LSTM: return lower_lstm(l, index);
    case OP_ROUTE: return lower_route(l, subject, x);
    case OP_GROUPED_LINEAR: return lower_grouped_linear(l, subject, x, y);
    case OP_WEIGHTED_SUM: return lower_weighted_sum(l, subject, x, y);
    case OP_CONVOLVE:
    case OP_ATTEND_LINEAR: // onnx_supports refuses these two
    case OP_CACHE:
    case OP_NONE:
    case OPS: break;
    }
    return x;
}

/* Lowers the needed nodes, and returns the value of the last. */
static wire lower_needed(lowering *l, value_id result, wire rows) {
    const graph *model = l->model;
    circuit *c = l->out;
    value_id last_whole =
        rows ? graph_narrowing_point(model, l->needed) : (value_id)model->nodes.count;
    for (value_id i = 1; i < model->nodes.count && !c->failed; i++) {
        if (!l->needed[i]) continue;
        const graph_node *subject = &model->nodes.items[i];
        const char *name = op_name(subject->kind);
        c->scope = circuit_name(c, "/%.*s_%u", (int)strcspn(name, " "), name, i);
        wire inputs[2];
        for (size_t k = 0; k < COUNT_OF(inputs); k++) {
            value_id input = subject->inputs[k];
            inputs[k] = l->values[input];
            if (input && input <= last_whole && i > last_whole)
                inputs[k] = gather(c, inputs[k], rows, 0);
        }
        l->values[i] = lower_node(l, i, inputs[0], inputs[1]);
    }
    c->scope = NULL;
    return l->values[result];
}

wire lower_head(lowering *l, head_kind wanted, wire rows) {
    graph_mark_needed(l->model, wanted, l->needed);
    return lower_needed(l, l->model->heads[wanted].value, rows);
}

wire lower_further_head(lowering *l, head_kind wanted) {
    graph_mark_needed(l->model, wanted, l->needed);
    for (value_id i = 1; i < l->model->nodes.count; i++) l->needed[i] &= !l->values[i];
    return lower_needed(l, l->model->heads[wanted].value, 0);
}
