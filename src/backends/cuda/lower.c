/* Goes through the shared planner's steps, and lowers those that work on each row alone. */
#include "backends/cuda/lowering.h"

static void lower_embedding(lowering *self, value_id x) {
    const graph_node *subject = &self->nodes[x];
    embed_arguments job = {.table = weights_table(self->weights, subject->weights[0])};
    emit(self, (instruction){.kind = RUN_EMBED,
                             .writes = {define_floats(self, x)},
                             .embed = {.job = job, .index = subject->index}});
}

/* x waits for whoever reads it, which is most often an attention. */
static void define_heads(lowering *self, value_id x, size_t head_size) {
    value_id input = self->nodes[x].inputs[0];
    const value_forms *before = &self->forms[input];
    bool rotates = self->nodes[x].kind == OP_ROTATE;
    value_forms forms = {.narrowed = self->narrowed, .source = input, .head_size = head_size};
    if (rotates && before->source && !before->rotation && before->head_size == head_size)
        forms = *before;
    else
        slices_of(self, input);
    *(rotates ? &forms.rotation : &forms.norm) = x;
    self->forms[x] = forms;
    if (self->order.uses[forms.source].count > 1) floats_of(self, x); // before the source changes
}

static void lower_norm(lowering *self, value_id x) {
    const graph_node *subject = &self->nodes[x];
    const weight *view = &self->rules->network->weights.items[subject->weights[0]];
    size_t size = view->rows * view->columns;
    if (size < subject->width && !subject->norm.centered && !subject->weights[1]) {
        define_heads(self, x, size);
        return;
    }
    const float *gain = weights_vector(self->weights, subject->weights[0]);
    const float *bias = weights_vector(self->weights, subject->weights[1]);
    if (!self->rules->exact && size == subject->width && size <= FINISH_WIDTH) {
        instruction *finish = emit_finish(self, subject->inputs[0]);
        finish->finish.normalizes = true;
        finish->finish.job.gain = gain;
        finish->finish.job.bias = bias;
        finish->finish.job.epsilon = subject->norm.epsilon;
        finish->finish.job.centered = subject->norm.centered;
        define_lazily(self, x, WRITES_NORMALIZED, false);
        return;
    }
    rows_ref input = floats_of(self, subject->inputs[0]);
    emit(self, (instruction){.kind = RUN_NORM,
                             .reads = {input},
                             .writes = {define_floats(self, x)},
                             .norm = {.width = (int)subject->width,
                                      .size = (int)size,
                                      .gain = gain,
                                      .bias = bias,
                                      .epsilon = subject->norm.epsilon,
                                      .centered = subject->norm.centered}});
}

static void lower_addition(lowering *self, value_id x) {
    rows_ref left = floats_of(self, self->nodes[x].inputs[0]);
    rows_ref right = floats_of(self, self->nodes[x].inputs[1]);
    self->forms[x] = (value_forms){.narrowed = self->narrowed, .floats = left, .addend = right};
}

/* For an instruction that reads x's inputs as floats, and writes x's. */
static void lower_plainly(lowering *self, value_id x, instruction added) {
    const value_id *inputs = self->nodes[x].inputs;
    added.reads[READS_INPUT] = floats_of(self, inputs[0]);
    if (inputs[1]) added.reads[READS_FACTOR] = floats_of(self, inputs[1]);
    added.writes[WRITES_FLOATS] = define_floats(self, x);
    emit(self, added);
}

static void lower_node(lowering *self, const step *planned) {
    value_id x = planned->subject;
    const graph_node *subject = &self->nodes[x];
    instruction plain = {.kind = RUN_ELEMENTWISE, .elementwise = {.width = (int)subject->width}};
    switch (subject->kind) {
    case OP_EMBED: lower_embedding(self, x); return;
    case OP_NORM: lower_norm(self, x); return;
    case OP_ADD: lower_addition(self, x); return;
    case OP_ROTATE: define_heads(self, x, subject->rotate.head_size); return;
    case OP_CACHE: emit_store(self, x); return;
    case OP_ATTEND: emit_attention(self, x, planned->stores); return;
    case OP_ATTEND_ADDITIVE: emit_additive_attention(self, x); return;
    case OP_LSTM: emit_lstm(self, x); return;
    case OP_MULTIPLY: break;
    case OP_ACTIVATE: plain.elementwise.activate = subject->activate; break;
    case OP_AFFINE:
        plain.elementwise.affine = true;
        plain.elementwise.scale = subject->affine.scale;
        plain.elementwise.offset = subject->affine.offset;
        break;
    case OP_CONCAT:
        plain =
            (instruction){.kind = RUN_CONCAT,
                          .concat = {.left_width = (int)self->nodes[subject->inputs[0]].width,
                                     .right_width = (int)self->nodes[subject->inputs[1]].width}};
        break;
    case OP_CLAMP:
    case OP_SLICE:
    case OP_ROUTE:
    case OP_GROUPED_LINEAR:
    case OP_WEIGHTED_SUM:
    case OP_CONVOLVE:
    case OP_ATTEND_LINEAR:
    case OP_NONE:
    case OP_LINEAR: // the planner gives it a step of its own kind
    case OPS: return;
    }
    lower_plainly(self, x, plain);
}

/* Values are gathered when they are next read. Heads can't wait for that: they need the angles. */
static void narrow(lowering *self) {
    for (value_id x = 1; x <= self->order.narrow_after; x++) {
        bool lives = self->order.uses[x].last > self->order.narrow_after || x == self->order.result;
        if (lives && self->forms[x].source) floats_of(self, x);
    }
    self->narrowed = true;
}

static void lower_step(lowering *self, const step *planned) {
    switch (planned->kind) {
    case STEP_ROWS:
    case STEP_STORE:
    case STEP_MIX: lower_node(self, planned); break;
    case STEP_LINEAR: emit_linear(self, planned); break;
    case STEP_NARROW: narrow(self); break;
    case STEP_ANGLES:
        self->out_of_memory |= !array_push(&self->made->rotaries, planned->rotary);
        break;
    case STEP_GROUPED:
    case STEP_PREPARE: break; // never asked for: a matmul's operand is one of its input's forms
    }
}

static lq_status assign_buffers(program *made, lq_error *error) {
    step_operands *steps = calloc(made->instructions.count, sizeof *steps);
    size_t *strides = calloc(made->temporaries.count, sizeof *strides);
    lq_status status = steps && strides ? LQ_OK : fail_memory(error);
    for (size_t i = 0; status == LQ_OK && i < made->instructions.count; i++) {
        const instruction *next = &made->instructions.items[i];
        steps[i].narrows = next->narrowed && !(i && next[-1].narrowed);
        for (size_t k = 0; k < INSTRUCTION_OPERANDS; k++) {
            temporary *written = &made->temporaries.items[next->writes[k].id];
            written->narrowed = next->narrowed;
            strides[next->writes[k].id] = written->row_bytes;
            steps[i].reads[k] = next->reads[k].id;
            steps[i].writes[k] = next->writes[k].id;
        }
    }
    buffer_demand demand = {.steps = steps,
                            .step_count = made->instructions.count,
                            .strides = strides,
                            .value_count = made->temporaries.count,
                            .result = made->result.id};
    if (status == LQ_OK) status = buffers_assign(&demand, &made->buffers, error);
    free(steps);
    free(strides);
    return status;
}

static bool share_input(const void *context, weight_id a, weight_id b) {
    const lowering_rules *rules = context;
    return rules->bits[a] == rules->bits[b] &&
           rules->smoothed[a].balance == rules->smoothed[b].balance &&
           rules->smoothed[a].center == rules->smoothed[b].center;
}

static lq_status lower(lowering *self, head_kind head, lq_error *error) {
    program *made = self->made;
    plan_rules rules = {
        .context = self->rules, .share_input = share_input, .attention_stores = true};
    TRY(plan_make(self->rules->network, head, &rules, &self->order, error));
    if (!self->forms || !array_push(&made->temporaries, (temporary){0})) return fail_memory(error);
    for (size_t i = 0; i < self->order.steps.count; i++)
        lower_step(self, &self->order.steps.items[i]);
    if (self->order.result) made->result = floats_of(self, self->order.result);
    made->result_width = self->nodes[self->order.result].width;
    if (self->out_of_memory || self->weights->out_of_memory) return fail_memory(error);
    return assign_buffers(made, error);
}

lq_status program_lower(const lowering_rules *rules, head_kind head, program *made,
                        lq_error *error) {
    lowering self = {.rules = rules,
                     .nodes = rules->network->nodes.items,
                     .weights = rules->weights,
                     .made = made,
                     .forms = calloc(rules->network->nodes.count, sizeof(value_forms))};
    lq_status status = lower(&self, head, error);
    plan_free(&self.order);
    free(self.forms);
    return status;
}

void program_free(program *made) {
    array_free(&made->instructions);
    array_free(&made->temporaries);
    buffers_free(&made->buffers);
    array_free(&made->shapes);
    array_free(&made->sharings);
    array_free(&made->recurrences);
    array_free(&made->rotaries);
    *made = (program){0};
}
