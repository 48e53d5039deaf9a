#include "backends/selftest/specimen.h"

#include "backends/selftest/random_codes.h"
#include "base/half.h"

#include <math.h>

static bool note(specimen *self, lq_status status) {
    if (self->status == LQ_OK) self->status = status;
    return self->status == LQ_OK;
}

static void *allocate(specimen *self, size_t count, size_t size) {
    void *memory = arena_alloc(&self->network.memory, count, size);
    return note(self, memory ? LQ_OK : LQ_ERROR_MEMORY) ? memory : NULL;
}

void specimen_start(specimen *self, size_t source_tokens, size_t target_tokens) {
    *self = (specimen){
        .lengths = {
            [SIDE_SOURCE] = {source_tokens, divide_up(source_tokens, 3), source_tokens != 0},
            [SIDE_TARGET] = {target_tokens, target_tokens != 0, divide_up(target_tokens, 3)}}};
    note(self, graph_start(&self->network, NULL));
}

lq_status specimen_finish(specimen *self, head_kind head, value_id result, lq_error *error) {
    if (self->status != LQ_OK) return fail_memory(error);
    self->head = head;
    self->network.heads[head] = (graph_head){.value = result, .rows.rule = ROWS_ALL};
    return graph_verify(&self->network, error);
}

void specimen_free(specimen *self) {
    graph_free(&self->network);
}

/* ---- Tokens ---- */

int32_t specimen_input(token_side side, token_input input, size_t stream, size_t token) {
    uint64_t bits = scramble((token * SPECIMEN_STREAMS + stream) * TOKEN_SIDES + side);
    switch (input) {
    case INPUT_IDS: return (int32_t)(bits % SPECIMEN_WORDS);
    case INPUT_SHIFTED_IDS: return (int32_t)((bits >> 16) % SPECIMEN_WORDS);
    case INPUT_TYPES: return (int32_t)((bits >> 32) % SPECIMEN_TYPES);
    case INPUT_POSITIONS: break;
    }
    // Some models count from above 0, so a position must not be taken for a place in the cache.
    return (int32_t)(token + stream);
}

size_t specimen_reach(const specimen *self, token_side side, size_t stream) {
    return self->lengths[side][stream] + stream;
}

/* ---- Weights ---- */

/* Nearly normal: the sum of three uniform numbers, by arithmetic that is the same everywhere. */
static float draw(specimen *self) {
    uint64_t bits = scramble(++self->random);
    uint64_t sum = (bits & 0xFFFFF) + (bits >> 20 & 0xFFFFF) + (bits >> 40 & 0xFFFFF);
    return (float)sum * 0x1p-19F - 3;
}

static void store(dtype type, float value, char *element) {
    if (type == DTYPE_F16)
        memcpy(element, &(uint16_t){narrow_f16(value)}, sizeof(uint16_t));
    else if (type == DTYPE_BF16)
        memcpy(element, &(uint16_t){float_bits(value) >> 16}, sizeof(uint16_t));
    else if (type == DTYPE_F64)
        memcpy(element, &(double){value}, sizeof(double));
    else
        memcpy(element, &value, sizeof value);
}

static tensor draw_tensor(specimen *self, weight_form form, size_t rows, size_t columns, float mean,
                          float deviation) {
    tensor made = {.type = form.type, .rank = 2, .shape = {rows, columns}};
    size_t skipped = form.layout == LAYOUT_UNALIGNED;
    char *data = allocate(self, tensor_pack(&made) + skipped, 1);
    if (!data) return made;
    made.data = data += skipped;
    for (size_t i = 0; i < rows * columns; i++)
        store(form.type, mean + deviation * draw(self), data + i * dtype_size(form.type));
    return made;
}

static weight view_of(tensor whole) {
    weight view = weight_of(&whole);
    view.mapped = false;
    return view;
}

static weight draw_matrix(specimen *self, weight_form form, size_t rows, size_t columns,
                          float deviation) {
    if (!form.scheme) return view_of(draw_tensor(self, form, rows, columns, 0, deviation));
    tensor made = {.rank = 2, .shape = {rows, columns}};
    random_codes wanted = {.scheme = form.scheme,
                           .shuffled = form.shuffled,
                           .deviation = deviation,
                           .seed = ++self->random};
    note(self, random_codes_tensor(&made, &self->network.memory, &wanted, NULL));
    return view_of(made);
}

weight specimen_matrix(specimen *self, weight_form form, size_t rows, size_t columns,
                       float deviation) {
    size_t run = rows / 3;
    switch (form.layout) {
    case LAYOUT_STRIDED:
        return weight_columns(draw_matrix(self, form, rows, columns + 7, deviation), 3, columns);
    case LAYOUT_TRANSPOSED:
        return weight_transposed(draw_matrix(self, form, columns, rows, deviation));
    case LAYOUT_INTERLEAVED:
        return weight_interleaved(draw_matrix(self, form, 3 * (run + 2), columns, deviation), 1,
                                  run, run + 2);
    case LAYOUT_DENSE:
    case LAYOUT_UNALIGNED: break;
    }
    return draw_matrix(self, form, rows, columns, deviation);
}

weight specimen_stack(specimen *self, weight_form form, size_t count, size_t rows, size_t columns,
                      bool apart) {
    float deviation = 1.2F / sqrtf((float)columns);
    if (apart) {
        weight *members = allocate(self, count, sizeof *members);
        for (size_t i = 0; members && i < count; i++)
            members[i] = specimen_matrix(self, form, rows, columns, deviation);
        return members ? weight_of_members(members, count) : (weight){0};
    }
    if (form.layout != LAYOUT_TRANSPOSED)
        return weight_stacked(specimen_matrix(self, form, count * rows, columns, deviation), count);
    // As gpt-oss has its gates: by columns, and every second one.
    weight both =
        weight_stacked(draw_matrix(self, form, count * columns, 2 * rows, deviation), count);
    return weight_interleaved(weight_transposed(both), 1, 1, 2);
}

weight specimen_vector(specimen *self, size_t size, float mean, float deviation) {
    return view_of(draw_tensor(self, (weight_form){.type = DTYPE_F32}, 1, size, mean, deviation));
}

static weight bias_of(specimen *self, size_t size, bool biased) {
    return biased ? specimen_vector(self, size, 0, 0.5F) : (weight){0};
}

/* ---- Nodes ---- */

value_id specimen_node(specimen *self, graph_node added, weight first, weight second) {
    value_id id = 0;
    if (self->status == LQ_OK)
        note(self, graph_add_node(&self->network, added, (weight[]){first, second}, &id, NULL));
    return id;
}

value_id specimen_op(specimen *self, graph_node added) {
    return specimen_node(self, added, (weight){0}, (weight){0});
}

/* After a failure, any node is one that is 1 wide, so that no size is divided by 0. */
static graph_node node_at(const specimen *self, value_id x) {
    return self->status == LQ_OK ? self->network.nodes.items[x] : (graph_node){.width = 1};
}

size_t specimen_width(const specimen *self, value_id x) {
    return node_at(self, x).width;
}

value_id specimen_pair(specimen *self, op_kind kind, value_id a, value_id b) {
    size_t width = specimen_width(self, a) + (kind == OP_CONCAT ? specimen_width(self, b) : 0);
    return specimen_op(self, (graph_node){.kind = kind, .width = width, .inputs = {a, b}});
}

state_id specimen_state(specimen *self, graph_state added) {
    state_id id = 0;
    if (self->status == LQ_OK) note(self, graph_add_state(&self->network, added, &id, NULL));
    return id;
}

rotary_id specimen_rotary(specimen *self, rotary_kind kind, size_t width, bool interleaved,
                          double base) {
    enum { ORIGINAL_CONTEXT = 10, CONTEXT = 1024 };
    size_t pairs = width / 2;
    float *frequencies = allocate(self, 2 * pairs, sizeof *frequencies);
    float *factors = allocate(self, 2 * pairs, sizeof *factors);
    if (!frequencies || !factors) return 0;
    for (size_t i = 0; i < 2 * pairs; i++) factors[i] = 1 + (float)i / 4;
    rotary made = {.width = width,
                   .interleaved = interleaved,
                   .context = CONTEXT,
                   .attention_factor = kind == ROTARY_LONGROPE ? 1.2F : 1,
                   .frequencies = frequencies,
                   .settings = {.kind = kind,
                                .width = width,
                                .base = base,
                                .factor = 4,
                                .original_context = ORIGINAL_CONTEXT,
                                .short_factors = factors,
                                .long_factors = factors + pairs}};
    rotary_frequencies(&made.settings, 0, frequencies);
    if (kind == ROTARY_LONGROPE) {
        rotary_frequencies(&made.settings, CONTEXT, frequencies + pairs);
        made.long_frequencies = frequencies + pairs;
    }
    rotary_id id = 0;
    note(self, graph_add_rotary(&self->network, &made, &id, NULL));
    return id;
}

value_id specimen_rows(specimen *self, token_side side, size_t width) {
    weight table =
        specimen_matrix(self, (weight_form){.type = DTYPE_F32}, SPECIMEN_WORDS, width, 1);
    graph_node added = {.kind = OP_EMBED, .tokens = side, .width = width, .index = INPUT_IDS};
    return specimen_node(self, added, table, (weight){0});
}

value_id specimen_linear(specimen *self, value_id x, size_t width, weight_form form, bool biased) {
    size_t depth = specimen_width(self, x);
    weight matrix = specimen_matrix(self, form, width, depth, 1.2F / sqrtf((float)depth));
    return specimen_node(self, (graph_node){.kind = OP_LINEAR, .width = width, .inputs = {x}},
                         matrix, bias_of(self, width, biased));
}

value_id specimen_norm(specimen *self, value_id x, size_t group, bool centered, bool biased) {
    // An epsilon this large shows if it is left out.
    graph_node added = {
        .kind = OP_NORM, .inputs = {x}, .norm = {.epsilon = 0.1F, .centered = centered}};
    weight gain = specimen_vector(self, group, 1, 0.2F);
    return specimen_node(self, added, gain, bias_of(self, group, biased));
}

value_id specimen_activate(specimen *self, value_id x, activation kind) {
    return specimen_op(self, (graph_node){.kind = OP_ACTIVATE, .inputs = {x}, .activate = kind});
}

value_id specimen_rotate(specimen *self, value_id x, rotary_id rope, size_t head_size,
                         size_t first_channel) {
    graph_node added = {
        .kind = OP_ROTATE,
        .inputs = {x},
        .rotate = {.rotary = rope, .head_size = head_size, .first_channel = first_channel}};
    return specimen_op(self, added);
}

value_id specimen_cache(specimen *self, value_id x, state_content content, size_t head_size,
                        size_t window) {
    graph_node cached = node_at(self, x);
    state_id state = specimen_state(self, (graph_state){.kind = STATE_PAGED,
                                                        .content = content,
                                                        .side = cached.tokens,
                                                        .width = cached.width,
                                                        .head_size = head_size,
                                                        .window = window});
    return specimen_op(self, (graph_node){.kind = OP_CACHE, .inputs = {x}, .state = state});
}

value_id specimen_attend(specimen *self, value_id queries, value_id keys, value_id values,
                         attention options, unsigned extras) {
    enum { BUCKETS = 11 };
    size_t heads = specimen_width(self, queries) / options.head_size;
    // Scores of deviation 1.5 keep the result far from a plain mean of the values.
    options.scale = 1.5F / sqrtf((float)options.head_size);
    weight biases = {0};
    if (options.reach) {
        int32_t *buckets = allocate(self, 2 * options.reach + 1, sizeof *buckets);
        for (size_t i = 0; buckets && i <= 2 * options.reach; i++)
            buckets[i] = (int32_t)(i * 4 % BUCKETS);
        options.buckets = buckets;
        if (!(extras & WITH_POSITION_PRODUCTS))
            biases = specimen_matrix(self, (weight_form){.type = DTYPE_F32}, BUCKETS, heads, 1);
    }
    if (node_at(self, queries).tokens == SIDE_TARGET) {
        keys = specimen_cache(self, keys, CONTENT_KEYS, options.head_size, options.mask.before);
        values =
            specimen_cache(self, values, CONTENT_VALUES, options.value_size, options.mask.before);
    }
    graph_node added = {.kind = OP_ATTEND,
                        .width = heads * options.value_size,
                        .inputs = {queries, keys, values},
                        .attend = options};
    for (size_t i = 3; extras & WITH_POSITION_PRODUCTS && i < NODE_INPUTS; i++)
        added.inputs[i] = specimen_rows(self, SIDE_SOURCE, heads * BUCKETS);
    return specimen_node(self, added, biases,
                         extras & WITH_SINKS ? specimen_vector(self, heads, 2, 1) : (weight){0});
}

static state_id recurrent_row(specimen *self, size_t width) {
    return specimen_state(self, (graph_state){.kind = STATE_RECURRENT,
                                              .side = SIDE_TARGET,
                                              .width = width,
                                              .head_size = width});
}

value_id specimen_lstm(specimen *self, value_id gates, weight_form form, bool biased,
                       bool reverse) {
    size_t width = divide_up(specimen_width(self, gates), 4);
    graph_node added = {.kind = OP_LSTM, .width = width, .inputs = {gates}, .reverse = reverse};
    if (node_at(self, gates).tokens == SIDE_TARGET) added.state = recurrent_row(self, 2 * width);
    weight recurrent = specimen_matrix(self, form, 4 * width, width, 2 / sqrtf((float)width));
    return specimen_node(self, added, recurrent, bias_of(self, 4 * width, biased));
}

value_id specimen_route(specimen *self, value_id logits, routing options, bool biased,
                        bool scaled) {
    size_t experts = specimen_width(self, logits);
    graph_node added = {
        .kind = OP_ROUTE, .width = 2 * options.chosen, .inputs = {logits}, .route = options};
    weight bias = bias_of(self, experts, biased);
    return specimen_node(self, added, bias,
                         scaled ? specimen_vector(self, experts, 1, 0.3F) : (weight){0});
}

value_id specimen_grouped(specimen *self, value_id x, value_id route, weight matrices,
                          bool biased) {
    size_t products = route ? node_at(self, route).route.chosen : matrices.stack;
    graph_node added = {
        .kind = OP_GROUPED_LINEAR, .width = products * matrices.rows, .inputs = {x, route}};
    return specimen_node(self, added, matrices,
                         bias_of(self, matrices.stack * matrices.rows, biased));
}

value_id specimen_convolve(specimen *self, value_id x, size_t taps, activation kind, bool biased) {
    size_t width = specimen_width(self, x);
    graph_node added = {.kind = OP_CONVOLVE,
                        .inputs = {x},
                        .state = recurrent_row(self, (taps - 1) * width),
                        .activate = kind};
    weight_form form = {.type = DTYPE_BF16, .layout = LAYOUT_TRANSPOSED};
    weight weights = specimen_matrix(self, form, taps, width, 0.6F);
    return specimen_node(self, added, weights, bias_of(self, width, biased));
}

value_id specimen_attend_linearly(specimen *self, value_id queries, value_id keys, value_id values,
                                  linear_attention options, bool skips) {
    size_t width = specimen_width(self, values), heads = divide_up(width, options.value_size);
    value_id steps =
        specimen_activate(self, specimen_rows(self, SIDE_TARGET, heads), ACTIVATION_SOFTPLUS);
    value_id rates =
        specimen_activate(self, specimen_rows(self, SIDE_TARGET, heads), ACTIVATION_SIGMOID);
    graph_node added = {.kind = OP_ATTEND_LINEAR,
                        .width = width,
                        .inputs = {queries, keys, values, steps, rates},
                        .state = recurrent_row(self, options.key_size * width),
                        .attend_linear = options};
    weight log_decays = specimen_vector(self, heads, -0.3F, 0.08F);
    return specimen_node(self, added, log_decays, bias_of(self, heads, skips));
}
