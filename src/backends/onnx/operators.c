#include "backends/onnx/operators.h"

#include "base/half.h"

wire integers(circuit *c, const int64_t *numbers, size_t count) {
    return circuit_constant(c, ELEMENT_INT64, SHAPE(SIZED(count)), numbers);
}

wire integer(circuit *c, int64_t number) {
    return circuit_constant(c, ELEMENT_INT64, (shape){0}, &number);
}

wire real(circuit *c, wire like, float number) {
    uint16_t half = narrow_f16(number);
    element type = type_of(c, like);
    return circuit_constant(c, type, (shape){0}, type == ELEMENT_HALF ? (void *)&half : &number);
}

wire zeros(circuit *c, element type, shape axes) {
    return expand(c, circuit_constant(c, type, (shape){0}, &(int64_t){0}), axes);
}

extent measure(circuit *c, wire x, int64_t axis, const char *name) {
    wire sizes =
        circuit_apply(c, (operation){.name = "Shape", .inputs = {x}, .type = ELEMENT_INT64});
    return (extent){0, name, gather(c, sizes, integer(c, axis), 0)};
}

wire scalar_of(circuit *c, extent size) {
    return size.name ? size.measured : integer(c, size.size);
}

wire count_to(circuit *c, extent size) {
    if (size.name) return APPLY(c, "Range", integer(c, 0), size.measured, integer(c, 1));
    int64_t *numbers = malloc((size_t)size.size * sizeof *numbers);
    c->failed |= !numbers;
    for (int64_t i = 0; numbers && i < size.size; i++) numbers[i] = i;
    wire result = integers(c, numbers, (size_t)size.size);
    free(numbers);
    return result;
}

static wire shape_vector(circuit *c, shape axes) {
    int64_t sizes[MOST_AXES];
    bool known = true;
    for (size_t i = 0; i < axes.rank; i++) {
        sizes[i] = axes.axes[i].size;
        known &= !axes.axes[i].name;
    }
    if (known) return integers(c, sizes, axes.rank);
    operation joined = {.name = "Concat", .attributes = {{.name = "axis", .integer = 0}}};
    for (size_t i = 0; i < axes.rank; i++)
        joined.inputs[i] =
            axes.axes[i].name ? unsqueeze(c, axes.axes[i].measured, 0) : INTEGERS(c, sizes[i]);
    return circuit_apply(c, joined);
}

wire cast(circuit *c, wire x, element type) {
    if (type_of(c, x) == type) return x;
    return circuit_apply(c, (operation){.name = "Cast",
                                        .inputs = {x},
                                        .attributes = {{.name = "to", .integer = type}},
                                        .type = type});
}

/* The last of several reshapes does the work of them all. */
wire reshape(circuit *c, wire x, shape axes) {
    if (!c->failed && c->wires.items[x - 1].kind == WIRE_RESULT) {
        const gate *source = &c->gates.items[c->wires.items[x - 1].index];
        if (strcmp(source->op, "Reshape") == 0) x = source->inputs[0];
    }
    return APPLY(c, "Reshape", x, shape_vector(c, axes));
}

wire expand(circuit *c, wire x, shape axes) {
    return APPLY(c, "Expand", x, shape_vector(c, axes));
}

wire unsqueeze(circuit *c, wire x, int64_t axis) {
    return APPLY(c, "Unsqueeze", x, INTEGERS(c, axis));
}

wire transpose(circuit *c, wire x, const int64_t *order, size_t rank) {
    return circuit_apply(
        c,
        (operation){.name = "Transpose",
                    .inputs = {x},
                    .attributes = {{.name = "perm", .integer = (int64_t)rank, .integers = order}}});
}

wire concatenate(circuit *c, wire x, wire y, int64_t axis) {
    return circuit_apply(c, (operation){.name = "Concat",
                                        .inputs = {x, y},
                                        .attributes = {{.name = "axis", .integer = axis}}});
}

wire cut_last(circuit *c, wire x, const int64_t *sizes, size_t count) {
    operation cut = {.name = "Split",
                     .inputs = {x, integers(c, sizes, count)},
                     .attributes = {{.name = "axis", .integer = -1}}};
    cut.extra_results = count - 1;
    return circuit_apply(c, cut);
}

wire gather(circuit *c, wire x, wire indices, int64_t axis) {
    return circuit_apply(c, (operation){.name = "Gather",
                                        .inputs = {x, indices},
                                        .attributes = {{.name = "axis", .integer = axis}}});
}

wire compare(circuit *c, const char *name, wire x, wire y) {
    return circuit_apply(c, (operation){.name = name, .inputs = {x, y}, .type = ELEMENT_BOOL});
}

wire choose(circuit *c, wire condition, wire if_true, wire if_false) {
    return circuit_apply(c, (operation){.name = "Where",
                                        .inputs = {condition, if_true, if_false},
                                        .type = type_of(c, if_true)});
}

wire reduce(circuit *c, const char *name, wire x) {
    if (c->opset >= 18 || strcmp(name, "ReduceSum") == 0) return APPLY(c, name, x, INTEGERS(c, -1));
    return circuit_apply(
        c, (operation){.name = name,
                       .inputs = {x},
                       .attributes = {{.name = "axes", .integer = 1, .integers = &(int64_t){-1}}}});
}

wire first_largest(circuit *c, wire x) {
    return circuit_apply(c, (operation){.name = "ArgMax",
                                        .inputs = {x},
                                        .attributes = {{.name = "axis", .integer = -1}},
                                        .type = ELEMENT_INT64});
}
