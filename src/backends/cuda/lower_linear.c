/* Linear steps: from floats to floats, or as tiles for the tensor cores. */
#include "backends/cuda/lowering.h"

#include <stdio.h>
#include <string.h>

_Static_assert((int)STEP_MOST_PARTS <= (int)EXACT_PARTS &&
                   (int)STEP_MOST_PARTS <= (int)TILED_MOST_PARTS,
               "a linear step is one launch");

static const weight *matrix_of(const lowering *self, value_id x) {
    return &self->rules->network->weights.items[self->nodes[x].weights[0]];
}

/* The index of a shape, for the instruction that is emitted next. */
static size_t find_shape(lowering *self, linear_shape wanted) {
    program *made = self->made;
    for (size_t i = 0; i < made->shapes.count; i++) {
        const linear_shape *known = &made->shapes.items[i];
        if (!self->out_of_memory && strcmp(known->name, wanted.name) == 0 &&
            made->instructions.items[known->first].narrowed == self->narrowed)
            return i;
    }
    wanted.first = made->instructions.count;
    self->out_of_memory |= !array_push(&made->shapes, wanted);
    return made->shapes.count - 1;
}

exact_part exact_part_of(lowering *self, const fusion *fused) {
    weight_id main = self->nodes[fused->main].weights[0];
    weight_id factor = self->nodes[fused->factor].weights[0];
    exact_part part = {.format = format_of(matrix_of(self, fused->main)),
                       .columns = (int)self->nodes[fused->main].width,
                       .activate = fused->activate};
    if (self->rules->coded[main]) {
        part.main.weights = weights_coded(self->weights, main);
        part.factor.weights = weights_coded(self->weights, factor);
        return part;
    }
    if (factor && format_of(matrix_of(self, fused->factor)) != part.format)
        part.format = FORMAT_F32;
    part.main.weights = weights_exact(self->weights, main, part.format);
    part.factor.weights = weights_exact(self->weights, factor, part.format);
    return part;
}

static void lower_from_floats(lowering *self, const step *planned) {
    size_t depth = self->nodes[planned->subject].width;
    coded_use coded = self->rules->coded[planned->reader];
    instruction added = {.kind = coded ? RUN_CODED_LINEAR : RUN_EXACT_LINEAR,
                         .coded = coded,
                         .reads = {floats_of(self, planned->subject)},
                         .exact = {.depth = (int)depth, .part_count = (int)planned->part_count}};
    size_t columns = 0;
    size_t bytes = 0;
    for (size_t i = 0; i < planned->part_count; i++) {
        const fusion *fused = &planned->parts[i];
        exact_part *part = &added.exact.parts[i];
        *part = exact_part_of(self, fused);
        part->main.bias = weights_vector(self->weights, self->nodes[fused->main].weights[1]);
        part->factor.bias = weights_vector(self->weights, self->nodes[fused->factor].weights[1]);
        size_t width = self->nodes[fused->main].width;
        if (fused->addend) added.reads[READS_ADDEND + i] = floats_of(self, fused->addend);
        added.writes[i] = define_floats(self, fused->result);
        columns += width;
        bytes += width * depth * (fused->factor ? 2 : 1) * format_size(part->format);
    }
    linear_shape shape = {.weight_bytes = bytes};
    snprintf(shape.name, sizeof shape.name, "exact %zux%zu %zu", columns, depth, bytes);
    if (!coded)
        added.shape = find_shape(self, shape); // a coded layer has no tilings to choose from
    emit(self, added);
}

instruction matmul_of(lowering *self, const tiled_layers *layers, bool may_slice) {
    const graph_node *first = &self->nodes[layers->linears[0]];
    tiled_matrix packed = {.gated = layers->gated,
                           .bits = self->rules->bits[first->weights[0]],
                           .smoothed = self->rules->smoothed[first->weights[0]]};
    for (size_t i = 0; i < layers->count; i++) {
        packed.matrices[i] = self->nodes[layers->linears[i]].weights[0];
        packed.biases[i] = self->nodes[layers->linears[i]].weights[1];
    }
    size_t columns = tiled_columns(self->rules->network, &packed);
    size_t depth = matrix_of(self, layers->linears[0])->columns;
    matmul_arguments job = {.weights = weights_tiled(self->weights, &packed),
                            .bias = weights_tiled_bias(self->weights, &packed),
                            .tiles = (int)(columns / TILE_COLUMNS),
                            .groups = (int)divide_up(depth, TILE_DEPTH),
                            .curve = layers->curve,
                            .gated = layers->gated};
    matmul_choose_slices(packed.bits, may_slice, &job);
    return (instruction){.kind = RUN_MATMUL, .matmul = {.job = job, .bits = packed.bits}};
}

static instruction *emit_matmul(lowering *self, const tiled_layers *layers) {
    const graph_node *first = &self->nodes[layers->linears[0]];
    bool curved = layers->curve.a != 0;
    instruction added =
        matmul_of(self, layers, !layers->gated && !curved && !layers->curve.rectifies);
    make_operand(self, first->inputs[0], self->rules->smoothed[first->weights[0]], layers->count);
    added.reads[READS_INPUT] = self->forms[first->inputs[0]].operand;
    added.reads[READS_OFFSETS] = self->forms[first->inputs[0]].offsets;

    int bits = added.matmul.bits, tiles = added.matmul.job.tiles;
    linear_shape shape = {.weight_bytes =
                              matmul_packed_bytes(bits, tiles, added.matmul.job.groups)};
    snprintf(shape.name, sizeof shape.name, "%d bits %dx%zu%s", bits, tiles * TILE_COLUMNS,
             self->nodes[first->inputs[0]].width,
             layers->gated ? " gated"
             : curved      ? " curved"
                           : "");
    added.shape = find_shape(self, shape);
    return emit(self, added);
}

/* Layers with nothing fused to them lie side by side in one temporary. */
static void lower_plain(lowering *self, const tiled_layers *layers) {
    instruction *matmul = emit_matmul(self, layers);
    const matmul_arguments *job = &matmul->matmul.job;
    rows_ref floats = new_floats(self, (size_t)job->tiles * TILE_COLUMNS, job->slices);
    matmul->writes[WRITES_FLOATS] = floats;
    for (size_t i = 0; i < layers->count; i++) {
        value_id x = layers->linears[i];
        self->forms[x] = (value_forms){.narrowed = self->narrowed, .floats = floats};
        floats.column += (int)round_up(self->nodes[x].width, MATMUL_COLUMNS);
    }
}

void emit_activation(lowering *self, const fusion *fused) {
    instruction added = {
        .kind = RUN_ELEMENTWISE,
        .reads = {floats_of(self, fused->main)},
        .elementwise = {.width = (int)self->nodes[fused->main].width, .activate = fused->activate}};
    if (fused->factor) added.reads[READS_SECOND] = floats_of(self, fused->factor);
    added.writes[WRITES_FLOATS] = define_floats(self, fused->result);
    emit(self, added);
}

/* Everything but the addend. */
static void lower_activated(lowering *self, const fusion *fused) {
    tiled_layers layers = {.linears = {fused->main, fused->factor}, .count = fused->factor ? 2 : 1};
    if (matmul_curve(fused->activate, &layers.curve)) {
        layers.gated = fused->factor != 0;
        emit_matmul(self, &layers);
        define_lazily(self, fused->result, WRITES_FLOATS, true);
        return;
    }
    lower_plain(self, &layers);
    emit_activation(self, fused);
}

static bool is_plain(const fusion *fused) {
    return fused->activate == ACTIVATION_NONE && !fused->factor;
}

void emit_linear(lowering *self, const step *planned) {
    if (!self->rules->bits[planned->reader]) {
        lower_from_floats(self, planned);
        return;
    }
    tiled_layers plain = {0};
    for (size_t i = 0; i < planned->part_count; i++) {
        if (is_plain(&planned->parts[i]))
            plain.linears[plain.count++] = planned->parts[i].main;
        else
            lower_activated(self, &planned->parts[i]);
    }
    if (plain.count) lower_plain(self, &plain);
    // Whoever reads the result adds the addend, which is most often the next norm.
    for (size_t i = 0; i < planned->part_count; i++) {
        const fusion *fused = &planned->parts[i];
        if (!fused->addend) continue;
        rows_ref terms = slices_of(self, is_plain(fused) ? fused->main : fused->result);
        rows_ref addend = floats_of(self, fused->addend);
        self->forms[fused->result] =
            (value_forms){.narrowed = self->narrowed, .floats = terms, .addend = addend};
    }
}
