/* Turns a value from the form that it has into the one that is wanted. */
#include "backends/cuda/lowering.h"

instruction *emit(lowering *self, instruction added) {
    added.narrowed = self->narrowed;
    self->last_elementwise = 0;
    if (array_push(&self->made->instructions, added))
        return &self->made->instructions.items[self->made->instructions.count - 1];
    self->out_of_memory = true;
    return &self->spare;
}

static instruction *maker_of(lowering *self, value_id x) {
    size_t maker = self->forms[x].maker;
    return maker ? &self->made->instructions.items[maker - 1] : &self->spare;
}

static rows_ref add_temporary(lowering *self, temporary added) {
    if (array_push(&self->made->temporaries, added))
        return (rows_ref){.id = (uint32_t)self->made->temporaries.count - 1};
    self->out_of_memory = true;
    return (rows_ref){0};
}

rows_ref new_temporary(lowering *self, size_t row_bytes) {
    return add_temporary(self, (temporary){.row_bytes = row_bytes, .slices = 1});
}

rows_ref new_floats(lowering *self, size_t width, int slices) {
    size_t stride = round_up(width, MATMUL_COLUMNS);
    return add_temporary(self, (temporary){.row_bytes = (size_t)slices * stride * sizeof(float),
                                           .stride = (int)stride,
                                           .slices = slices});
}

rows_ref define_floats(lowering *self, value_id x) {
    self->forms[x] = (value_forms){.narrowed = self->narrowed,
                                   .floats = new_floats(self, self->nodes[x].width, 1)};
    return self->forms[x].floats;
}

void define_lazily(lowering *self, value_id x, size_t place, bool takes_operand) {
    self->forms[x] = (value_forms){.narrowed = self->narrowed,
                                   .maker = self->made->instructions.count,
                                   .maker_place = place,
                                   .takes_operand = takes_operand};
}

static head_tensor *add_tensor(lowering *self, instruction *heads, value_id x, rows_ref from,
                               size_t head_size) {
    size_t index = (size_t)heads->heads.job.count++;
    heads->reads[index] = from;
    head_tensor *added = &heads->heads.job.tensors[index];
    *added = (head_tensor){.heads = (int)(self->nodes[x].width / head_size),
                           .head_size = (int)head_size};
    return added;
}

/* A source always has floats, so this emits nothing. */
static head_tensor *add_waiting_heads(lowering *self, instruction *heads, value_id x) {
    const value_forms *forms = &self->forms[x];
    rotary_id *rope_id = &heads->heads.rotaries[heads->heads.job.count];
    head_tensor *added =
        add_tensor(self, heads, x, self->forms[forms->source].floats, forms->head_size);
    if (forms->norm) {
        added->gain = weights_vector(self->weights, self->nodes[forms->norm].weights[0]);
        added->epsilon = self->nodes[forms->norm].norm.epsilon;
    }
    if (forms->rotation) {
        *rope_id = self->nodes[forms->rotation].rotate.rotary;
        const rotary *rope = &self->rules->network->rotaries.items[*rope_id];
        added->pairs = (int)(rope->width / 2);
        added->first_channel = (int)self->nodes[forms->rotation].rotate.first_channel;
        added->interleaved = rope->interleaved;
    }
    return added;
}

/* Sees to it that x has floats, though perhaps in slices or with an addend. */
static void settle(lowering *self, value_id x) {
    value_forms *forms = &self->forms[x];
    if (forms->floats.id) return;
    if (!forms->source) {
        forms->floats = new_floats(self, self->nodes[x].width, 1);
        maker_of(self, x)->writes[forms->maker_place] = forms->floats;
        return;
    }
    instruction heads = {.kind = RUN_HEADS};
    head_tensor *target = add_waiting_heads(self, &heads, x);
    target->format = FORMAT_F32;
    target->stride = target->head_size;
    heads.writes[0] = define_floats(self, x);
    target->row_stride = self->made->temporaries.items[heads.writes[0].id].stride;
    emit(self, heads);
}

static bool is_summed(const lowering *self, value_id x) {
    const value_forms *forms = &self->forms[x];
    return forms->narrowed == self->narrowed && !forms->addend.id;
}

static bool is_plain(const lowering *self, value_id x) {
    return is_summed(self, x) &&
           self->made->temporaries.items[self->forms[x].floats.id].slices <= 1;
}

instruction *emit_finish(lowering *self, value_id x) {
    settle(self, x);
    const value_forms *forms = &self->forms[x];
    instruction *added =
        emit(self,
             (instruction){.kind = RUN_FINISH,
                           .reads = {[READS_INPUT] = forms->floats, [READS_ADDEND] = forms->addend},
                           .finish = {.job = {.width = (int)self->nodes[x].width},
                                      .gathers = forms->narrowed != self->narrowed}});
    if (!is_plain(self, x)) define_lazily(self, x, WRITES_FLOATS, false);
    return added;
}

rows_ref slices_of(lowering *self, value_id x) {
    if (!is_summed(self, x)) emit_finish(self, x);
    settle(self, x);
    return self->forms[x].floats;
}

rows_ref floats_of(lowering *self, value_id x) {
    if (!is_plain(self, x)) emit_finish(self, x);
    settle(self, x);
    return self->forms[x].floats;
}

rows_ref padded_heads(lowering *self, value_id x, size_t head_size, size_t alignment) {
    rows_ref floats = floats_of(self, x);
    size_t heads = self->nodes[x].width / head_size, stride = round_up(head_size, alignment);
    if (stride == head_size) return floats;
    rows_ref padded = new_floats(self, heads * stride, 1);
    emit(self, (instruction){.kind = RUN_CONCAT,
                             .reads = {floats},
                             .writes = {padded},
                             .concat = {.heads = (int)heads,
                                        .left_size = (int)head_size,
                                        .right_size = (int)(stride - head_size),
                                        .left_stride = (int)head_size}});
    return padded;
}

void emit_plainly(lowering *self, value_id x, instruction added) {
    const value_id *inputs = self->nodes[x].inputs;
    for (size_t i = 0; i < NODE_INPUTS && inputs[i]; i++)
        if (!added.reads[i].id) added.reads[i] = floats_of(self, inputs[i]);
    added.writes[WRITES_FLOATS] = define_floats(self, x);
    emit(self, added);
}

head_tensor *add_heads(lowering *self, instruction *heads, value_id x, size_t head_size) {
    if (self->forms[x].source && self->forms[x].head_size == head_size)
        return add_waiting_heads(self, heads, x);
    return add_tensor(self, heads, x, slices_of(self, x), head_size);
}

/* Whether the instruction that computes x can write its operand too. */
static bool maker_has_room(lowering *self, value_id x, smoothing smoothed, size_t uses) {
    const value_forms *forms = &self->forms[x];
    const instruction *maker = maker_of(self, x);
    if (!forms->maker || !is_summed(self, x) || maker->writes[WRITES_OPERAND].id) return false;
    if (maker->kind == RUN_FINISH)
        return maker->finish.normalizes == (forms->maker_place == WRITES_NORMALIZED);
    return forms->takes_operand && !smoothed.balance && !smoothed.center &&
           self->order.uses[x].count == uses;
}

void make_operand(lowering *self, value_id x, smoothing smoothed, size_t uses) {
    value_forms *forms = &self->forms[x];
    if (forms->operand.id && is_summed(self, x) && forms->smoothed.balance == smoothed.balance &&
        forms->smoothed.center == smoothed.center)
        return;
    instruction *maker =
        maker_has_room(self, x, smoothed, uses) ? maker_of(self, x) : emit_finish(self, x);
    size_t width = self->nodes[x].width;
    forms->smoothed = smoothed;
    forms->operand = new_temporary(self, round_up(width, TILE_DEPTH) * sizeof(uint16_t));
    forms->offsets = smoothed.center ? new_temporary(self, sizeof(float)) : (rows_ref){0};
    maker->writes[WRITES_OPERAND] = forms->operand;
    if (maker->kind != RUN_FINISH) return;
    maker->writes[WRITES_OFFSETS] = forms->offsets;
    maker->finish.job.balance =
        weights_array(self->weights, smoothed.balance, width * sizeof(float));
    maker->finish.job.center = weights_array(self->weights, smoothed.center, width * sizeof(float));
}
