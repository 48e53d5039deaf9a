/* Goes through the shared planner's steps, and lowers those that work on each row alone. */
#include "backends/cuda/lowering.h"

_Static_assert((int)INSTRUCTION_OPERANDS <= (int)MOST_STEP_OPERANDS, "each gets a buffer");

static void lower_embedding(lowering *self, value_id x) {
    const graph_node *subject = &self->nodes[x];
    const weight *table = &self->rules->network->weights.items[subject->weights[0]];
    embed_arguments job = {.table = {.rows = (int)table->rows, .columns = (int)table->columns}};
    if (weight_scheme(table) && !weight_column_order(table))
        job.coded = weights_coded(self->weights, subject->weights[0]);
    else
        job.table = weights_table(self->weights, subject->weights[0]);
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
    size_t size = graph_norm_size(self->rules->network, subject);
    if (size < subject->width && !subject->norm.centered && !subject->norm.group &&
        !subject->weights[1]) {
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
                                      .gain_stride = (int)subject->norm.group,
                                      .epsilon = subject->norm.epsilon,
                                      .centered = subject->norm.centered}});
}

static void lower_addition(lowering *self, value_id x) {
    rows_ref left = floats_of(self, self->nodes[x].inputs[0]);
    rows_ref right = floats_of(self, self->nodes[x].inputs[1]);
    self->forms[x] = (value_forms){.narrowed = self->narrowed, .floats = left, .addend = right};
}

/* Where rows may begin, a slice is its input from that column on. The result is downloaded in whole
 * strides, so it needs rows of its own. */
static void lower_slice(lowering *self, value_id x) {
    const graph_node *subject = &self->nodes[x];
    bool copies = subject->first_channel % ROW_ALIGNMENT != 0 || x == self->order.result;
    rows_ref part = (copies ? floats_of : slices_of)(self, subject->inputs[0]);
    part.column += (int)subject->first_channel;
    if (copies)
        emit_plainly(self, x,
                     (instruction){.kind = RUN_CONCAT,
                                   .reads = {part},
                                   .concat = {.heads = 1, .left_size = (int)subject->width}});
    else
        self->forms[x] = (value_forms){.narrowed = self->narrowed, .floats = part};
}

static void lower_concat(lowering *self, value_id x) {
    const graph_node *subject = &self->nodes[x];
    size_t heads = max_size(subject->heads, 1);
    int left_size = (int)(self->nodes[subject->inputs[0]].width / heads);
    concat_arguments job = {.heads = (int)heads,
                            .left_size = left_size,
                            .right_size = (int)(subject->width / heads) - left_size,
                            .left_stride = left_size};
    emit_plainly(self, x, (instruction){.kind = RUN_CONCAT, .concat = job});
}

/* Which of the element-wise kernel's steps an op is, in their order; or 0. */
static int elementwise_step(op_kind kind) {
    static const int steps[OPS] = {
        [OP_CLAMP] = 1, [OP_AFFINE] = 2, [OP_ACTIVATE] = 3, [OP_MULTIPLY] = 4};
    return steps[kind];
}

/* The last instruction, if it made x's input for x alone, and can go on to do x as well. */
static instruction *open_elementwise(lowering *self, value_id x) {
    value_id input = self->nodes[x].inputs[0];
    size_t count = self->made->instructions.count;
    if (!count || self->last_elementwise != input || self->order.uses[input].count != 1 ||
        elementwise_step(self->nodes[input].kind) >= elementwise_step(self->nodes[x].kind))
        return NULL;
    instruction *last = &self->made->instructions.items[count - 1];
    return last->narrowed == self->narrowed ? last : NULL;
}

static void lower_elementwise(lowering *self, value_id x) {
    const graph_node *subject = &self->nodes[x];
    rows_ref factor = subject->inputs[1] ? floats_of(self, subject->inputs[1]) : (rows_ref){0};
    instruction *joined = open_elementwise(self, x);
    if (joined) {
        self->forms[x] = self->forms[subject->inputs[0]];
    } else {
        rows_ref input = floats_of(self, subject->inputs[0]);
        joined = emit(self, (instruction){.kind = RUN_ELEMENTWISE,
                                          .reads = {input},
                                          .writes = {define_floats(self, x)},
                                          .elementwise = {.width = (int)subject->width}});
    }
    self->last_elementwise = x;
    elementwise_arguments *job = &joined->elementwise;
    if (subject->kind == OP_CLAMP) {
        job->clamps = true;
        job->lowest = subject->clamp.lowest;
        job->highest = subject->clamp.highest;
    } else if (subject->kind == OP_AFFINE) {
        job->affine = true;
        job->scale = subject->affine.scale;
        job->offset = subject->affine.offset;
    } else if (subject->kind == OP_ACTIVATE) {
        job->activate = subject->activate;
    } else {
        joined->reads[READS_SECOND] = factor;
        job->one_factor = self->nodes[subject->inputs[1]].width < subject->width;
    }
}

static void lower_node(lowering *self, const step *planned) {
    value_id x = planned->subject;
    const graph_node *subject = &self->nodes[x];
    switch (subject->kind) {
    case OP_EMBED: lower_embedding(self, x); break;
    case OP_NORM: lower_norm(self, x); break;
    case OP_ADD: lower_addition(self, x); break;
    case OP_CLAMP:
    case OP_AFFINE:
    case OP_ACTIVATE:
    case OP_MULTIPLY: lower_elementwise(self, x); break;
    case OP_SLICE: lower_slice(self, x); break;
    case OP_CONCAT: lower_concat(self, x); break;
    case OP_ROTATE: define_heads(self, x, subject->rotate.head_size); break;
    case OP_CACHE: emit_store(self, x); break;
    case OP_ATTEND: emit_attention(self, x, planned->stores); break;
    case OP_ATTEND_ADDITIVE: emit_additive_attention(self, x); break;
    case OP_LSTM: emit_lstm(self, x); break;
    case OP_ROUTE: emit_route(self, x); break;
    case OP_WEIGHTED_SUM: emit_weighted_sum(self, x); break;
    case OP_CONVOLVE: emit_convolution(self, x); break;
    case OP_ATTEND_LINEAR: emit_linear_attention(self, x); break;
    case OP_NONE:
    case OP_LINEAR: // the planner gives these two steps of their own kinds
    case OP_GROUPED_LINEAR:
    case OPS: break;
    }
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
    case STEP_GROUPED: emit_grouped(self, planned->parts); break;
    case STEP_NARROW: narrow(self); break;
    case STEP_ANGLES:
        self->out_of_memory |= !array_push(&self->made->rotaries, planned->rotary);
        break;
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
    return rules->bits[a] == rules->bits[b] && rules->coded[a] == rules->coded[b] &&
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
