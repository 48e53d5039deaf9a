/* Routes, grouped linear layers and weighted sums. A grouped kernel takes rows whose parts are
 * whole groups of TILE_DEPTH. Those of real models are, and any others are padded on the way. */
#include "backends/cuda/lowering.h"

void emit_route(lowering *self, value_id x) {
    const graph_node *subject = &self->nodes[x];
    const routing *options = &subject->route;
    route_arguments job = {.bias = weights_vector(self->weights, subject->weights[0]),
                           .factors = weights_vector(self->weights, subject->weights[1]),
                           .experts = (int)self->nodes[subject->inputs[0]].width,
                           .chosen = (int)options->chosen,
                           .groups = (int)options->groups,
                           .kept_groups = (int)options->kept_groups,
                           .sigmoid = options->sigmoid,
                           .normalized = options->normalized,
                           .scale = options->scale};
    emit_plainly(self, x, (instruction){.kind = RUN_ROUTE, .follows = x, .route = job});
}

void emit_weighted_sum(lowering *self, value_id x) {
    const graph_node *subject = &self->nodes[x];
    weighted_arguments job = {.width = (int)subject->width,
                              .chosen = (int)self->nodes[subject->inputs[1]].route.chosen};
    emit_plainly(self, x, (instruction){.kind = RUN_WEIGHTED_SUM, .weighted = job});
}

/* One launch, of a grouped layer and perhaps its factor. */
typedef struct grouped_layer {
    const fusion *fused;
    value_id input, route;
    size_t outputs, depth; /* of a member */
    product_list products;
    grouped_kernel kernel;
    coded_use coded;
} grouped_layer;

static grouped_layer layer_of(const lowering *self, const fusion *fused) {
    const graph_node *subject = &self->nodes[fused->main];
    const weight *stack = &self->rules->network->weights.items[subject->weights[0]];
    bool parted = self->nodes[subject->inputs[0]].width > stack->columns;
    coded_use coded = self->rules->coded[subject->weights[0]];
    return (grouped_layer){
        .fused = fused,
        .input = subject->inputs[0],
        .route = subject->inputs[1],
        .outputs = stack->rows,
        .depth = stack->columns,
        .products = {.members = (int)stack->stack,
                     .per_row = (int)(subject->width / stack->rows),
                     .input_part = parted ? (int)round_up(stack->columns, TILE_DEPTH) : 0,
                     .output_part = (int)round_up(stack->rows, MATMUL_COLUMNS)},
        .kernel = coded                                    ? GROUPED_CODED
                  : self->rules->bits[subject->weights[0]] ? GROUPED_TILED
                                                           : GROUPED_EXACT,
        .coded = coded};
}

/* The layers of one route share its list, if their blocks are equally high. */
static rows_ref sorted_products(lowering *self, const grouped_layer *layer) {
    if (!layer->route) return (rows_ref){0};
    rows_ref route = floats_of(self, layer->route);
    rows_ref *sorted = &self->forms[layer->route].sorted[layer->kernel];
    if (sorted->id) return *sorted;
    *sorted = new_temporary(self, products_row_bytes((size_t)layer->products.per_row));
    emit(self, (instruction){.kind = RUN_SORT,
                             .follows = layer->route,
                             .reads = {route},
                             .writes = {*sorted},
                             .sort = {.products = layer->products, .kernel = layer->kernel}});
    return *sorted;
}

static rows_ref input_floats(lowering *self, const grouped_layer *layer) {
    if (!layer->products.input_part) return floats_of(self, layer->input);
    return padded_heads(self, layer->input, layer->depth, TILE_DEPTH);
}

static rows_ref input_operand(lowering *self, const grouped_layer *layer) {
    if (!layer->products.input_part || layer->depth % TILE_DEPTH == 0) {
        smoothing smoothed = self->rules->smoothed[self->nodes[layer->fused->main].weights[0]];
        make_operand(self, layer->input, smoothed, layer->fused->factor ? 2 : 1);
        return self->forms[layer->input].operand;
    }
    int width = layer->products.per_row * layer->products.input_part;
    rows_ref padded = input_floats(self, layer);
    rows_ref operand = new_temporary(self, (size_t)width * sizeof(uint16_t));
    emit(self, (instruction){.kind = RUN_FINISH,
                             .reads = {padded},
                             .writes = {[WRITES_OPERAND] = operand},
                             .finish = {.job = {.width = width}}});
    return operand;
}

static const float *padded_biases(lowering *self, value_id x) {
    const weight_id *ids = self->nodes[x].weights;
    return weights_tiled_bias(self->weights,
                              &(tiled_matrix){.matrices = {ids[0]}, .biases = {ids[1]}});
}

static instruction exact_products(lowering *self, const grouped_layer *layer) {
    exact_part part = exact_part_of(self, layer->fused);
    part.columns = (int)layer->outputs;
    part.main.bias = padded_biases(self, layer->fused->main);
    part.factor.bias = padded_biases(self, layer->fused->factor);
    return (instruction){.kind = layer->coded ? RUN_CODED_GROUPED : RUN_EXACT_GROUPED,
                         .coded = layer->coded,
                         .reads = {input_floats(self, layer)},
                         .exact = {.depth = (int)layer->depth,
                                   .part_count = 1,
                                   .parts = {part},
                                   .products = layer->products}};
}

static instruction tiled_products(lowering *self, const grouped_layer *layer,
                                  activation_curve curve) {
    const fusion *fused = layer->fused;
    tiled_layers layers = {.linears = {fused->main, fused->factor},
                           .count = fused->factor ? 2 : 1,
                           .gated = fused->factor != 0,
                           .curve = curve};
    instruction added = matmul_of(self, &layers, false);
    added.kind = RUN_GROUPED;
    added.matmul.job.products = layer->products;
    added.reads[READS_INPUT] = input_operand(self, layer);
    return added;
}

static void emit_products(lowering *self, const grouped_layer *layer, activation_curve curve) {
    rows_ref sorted = sorted_products(self, layer);
    bool tiled = layer->kernel == GROUPED_TILED;
    instruction added = tiled ? tiled_products(self, layer, curve) : exact_products(self, layer);
    added.reads[READS_PRODUCTS] = sorted;
    added.follows = layer->route;
    const product_list *list = &layer->products;
    if (list->per_row == 1 || (size_t)list->output_part == layer->outputs) {
        emit(self, added);
        define_lazily(self, layer->fused->result, WRITES_FLOATS, tiled);
        return;
    }
    added.writes[WRITES_FLOATS] =
        new_floats(self, (size_t)list->per_row * (size_t)list->output_part, 1);
    emit(self, added);
    emit(self, (instruction){.kind = RUN_CONCAT,
                             .reads = {added.writes[WRITES_FLOATS]},
                             .writes = {define_floats(self, layer->fused->result)},
                             .concat = {.heads = list->per_row,
                                        .left_size = (int)layer->outputs,
                                        .left_stride = list->output_part}});
}

void emit_grouped(lowering *self, const fusion *fused) {
    grouped_layer layer = layer_of(self, fused);
    activation_curve curve;
    if (matmul_curve(fused->activate, &curve) || layer.kernel != GROUPED_TILED) {
        emit_products(self, &layer, curve);
        return;
    }
    const value_id both[] = {fused->main, fused->factor};
    for (size_t i = 0; i < COUNT_OF(both) && both[i]; i++) {
        fusion plain = {.main = both[i], .result = both[i]};
        layer = layer_of(self, &plain);
        emit_products(self, &layer, (activation_curve){0});
    }
    emit_activation(self, fused);
}
