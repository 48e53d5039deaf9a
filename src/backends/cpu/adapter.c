#include "backends/cpu/adapter.h"

#include "backends/cpu/pass.h"

#include <math.h>

typedef struct packer {
    const kernels *set;
    const graph_node *nodes;
    engine_adapter *made;
    size_t used; /* of its region */
    ARRAY(float) row;
    ARRAY(uint16_t) halves;
} packer;

static size_t stride_for(const engine_adapter *adapter, const weight *view) {
    return min_size(PANEL, round_up(view->rows, LANES)) * panel_bits(adapter->format) / 8;
}

static size_t packed_bytes(const engine_adapter *adapter, const weight *view) {
    if (!view->data) return 0;
    return round_up(divide_up(view->rows, PANEL) * view->columns * stride_for(adapter, view),
                    CACHE_LINE);
}

static lq_status find_largest(packer *self, const weight *view, float *largest, lq_error *error) {
    float *row = self->row.items;
    bool finite = true;
    for (size_t output = 0; output < view->rows; output++) {
        read_weights(self->set, view, output, 0, view->columns, row);
        for (size_t k = 0; k < view->columns; k++) {
            finite &= isfinite(row[k]) != 0;
            *largest = fabsf(row[k]) > *largest ? fabsf(row[k]) : *largest;
        }
    }
    if (finite) return LQ_OK;
    return fail(error, LQ_ERROR_FORMAT, "tensor %s holds NaN or infinity", view->name);
}

/* Trained pairs are often tiny, so f16 holds them times a power of two that fills its range. */
static int exponent_for(const packer *self, float largest) {
    enum { TOP = 14, MOST = 40 };
    int exponent = 0;
    frexpf(largest, &exponent);
    return self->made->format != PANEL_F16 ? 0 : TOP - exponent > MOST ? MOST : TOP - exponent;
}

static lq_status pack_matrix(packer *self, const weight *view, narrow_matrix *packed,
                             lq_error *error) {
    if (!view->data) return LQ_OK;
    size_t depth = view->columns, stride = stride_for(self->made, view);
    float largest = 0;
    if (!array_reserve(&self->row, depth + LANES) || !array_reserve(&self->halves, depth + LANES))
        return fail_memory(error);
    TRY(find_largest(self, view, &largest, error));
    int exponent = exponent_for(self, largest);
    char *data = self->made->packed.data + self->used;
    self->used += packed_bytes(self->made, view);
    *packed = (narrow_matrix){.data = data,
                              .outputs = view->rows,
                              .depth = depth,
                              .stride = stride,
                              .scale = ldexpf(1, -exponent)};
    float *row = self->row.items;
    for (size_t output = 0; output < view->rows; output++) {
        char *panel = data + output / PANEL * depth * stride;
        read_weights(self->set, view, output, 0, depth, row);
        if (self->made->format == PANEL_F32) {
            for (size_t k = 0; k < depth; k++)
                ((float *)(panel + k * stride))[output % PANEL] = row[k];
            continue;
        }
        self->set->scale(row, depth, ldexpf(1, exponent), row);
        self->set->narrow_f16(row, depth, self->halves.items);
        for (size_t k = 0; k < depth; k++)
            ((uint16_t *)(panel + k * stride))[output % PANEL] = self->halves.items[k];
    }
    return LQ_OK;
}

static lq_status read_vector(packer *self, const weight *view, const float **vector,
                             lq_error *error) {
    if (!view->data) return LQ_OK;
    float *values = arena_new(&self->made->memory, float, view->rows * view->columns + LANES);
    if (!values) return fail_memory(error);
    weight_read(view, values);
    *vector = values;
    return LQ_OK;
}

static lq_status pack_change(packer *self, const node_change *change, lq_error *error) {
    packed_change *packed = arena_new(&self->made->memory, packed_change, 1);
    if (!packed) return fail_memory(error);
    self->made->changes[change->node] = packed;
    op_kind kind = self->nodes[change->node].kind;
    if (kind == OP_EMBED) packed->table = change->weights[0];
    if (kind == OP_NORM) TRY(read_vector(self, &change->weights[0], &packed->vectors[0], error));
    TRY(read_vector(self, &change->weights[1], &packed->vectors[1], error));
    if (kind != OP_LINEAR) return LQ_OK;
    TRY(pack_matrix(self, &change->down, &packed->down, error));
    TRY(pack_matrix(self, &change->weights[0], &packed->own, error));
    TRY(pack_matrix(self, &change->up, &packed->up, error));
    packed->scale = change->scale * packed->down.scale * packed->up.scale;
    self->made->most_rank = max_size(self->made->most_rank, packed->down.outputs);
    return LQ_OK;
}

/* Layers that share their weights, as ALBERT's do, share their change. */
static const packed_change *find_twin(const packer *self, const change_list *changes,
                                      size_t index) {
    const node_change *change = &changes->items[index];
    const graph_node *subject = &self->nodes[change->node];
    for (const node_change *earlier = changes->items; earlier < change; earlier++) {
        const graph_node *other = &self->nodes[earlier->node];
        if (other->kind == subject->kind && other->weights[0] == subject->weights[0] &&
            other->weights[1] == subject->weights[1])
            return self->made->changes[earlier->node];
    }
    return NULL;
}

static lq_status pack(packer *self, size_t nodes, const change_list *changes, lq_error *error) {
    engine_adapter *made = self->made;
    size_t bytes = CACHE_LINE;
    for (size_t i = 0; i < changes->count; i++) {
        const node_change *change = &changes->items[i];
        if (self->nodes[change->node].kind == OP_LINEAR)
            bytes += packed_bytes(made, &change->weights[0]) + packed_bytes(made, &change->down) +
                     packed_bytes(made, &change->up);
    }
    made->changes = arena_new(&made->memory, const packed_change *, nodes);
    if (!made->changes) return fail_memory(error);
    if (bytes > machine_free_memory() || !region_reserve(&made->packed, bytes))
        return fail(error, LQ_ERROR_MEMORY, "out of memory for an adapter of %.2f GB",
                    (double)bytes / 1e9);
    for (size_t i = 0; i < changes->count; i++) {
        const packed_change *twin = find_twin(self, changes, i);
        made->changes[changes->items[i].node] = twin;
        if (!twin) TRY(pack_change(self, &changes->items[i], error));
    }
    return LQ_OK;
}

lq_status cpu_open_adapter(const engine *base, const change_list *changes, engine_adapter **opened,
                           lq_error *error) {
    const cpu_engine *model = (const cpu_engine *)base;
    packer self = {.set = &model->set,
                   .nodes = model->network->nodes.items,
                   .made = calloc(1, sizeof *self.made)};
    if (!self.made) return fail_memory(error);
    self.made->format = model->precision == LQ_PRECISION_EXACT ? PANEL_F32 : PANEL_F16;
    lq_status status = pack(&self, model->network->nodes.count, changes, error);
    array_free(&self.row);
    array_free(&self.halves);
    if (status == LQ_OK)
        *opened = self.made;
    else
        cpu_close_adapter(self.made);
    return status;
}

void cpu_close_adapter(engine_adapter *adapter) {
    region_free(&adapter->packed);
    arena_free(&adapter->memory);
    free(adapter);
}
