/* The ops that read other tokens, and the caches that they read them from. */
#include "backends/cuda/lowering.h"

static const cached_state *state_of(const lowering *self, value_id cache) {
    return &self->rules->layout->states[self->nodes[cache].state];
}

static void add_cached(lowering *self, instruction *heads, value_id x, const cached_state *to) {
    heads->heads.pages[heads->heads.job.count] = to->pages;
    head_tensor *added = add_heads(self, heads, x, (size_t)to->heads.head_size);
    added->format = to->format;
    added->stride = to->heads.stride;
    added->offset = to->heads.offset;
}

void emit_store(lowering *self, value_id x) {
    instruction heads = {.kind = RUN_HEADS};
    add_cached(self, &heads, self->nodes[x].inputs[0], state_of(self, x));
    emit(self, heads);
}

/* An encoder's keys or values lie in scratch pages, from `*used` bytes on. */
static cached_state scratch_state(lowering *self, value_id x, size_t head_size, size_t *used) {
    cached_state state =
        cached_state_of(self->nodes[x].width, head_size, self->rules->layout->format, used);
    state.pages = SCRATCH_PAGES;
    self->made->scratch_page_bytes = max_size(self->made->scratch_page_bytes, *used);
    return state;
}

static size_t find_sharing(lowering *self, size_t sharing) {
    program *made = self->made;
    for (size_t i = 0; i < made->sharings.count; i++)
        if (made->sharings.items[i] == sharing) return i;
    self->out_of_memory |= !array_push(&made->sharings, sharing);
    return made->sharings.count - 1;
}

/* How many keys past its own a query sees, given a mask's count, which includes its own. */
static int reach_of(size_t count) {
    return count ? (int)min_size(count - 1, UNBOUNDED) : UNBOUNDED;
}

static attention_arguments arguments_of(lowering *self, const graph_node *subject) {
    const attention *options = &subject->attend;
    return (attention_arguments){
        .heads = (int)(subject->width / options->value_size),
        .before = reach_of(options->mask.before),
        .after = options->mask.causal ? 0 : reach_of(options->mask.after),
        .scale = options->scale,
        .softcap = options->softcap,
        .sinks = weights_vector(self->weights, subject->weights[1]),
        .biases = weights_vector(self->weights, subject->weights[0]),
        .buckets = weights_array(self->weights, options->buckets,
                                 (2 * options->reach + 1) * sizeof *options->buckets),
        .reach = (int)options->reach};
}

void emit_attention(lowering *self, value_id x, bool stores) {
    const graph_node *subject = &self->nodes[x];
    const size_t head_sizes[] = {subject->attend.head_size, subject->attend.value_size};
    instruction heads = {.kind = RUN_HEADS};
    head_tensor *queries = add_heads(self, &heads, subject->inputs[0], head_sizes[0]);
    cached_state cached[2];
    size_t scratch = 0;
    for (size_t i = 0; i < 2; i++) {
        value_id input = subject->inputs[1 + i];
        bool lasts = self->nodes[input].kind == OP_CACHE;
        cached[i] =
            lasts ? *state_of(self, input) : scratch_state(self, input, head_sizes[i], &scratch);
        if (stores || !lasts)
            add_cached(self, &heads, graph_uncached(self->rules->network, input), &cached[i]);
    }
    queries->format = cached[0].format;
    queries->stride = cached[0].heads.stride;
    queries->row_stride = queries->heads * queries->stride;
    heads.writes[0] =
        new_temporary(self, (size_t)queries->row_stride * format_size(queries->format));
    emit(self, heads);

    attention_arguments job = arguments_of(self, subject);
    job.keys = cached[0].heads;
    job.values = cached[1].heads;
    size_t sharing = find_sharing(self, (size_t)(job.heads / job.keys.heads));
    emit(self,
         (instruction){.kind = RUN_ATTENTION,
                       .reads = {heads.writes[0]},
                       .attention = {.job = job, .pages = cached[0].pages, .sharing = sharing}});
    bool fills_operand = subject->width % TILE_DEPTH == 0 && head_sizes[1] % 2 == 0;
    define_lazily(self, x, WRITES_FLOATS, fills_operand);
}

void emit_additive_attention(lowering *self, value_id x) {
    const graph_node *subject = &self->nodes[x];
    const cached_state *keys = state_of(self, subject->inputs[1]);
    additive_arguments job = {.keys = keys->heads,
                              .values = state_of(self, subject->inputs[2])->heads,
                              .weight = weights_vector(self->weights, subject->weights[0])};
    rows_ref queries = floats_of(self, subject->inputs[0]);
    emit(self, (instruction){.kind = RUN_ADDITIVE,
                             .reads = {queries},
                             .writes = {define_floats(self, x)},
                             .additive = {.job = job, .pages = keys->pages}});
    self->made->aligns = true;
}

void emit_lstm(lowering *self, value_id x) {
    const graph_node *subject = &self->nodes[x];
    float_format format = format_of(&self->rules->network->weights.items[subject->weights[0]]);
    exact_layer recurrent = {.weights = weights_exact(self->weights, subject->weights[0], format),
                             .bias = weights_vector(self->weights, subject->weights[1])};
    rows_ref gates = floats_of(self, subject->inputs[0]);
    emit(self, (instruction){.kind = RUN_LSTM,
                             .reads = {gates},
                             .writes = {define_floats(self, x)},
                             .lstm = {.recurrent = recurrent,
                                      .format = format,
                                      .width = (int)subject->width,
                                      .reverse = subject->reverse,
                                      .index = self->made->recurrences.count}});
    self->out_of_memory |= !array_push(&self->made->recurrences, subject->state);
}

/* Where x's state lies in its page. All recurrent states share one. */
static size_t scanned_offset(lowering *self, value_id x) {
    self->made->scanned = state_of(self, x)->pages;
    return state_of(self, x)->heads.offset;
}

void emit_convolution(lowering *self, value_id x) {
    _Static_assert((int)MOST_TAPS <= (int)CONVOLVE_TAPS, "the kernel takes any convolution");
    const graph_node *subject = &self->nodes[x];
    convolve_arguments job = {
        .offset = scanned_offset(self, x),
        .weights = weights_vector(self->weights, subject->weights[0]),
        .bias = weights_vector(self->weights, subject->weights[1]),
        .width = (int)subject->width,
        .taps = (int)self->rules->network->weights.items[subject->weights[0]].rows,
        .activate = subject->activate};
    emit_plainly(self, x, (instruction){.kind = RUN_CONVOLVE, .convolve = job});
}

void emit_linear_attention(lowering *self, value_id x) {
    enum { COPIED_FLOATS = 4 }; // by one cp.async
    const graph_node *subject = &self->nodes[x];
    const linear_attention *options = &subject->attend_linear;
    linear_attention_arguments job = {
        .offset = scanned_offset(self, x),
        .log_decays = weights_vector(self->weights, subject->weights[0]),
        .skips = weights_vector(self->weights, subject->weights[1]),
        .heads = (int)(subject->width / options->value_size),
        .key_heads = (int)(self->nodes[subject->inputs[1]].width / options->key_size),
        .key_size = (int)options->key_size,
        .value_size = (int)options->value_size,
        .key_stride = (int)round_up(options->key_size, COPIED_FLOATS),
        .delta_rule = options->delta_rule};
    instruction added = {.kind = RUN_LINEAR_ATTENTION, .linear_attention = job};
    for (size_t i = 0; i < 2; i++)
        added.reads[i] = padded_heads(self, subject->inputs[i], options->key_size, COPIED_FLOATS);
    emit_plainly(self, x, added);
}
