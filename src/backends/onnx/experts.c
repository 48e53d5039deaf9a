/* Mixtures of experts. Choosing rows for each expert would make shapes depend on the data, which
 * compilers for accelerators refuse. So every expert runs on every row, and the chosen results are
 * picked afterwards. A route lists its experts best first. */
#include "backends/onnx/lowering.h"

/* The places of the largest along the last axis, ties to the lowest. */
static wire best_places(circuit *c, wire x, size_t count) {
    return 1 + circuit_apply(c, (operation){.name = "TopK",
                                            .inputs = {x, INTEGERS(c, (int64_t)count)},
                                            .type = ELEMENT_INT64,
                                            .extra_results = 1});
}

static wire at_places(circuit *c, wire x, wire places) {
    return circuit_apply(c, (operation){.name = "GatherElements",
                                        .inputs = {x, places},
                                        .attributes = {{.name = "axis", .integer = -1}}});
}

/* From ids of [rows, chosen] to [rows, count, chosen], which is 1 where an id is that number. */
static wire one_hot(circuit *c, wire ids, size_t count, element type) {
    wire numbers = unsqueeze(c, count_to(c, SIZED(count)), 1);
    return cast(c, compare(c, "Equal", unsqueeze(c, ids, 1), numbers), type);
}

static wire keep_best_groups(circuit *c, const routing *options, wire ranks, size_t experts) {
    ranks =
        reshape(c, ranks, SHAPE(REST, SIZED(options->groups), SIZED(experts / options->groups)));
    wire sums = reduce(c, "ReduceSum", at_places(c, ranks, best_places(c, ranks, 2)));
    wire kept =
        best_places(c, reshape(c, sums, SHAPE(REST, SIZED(options->groups))), options->kept_groups);
    kept = reduce(c, "ReduceSum", one_hot(c, kept, options->groups, ELEMENT_FLOAT));
    kept = compare(c, "Greater", kept, real(c, kept, 0));
    return reshape(c, choose(c, kept, ranks, real(c, ranks, -INFINITY)),
                   SHAPE(REST, SIZED(experts)));
}

wire lower_route(lowering *l, const graph_node *subject, wire logits) {
    circuit *c = l->out;
    const routing *options = &subject->route;
    logits = cast(c, logits, ELEMENT_FLOAT);
    wire scores = APPLY(c, options->sigmoid ? "Sigmoid" : "Softmax", logits);
    wire ranks = options->sigmoid ? scores : logits;
    if (subject->weights[0])
        ranks =
            APPLY(c, "Add", ranks, use_weight(l, subject->weights[0], FORM_VECTOR, ELEMENT_FLOAT));
    if (options->groups)
        ranks =
            keep_best_groups(c, options, ranks, l->model->nodes.items[subject->inputs[0]].width);
    wire ids = best_places(c, ranks, options->chosen);
    wire shares = at_places(c, scores, ids);
    if (options->normalized) {
        wire total = reduce(c, "ReduceSum", shares);
        shares = APPLY(c, "Div", shares, APPLY(c, "Add", total, real(c, total, 1e-20F)));
    }
    if (options->scale != 1) shares = APPLY(c, "Mul", shares, real(c, shares, options->scale));
    if (subject->weights[1]) {
        wire factors = use_weight(l, subject->weights[1], FORM_VECTOR, ELEMENT_FLOAT);
        shares = APPLY(c, "Mul", shares, gather(c, factors, ids, 0));
    }
    return concatenate(c, cast(c, ids, ELEMENT_FLOAT), shares, 1);
}

/* The ids, and in the next wire the weights. */
static wire parts_of_route(circuit *c, wire route, size_t chosen) {
    return cut_last(c, route, (int64_t[]){(int64_t)chosen, (int64_t)chosen}, 2);
}

/* Each matrix times its own part of a row, from [rows, matrices, inputs]. */
static wire multiply_parts(lowering *l, const graph_node *subject, wire x) {
    circuit *c = l->out;
    wire matrices = use_weight(l, subject->weights[0], FORM_STACK, l->math);
    x = TRANSPOSE(c, APPLY(c, "MatMul", matrices, TRANSPOSE(c, x, 1, 2, 0)), 2, 0, 1);
    if (!subject->weights[1]) return x;
    const weight *stack = &l->model->weights.items[subject->weights[0]];
    wire biases = use_weight(l, subject->weights[1], FORM_VECTOR, l->math);
    return APPLY(c, "Add", x, reshape(c, biases, SHAPE(SIZED(stack->stack), SIZED(stack->rows))));
}

wire lower_grouped_linear(lowering *l, const graph_node *subject, wire x, wire route) {
    circuit *c = l->out;
    const weight *stack = &l->model->weights.items[subject->weights[0]];
    size_t products = subject->width / stack->rows;
    wire ids = route ? cast(c, parts_of_route(c, route, products), ELEMENT_INT64) : 0;
    if (l->model->nodes.items[subject->inputs[0]].width == stack->columns) {
        x = lower_linear(l, x, subject->weights[0], subject->weights[1], l->math);
        x = reshape(c, x, SHAPE(REST, SIZED(stack->stack), SIZED(stack->rows)));
    } else {
        x = reshape(c, cast(c, x, l->math), SHAPE(REST, SIZED(products), SIZED(stack->columns)));
        if (route) x = APPLY(c, "MatMul", one_hot(c, ids, stack->stack, l->math), x);
        x = multiply_parts(l, subject, x);
    }
    if (route)
        x = circuit_apply(c, (operation){.name = "GatherND",
                                         .inputs = {x, unsqueeze(c, ids, 2)},
                                         .attributes = {{.name = "batch_dims", .integer = 1}}});
    return reshape(c, x, SHAPE(REST, SIZED(subject->width)));
}

wire lower_weighted_sum(lowering *l, const graph_node *subject, wire parts, wire route) {
    circuit *c = l->out;
    size_t chosen = l->model->nodes.items[subject->inputs[1]].route.chosen;
    wire shares = unsqueeze(c, parts_of_route(c, route, chosen) + 1, 1);
    parts = reshape(c, cast(c, parts, ELEMENT_FLOAT),
                    SHAPE(REST, SIZED(chosen), SIZED(subject->width)));
    return reshape(c, APPLY(c, "MatMul", shares, parts), SHAPE(REST, SIZED(subject->width)));
}
