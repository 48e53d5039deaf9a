/* Sizes are odd where they can be, so that every kernel meets a partial vector or tile. The whole
 * table also runs on a simulated GPU, so a case is no larger than it needs to be. */
#include "backends/selftest/cases.h"

#include "backends/selftest/random_codes.h"

#include <math.h>

typedef struct op_case op_case;

struct op_case {
    const char *name;
    value_id (*build)(specimen *self, const op_case *options);
    /* The tokens of the longest stream. A case with neither has USUAL_TOKENS of source. */
    size_t source, target;
    bool classes; /* its head is HEAD_CLASSES */
    bool reduces;

    /* Each builder reads those that it needs. */
    size_t width;
    weight_form form;
    bool biased;
    union {
        token_input index;
        op_kind pair;
        bool reverse;
        bool ties;
        struct {
            size_t depth;
            activation activate;
            bool gated, added;
        } linear;
        struct {
            size_t group;
            bool centered;
            bool whole_gain;
        } norm;
        size_t first_channel;
        struct {
            size_t count;
            routing options;
            bool scaled, ties;
        } route;
        struct {
            size_t count, chosen, depth; /* with none chosen, there is no route */
            bool apart, gated;
            activation activate; /* none stands for SiLU */
        } experts;
        struct {
            size_t taps;
            activation activate;
        } convolve;
        struct {
            size_t heads, key_heads;
            linear_attention options;
        } recur;
        struct {
            rotary_kind kind;
            size_t width, head_size, first_channel;
            bool interleaved;
        } rotate;
        struct {
            size_t heads, key_heads;
            attention options; /* a value size of 0 is the head size */
            unsigned extras;
        } attend;
    };
};

enum { USUAL_TOKENS = 19, USUAL_WIDTH = 75, USUAL_DEPTH = 37 };

static const weight_form f32 = {.type = DTYPE_F32}, bf16 = {.type = DTYPE_BF16};

static size_t or_else(size_t given, size_t usual) {
    return given ? given : usual;
}

static token_side side_of(const op_case *options) {
    return options->target ? SIDE_TARGET : SIDE_SOURCE;
}

static size_t width_of(const op_case *options) {
    return or_else(options->width, USUAL_WIDTH);
}

static value_id rows_of(specimen *self, const op_case *options) {
    return specimen_rows(self, side_of(options), width_of(options));
}

static value_id look_up(specimen *self, token_side side, token_input index, weight table) {
    graph_node added = {.kind = OP_EMBED, .tokens = side, .width = table.columns, .index = index};
    return specimen_node(self, added, table, (weight){0});
}

static value_id scale_and_shift(specimen *self, value_id x, float scale, float offset) {
    return specimen_op(self, (graph_node){.kind = OP_AFFINE,
                                          .inputs = {x},
                                          .affine = {.scale = scale, .offset = offset}});
}

/* ---- Single ops ---- */

static value_id embedding(specimen *self, const op_case *options) {
    weight table = specimen_matrix(self, options->form, SPECIMEN_WORDS, width_of(options), 1);
    return look_up(self, side_of(options), options->index, table);
}

static value_id linear(specimen *self, const op_case *options) {
    size_t width = width_of(options);
    value_id addend = options->linear.added ? rows_of(self, options) : 0;
    value_id x = specimen_rows(self, side_of(options), or_else(options->linear.depth, USUAL_DEPTH));
    value_id y = specimen_linear(self, x, width, options->form, options->biased);
    if (options->linear.activate) y = specimen_activate(self, y, options->linear.activate);
    if (options->linear.gated)
        y = specimen_pair(self, OP_MULTIPLY, y,
                          specimen_linear(self, x, width, options->form, options->biased));
    return addend ? specimen_pair(self, OP_ADD, addend, y) : y;
}

static value_id siblings(specimen *self, const op_case *options) {
    value_id x = rows_of(self, options);
    value_id first = specimen_linear(self, x, 70, options->form, true);
    value_id second = specimen_linear(self, x, 21, options->form, false);
    value_id third = specimen_linear(self, x, 35, options->form, true);
    return specimen_pair(self, OP_CONCAT, specimen_pair(self, OP_CONCAT, first, second), third);
}

/* A linear layer's result has a second reader, so the activation can't be fused into it. */
static value_id shared_result(specimen *self, const op_case *options) {
    value_id y = specimen_linear(self, rows_of(self, options), 45, f32, true);
    return specimen_pair(self, OP_CONCAT, specimen_activate(self, y, ACTIVATION_RELU), y);
}

static value_id norm(specimen *self, const op_case *options) {
    value_id x = scale_and_shift(self, rows_of(self, options), 1, 0.5F);
    if (options->norm.whole_gain) {
        graph_node added = {.kind = OP_NORM,
                            .inputs = {x},
                            .norm = {.epsilon = 0.1F, .group = options->norm.group}};
        return specimen_node(self, added, specimen_vector(self, width_of(options), 1, 0.2F),
                             (weight){0});
    }
    return specimen_norm(self, x, or_else(options->norm.group, width_of(options)),
                         options->norm.centered, options->biased);
}

/* Inputs reach far into both tails. */
static value_id activations(specimen *self, const op_case *options) {
    value_id x = scale_and_shift(self, rows_of(self, options), 4, 0);
    value_id all = specimen_activate(self, x, ACTIVATION_NONE);
    for (activation kind = ACTIVATION_NONE + 1; kind < ACTIVATIONS; kind++)
        all = specimen_pair(self, OP_CONCAT, all, specimen_activate(self, x, kind));
    return all;
}

static value_id affine(specimen *self, const op_case *options) {
    return scale_and_shift(self, rows_of(self, options), -1.7F, 0.3F);
}

static value_id pair(specimen *self, const op_case *options) {
    value_id first = rows_of(self, options);
    size_t width = options->pair == OP_CONCAT ? 22 : width_of(options);
    return specimen_pair(self, options->pair, first, specimen_rows(self, side_of(options), width));
}

static value_id row_factors(specimen *self, const op_case *options) {
    value_id x = rows_of(self, options);
    value_id y = specimen_linear(self, x, 33, f32, true);
    return specimen_pair(self, OP_MULTIPLY, y, specimen_linear(self, x, 1, f32, false));
}

static value_id joined_heads(specimen *self, const op_case *options) {
    value_id left = rows_of(self, options), right = specimen_rows(self, side_of(options), 21);
    return specimen_op(self, (graph_node){.kind = OP_CONCAT,
                                          .width = width_of(options) + 21,
                                          .inputs = {left, right},
                                          .heads = 3});
}

static value_id clamped(specimen *self, const op_case *options) {
    graph_node added = {.kind = OP_CLAMP,
                        .inputs = {rows_of(self, options)},
                        .clamp = {.lowest = -INFINITY, .highest = 0.7F}};
    added.inputs[0] = specimen_op(self, added);
    added.clamp.lowest = -1.2F;
    return specimen_op(self, added);
}

/* A back end may run such a chain at once, but `kept` has a second reader. */
static value_id chain(specimen *self, const op_case *options) {
    value_id factor = rows_of(self, options);
    value_id x = scale_and_shift(self, clamped(self, options), 3, 0.2F);
    x = specimen_pair(self, OP_MULTIPLY, specimen_activate(self, x, ACTIVATION_TANH), factor);
    value_id kept = scale_and_shift(self, x, 2, -0.1F);
    return specimen_pair(self, OP_CONCAT, specimen_activate(self, kept, ACTIVATION_SILU), kept);
}

static value_id last_channels(specimen *self, const op_case *options) {
    graph_node added = {.kind = OP_SLICE,
                        .width = width_of(options) - options->first_channel,
                        .inputs = {rows_of(self, options)},
                        .first_channel = options->first_channel};
    return specimen_op(self, added);
}

static value_id slice(specimen *self, const op_case *options) {
    value_id x = specimen_linear(self, rows_of(self, options), 70, f32, true);
    graph_node added = {
        .kind = OP_SLICE, .width = 37, .inputs = {x}, .first_channel = options->first_channel};
    return specimen_activate(self, specimen_op(self, added), ACTIVATION_SILU);
}

static value_id rotation(specimen *self, const op_case *options) {
    size_t head_size = options->rotate.head_size;
    rotary_id rope =
        specimen_rotary(self, options->rotate.kind, or_else(options->rotate.width, head_size),
                        options->rotate.interleaved, 100);
    return specimen_rotate(self, specimen_rows(self, side_of(options), 3 * head_size), rope,
                           head_size, options->rotate.first_channel);
}

static value_id two_rotations(specimen *self, const op_case *options) {
    value_id x = specimen_rows(self, side_of(options), 60);
    rotary_id wide = specimen_rotary(self, ROTARY_PLAIN, 20, false, 100);
    rotary_id narrow = specimen_rotary(self, ROTARY_PLAIN, 6, true, 10);
    value_id first = specimen_rotate(self, x, wide, 20, 0);
    return specimen_pair(self, OP_CONCAT, first, specimen_rotate(self, x, narrow, 12, 0));
}

/* With tokens on both sides, it is cross attention. */
static value_id attend(specimen *self, const op_case *options) {
    attention chosen = options->attend.options;
    chosen.head_size = or_else(chosen.head_size, 20);
    chosen.value_size = or_else(chosen.value_size, chosen.head_size);
    size_t heads = or_else(options->attend.heads, 2);
    size_t key_heads = or_else(options->attend.key_heads, heads);
    token_side key_side = options->source ? SIDE_SOURCE : side_of(options);
    chosen.mask.causal |= key_side == SIDE_TARGET;
    value_id keys = specimen_rows(self, key_side, key_heads * chosen.head_size);
    value_id values = specimen_rows(self, key_side, key_heads * chosen.value_size);
    value_id queries = specimen_rows(self, side_of(options), heads * chosen.head_size);
    return specimen_attend(self, queries, keys, values, chosen, options->attend.extras);
}

static value_id attend_additively(specimen *self, value_id queries, value_id keys,
                                  value_id values) {
    size_t key_width = specimen_width(self, keys), width = specimen_width(self, values);
    keys = specimen_cache(self, keys, CONTENT_FLOATS, key_width, 0);
    values = specimen_cache(self, values, CONTENT_FLOATS, width, 0);
    graph_node added = {
        .kind = OP_ATTEND_ADDITIVE, .width = width, .inputs = {queries, keys, values}};
    return specimen_node(self, added, specimen_vector(self, key_width, 0, 0.4F), (weight){0});
}

static value_id additive(specimen *self, const op_case *options) {
    value_id keys = specimen_rows(self, SIDE_SOURCE, 21);
    value_id values = specimen_rows(self, SIDE_SOURCE, width_of(options));
    return attend_additively(self, specimen_rows(self, SIDE_TARGET, 21), keys, values);
}

static value_id lstm(specimen *self, const op_case *options) {
    value_id gates = specimen_rows(self, side_of(options), 4 * or_else(options->width, 21));
    return specimen_lstm(self, gates, options->form, options->biased, options->reverse);
}

static value_id route(specimen *self, const op_case *options) {
    value_id scores = specimen_rows(self, side_of(options), options->route.count);
    if (options->route.ties) scores = specimen_pair(self, OP_CONCAT, scores, scores);
    return specimen_route(self, scores, options->route.options, options->biased,
                          options->route.scaled);
}

/* The router reads rows that no precision rounds, so that all choose the same experts. */
static value_id experts(specimen *self, const op_case *options) {
    size_t count = options->experts.count, inner = width_of(options);
    size_t depth = or_else(options->experts.depth, USUAL_DEPTH);
    bool apart = options->experts.apart;
    value_id x = specimen_rows(self, side_of(options), depth);
    routing rule = {.chosen = options->experts.chosen, .normalized = true, .scale = 1};
    value_id chosen =
        specimen_route(self, specimen_linear(self, x, count, bf16, false), rule, false, false);
    weight matrices = specimen_stack(self, options->form, count, inner, depth, apart);
    value_id hidden =
        specimen_activate(self, specimen_grouped(self, x, chosen, matrices, options->biased),
                          options->experts.activate ? options->experts.activate : ACTIVATION_SILU);
    if (options->experts.gated) {
        matrices = specimen_stack(self, options->form, count, inner, depth, apart);
        hidden = specimen_pair(self, OP_MULTIPLY, hidden,
                               specimen_grouped(self, x, chosen, matrices, options->biased));
    }
    matrices = specimen_stack(self, options->form, count, depth, inner, apart);
    value_id parts = specimen_grouped(self, hidden, chosen, matrices, options->biased);
    return specimen_op(
        self, (graph_node){.kind = OP_WEIGHTED_SUM, .width = depth, .inputs = {parts, chosen}});
}

/* As latent attention has them. */
static value_id head_matrices(specimen *self, const op_case *options) {
    size_t count = options->experts.count, depth = options->experts.depth;
    value_id x = specimen_rows(self, side_of(options), count * depth);
    weight matrices = specimen_stack(self, options->form, count, width_of(options), depth, false);
    return specimen_grouped(self, x, 0, matrices, options->biased);
}

static value_id convolution(specimen *self, const op_case *options) {
    return specimen_convolve(self, rows_of(self, options), options->convolve.taps,
                             options->convolve.activate, options->biased);
}

/* Keys are about 1 long, or the delta rule would diverge. */
static value_id attend_linearly(specimen *self, const op_case *options) {
    linear_attention chosen = options->recur.options;
    size_t key_width = options->recur.key_heads * chosen.key_size;
    value_id queries = specimen_rows(self, SIDE_TARGET, key_width);
    value_id keys = scale_and_shift(self, specimen_rows(self, SIDE_TARGET, key_width),
                                    1 / sqrtf((float)chosen.key_size), 0);
    value_id values = specimen_rows(self, SIDE_TARGET, options->recur.heads * chosen.value_size);
    return specimen_attend_linearly(self, queries, keys, values, chosen, options->biased);
}

/* A second attention reads the first one's caches. */
static value_id shared_cache(specimen *self, const op_case *options) {
    value_id first = attend(self, options);
    if (self->status != LQ_OK) return 0;
    graph_node second = self->network.nodes.items[first];
    second.inputs[0] = first;
    return specimen_pair(self, OP_CONCAT, first, specimen_op(self, second));
}

static value_id logits(specimen *self, const op_case *options) {
    value_id x = specimen_rows(self, SIDE_TARGET, 16);
    value_id y = specimen_linear(self, x, options->width, bf16, false);
    return options->ties ? specimen_pair(self, OP_CONCAT, y, y) : y;
}

/* ---- Whole layers, which planners fuse and narrow ---- */

static value_id add_linear(specimen *self, value_id residual, value_id x, weight_form form,
                           bool biased) {
    value_id y = specimen_linear(self, x, specimen_width(self, residual), form, biased);
    return specimen_pair(self, OP_ADD, residual, y);
}

static value_id add_feed_forward(specimen *self, value_id residual, value_id x, weight_form form,
                                 activation kind) {
    value_id hidden = specimen_activate(self, specimen_linear(self, x, 70, form, true), kind);
    return add_linear(self, residual, hidden, form, true);
}

/* Two heads, each half as wide as `x`. */
static value_id add_attention(specimen *self, value_id residual, value_id x, value_id attended,
                              weight_form form, attention options) {
    size_t width = specimen_width(self, x);
    options.head_size = options.value_size = divide_up(width, 2);
    value_id queries = specimen_linear(self, x, width, form, true);
    value_id keys = specimen_linear(self, attended, width, form, true);
    value_id values = specimen_linear(self, attended, width, form, true);
    return add_linear(self, residual, specimen_attend(self, queries, keys, values, options, 0),
                      form, true);
}

/* As Llama has it. */
value_id build_small_decoder(specimen *self) {
    enum { WIDTH = 64, HEAD = 32, HIDDEN = 80 };
    value_id residual = specimen_rows(self, SIDE_TARGET, WIDTH);
    value_id x = specimen_norm(self, residual, WIDTH, false, false);
    value_id queries = specimen_linear(self, x, WIDTH, bf16, false);
    value_id keys = specimen_linear(self, x, HEAD, bf16, false);
    value_id values = specimen_linear(self, x, HEAD, bf16, false);
    rotary_id rope = specimen_rotary(self, ROTARY_PLAIN, HEAD, false, 100);
    queries = specimen_rotate(self, queries, rope, HEAD, 0);
    keys = specimen_rotate(self, keys, rope, HEAD, 0);
    attention options = {.head_size = HEAD, .value_size = HEAD, .mask = {.causal = true}};
    x = specimen_attend(self, queries, keys, values, options, 0);
    residual = add_linear(self, residual, x, bf16, false);

    x = specimen_norm(self, residual, WIDTH, false, false);
    value_id gate =
        specimen_activate(self, specimen_linear(self, x, HIDDEN, bf16, false), ACTIVATION_SILU);
    x = specimen_pair(self, OP_MULTIPLY, gate, specimen_linear(self, x, HIDDEN, bf16, false));
    residual = add_linear(self, residual, x, bf16, false);
    x = specimen_norm(self, residual, WIDTH, false, false);
    return specimen_linear(self, x, SPECIMEN_WORDS, bf16, false);
}

static value_id rotary_decoder(specimen *self, const op_case *options) {
    (void)options;
    return build_small_decoder(self);
}

/* As GPT-2 has it: learned positions, transposed matrices, and one table for words and logits. */
static value_id tied_decoder(specimen *self, const op_case *options) {
    size_t width = options->width;
    weight words = specimen_matrix(self, bf16, SPECIMEN_WORDS, width, 0.2F);
    weight positions = specimen_matrix(self, f32, SPECIMEN_WORDS, width, 1);
    value_id residual = look_up(self, SIDE_TARGET, INPUT_IDS, words);
    residual = specimen_pair(self, OP_ADD, residual,
                             look_up(self, SIDE_TARGET, INPUT_POSITIONS, positions));
    value_id x = specimen_norm(self, residual, width, true, true);
    residual =
        add_attention(self, residual, x, x, options->form, (attention){.mask = {.causal = true}});
    x = specimen_norm(self, residual, width, true, true);
    residual = add_feed_forward(self, residual, x, options->form, ACTIVATION_GELU_TANH);
    x = specimen_norm(self, residual, width, true, true);
    graph_node head = {.kind = OP_LINEAR, .width = SPECIMEN_WORDS, .inputs = {x}};
    return specimen_node(self, head, words, (weight){0});
}

/* As BERT has it, with norms after the sums. */
static value_id encoder(specimen *self, const op_case *options) {
    size_t width = options->width;
    value_id x = specimen_norm(self, specimen_rows(self, SIDE_SOURCE, width), width, true, true);
    x = specimen_norm(self, add_attention(self, x, x, x, f32, (attention){0}), width, true, true);
    x = specimen_norm(self, add_feed_forward(self, x, x, f32, ACTIVATION_GELU), width, true, true);
    return options->classes ? specimen_linear(self, x, 3, f32, true) : x;
}

/* As T5 has it, with relative positions and cross attention. */
static value_id translator(specimen *self, const op_case *options) {
    size_t width = options->width;
    value_id source = specimen_rows(self, SIDE_SOURCE, width);
    source = add_attention(self, source, source, source, f32, (attention){.reach = 5});
    source = specimen_norm(self, source, width, false, false);
    value_id x = specimen_rows(self, SIDE_TARGET, width);
    x = add_attention(self, x, x, x, f32, (attention){.mask = {.causal = true}, .reach = 5});
    x = add_attention(self, x, specimen_norm(self, x, width, false, false), source, f32,
                      (attention){0});
    return specimen_linear(self, x, SPECIMEN_WORDS, f32, false);
}

static value_id recur(specimen *self, value_id x, size_t width, bool reverse) {
    return specimen_lstm(self, specimen_linear(self, x, 4 * width, f32, true), f32, true, reverse);
}

/* As GNMT has it, with two recurrent states. */
static value_id recurrent_translator(specimen *self, const op_case *options) {
    size_t width = options->width;
    value_id source = specimen_rows(self, SIDE_SOURCE, width);
    value_id forward = recur(self, source, width, false);
    source = specimen_pair(self, OP_CONCAT, forward, recur(self, source, width, true));
    value_id keys = specimen_linear(self, source, width, f32, false);
    value_id x = recur(self, specimen_rows(self, SIDE_TARGET, width), width, false);
    value_id context =
        attend_additively(self, specimen_linear(self, x, width, f32, true), keys, source);
    value_id y = recur(self, specimen_pair(self, OP_CONCAT, x, context), width, false);
    return specimen_linear(self, specimen_pair(self, OP_ADD, x, y), SPECIMEN_WORDS, f32, false);
}

/* ---- The table ---- */

#define F16 .form.type = DTYPE_F16
#define BF16 .form.type = DTYPE_BF16
#define SOURCE .source = USUAL_TOKENS
#define TARGET .target = USUAL_TOKENS

#define CODED(name) .form.scheme = (&sample_schemes[SAMPLE_##name])

// clang-format off
static const op_case cases[] = {
    {"embed/f32", embedding, .index = INPUT_IDS},
    {"embed/f16", embedding, F16},
    {"embed/bf16", embedding, BF16, TARGET},
    {"embed/f64", embedding, .form.type = DTYPE_F64},
    {"embed/positions", embedding, TARGET, .index = INPUT_POSITIONS},
    {"embed/types", embedding, .index = INPUT_TYPES},
    {"embed/strided", embedding, BF16, .form.layout = LAYOUT_STRIDED},
    {"embed/transposed", embedding, F16, .form.layout = LAYOUT_TRANSPOSED},
    {"embed/interleaved", embedding, .form.layout = LAYOUT_INTERLEAVED},
    {"embed/unaligned", embedding, .form.layout = LAYOUT_UNALIGNED},

    {"linear/f32", linear, .form.type = DTYPE_F32},
    {"linear/f16", linear, F16},
    {"linear/bf16", linear, BF16},
    {"linear/f64", linear, .form.type = DTYPE_F64},
    {"linear/strided", linear, F16, .form.layout = LAYOUT_STRIDED},
    {"linear/transposed", linear, BF16, .form.layout = LAYOUT_TRANSPOSED},
    {"linear/interleaved", linear, .form.layout = LAYOUT_INTERLEAVED},
    {"linear/unaligned", linear, BF16, .form.layout = LAYOUT_UNALIGNED},
    {"linear/bias", linear, .biased = true},
    {"linear/relu", linear, .biased = true, .linear.activate = ACTIVATION_RELU},
    {"linear/gelu", linear, F16, .linear.activate = ACTIVATION_GELU},
    {"linear/gelu-tanh", linear, BF16, .biased = true, .linear.activate = ACTIVATION_GELU_TANH},
    {"linear/silu", linear, .linear.activate = ACTIVATION_SILU},
    {"linear/tanh", linear, .biased = true, .linear.activate = ACTIVATION_TANH},
    {"linear/relu-squared", linear, .linear.activate = ACTIVATION_RELU_SQUARED},
    {"linear/sigmoid-gate", linear, .linear = {.activate = ACTIVATION_SIGMOID, .gated = true}},
    {"linear/gate", linear, BF16, .linear = {.activate = ACTIVATION_SILU, .gated = true}},
    {"linear/addend", linear, BF16, .linear.added = true},
    {"linear/all-fused", linear, F16, .biased = true,
     .linear = {.activate = ACTIVATION_GELU, .gated = true, .added = true}},
    {"linear/siblings", siblings, BF16},
    {"linear/shared-result", shared_result, .width = USUAL_DEPTH},
    {"linear/one-output", linear, .width = 1, .biased = true},
    {"linear/narrow", linear, BF16, .width = 7, .classes = true},
    {"linear/shallow", linear, .linear.depth = 3},
    {"linear/groups", linear, BF16, .width = 131, .linear.depth = 300},
    {"linear/slices", linear, BF16, .width = 35, .biased = true,
     .linear = {.depth = 1100, .added = true}},
    {"linear/gated-slices", linear, .source = 7, .width = 35,
     .linear = {.depth = 1100, .activate = ACTIVATION_SILU, .gated = true}},
    {"linear/many-rows", linear, BF16, .source = 200, .width = 140, .biased = true,
     .linear.depth = 140},
    {"linear/logits", linear, TARGET, .width = 150, .biased = true},

    {"coded/embed", embedding, CODED(NESTED_4), .width = 300},
    {"coded/embed-shuffled", embedding, CODED(ZEROS_4), .form.shuffled = true},
    {"coded/nested-2", linear, CODED(NESTED_2), .linear.depth = 300},
    {"coded/nested-3", linear, CODED(NESTED_3), .source = 7, .linear.depth = 3},
    {"coded/nested-4", linear, CODED(NESTED_4), .source = 7, .width = 70, .linear.depth = 1000},
    {"coded/nested-6", siblings, CODED(NESTED_6)},
    {"coded/minimums", linear, CODED(MINIMUMS_5), .biased = true,
     .linear = {.activate = ACTIVATION_SILU, .gated = true, .added = true}},
    {"coded/even-4", linear, CODED(EVEN_4), TARGET},
    {"coded/even-8", linear, CODED(EVEN_8), .linear.depth = 530},
    {"coded/shuffled", linear, CODED(ZEROS_4), .form.shuffled = true, .linear.gated = true},
    {"coded/zeros-8", linear, CODED(ZEROS_8), .source = 7, .linear.depth = 400},
    {"coded/uneven", linear, CODED(UNEVEN), .source = 7},
    {"coded/powers", linear, CODED(POWERS), .source = 7},
    {"coded/divided", linear, CODED(DIVIDED), .source = 7},
    {"coded/fractions", linear, CODED(FRACTIONS), .source = 7},
    {"coded/e4m3", linear, CODED(E4M3), .source = 7},
    {"coded/experts", experts, CODED(NESTED_4), .biased = true, .experts = {.count = 3, .chosen = 2}},
    {"coded/experts-shuffled", experts, CODED(ZEROS_4), .form.shuffled = true,
     .experts = {.count = 3, .chosen = 2}},

    {"norm/layer", norm, .biased = true, .norm.centered = true},
    {"norm/layer-no-bias", norm, .norm.centered = true},
    {"norm/rms", norm, .norm.centered = false},
    {"norm/rms-bias", norm, .biased = true},
    {"norm/rms-per-head", norm, .norm.group = 25},
    {"norm/layer-per-head", norm, .biased = true, .norm = {.group = 5, .centered = true}},
    {"norm/groups-with-own-gains", norm, .norm = {.group = 25, .whole_gain = true}},
    {"norm/wide", norm, .source = 4, .width = 1301, .biased = true, .norm.centered = true},

    {"activate/each", activations, .width = 43},
    {"add/rows", pair, .pair = OP_ADD},
    {"multiply/rows", pair, .pair = OP_MULTIPLY},
    {"multiply/by-one-number", row_factors, .width = USUAL_DEPTH},
    {"concat/rows", pair, .pair = OP_CONCAT},
    {"concat/heads", joined_heads, .width = USUAL_WIDTH},
    {"slice/aligned", slice, .first_channel = 32},
    {"slice/unaligned", slice, .first_channel = 5},
    {"slice/result", last_channels, .first_channel = 64},
    {"clamp/rows", clamped, .width = USUAL_WIDTH},
    {"clamp/chain", chain, .width = USUAL_WIDTH},
    {"affine/rows", affine, .width = USUAL_WIDTH},

    {"rotate/halves", rotation, TARGET, .rotate.head_size = 38},
    {"rotate/interleaved", rotation, .rotate = {.head_size = 38, .interleaved = true}},
    {"rotate/partial", rotation, .rotate = {.head_size = 25, .width = 10}},
    {"rotate/first-channel", rotation,
     .rotate = {.head_size = 25, .width = 12, .first_channel = 9, .interleaved = true}},
    {"rotate/dynamic", rotation, TARGET, .rotate = {.kind = ROTARY_DYNAMIC, .head_size = 12}},
    {"rotate/longrope", rotation, TARGET, .rotate = {.kind = ROTARY_LONGROPE, .head_size = 12}},
    {"rotate/two-rotaries", two_rotations, TARGET},

    {"attend/source", attend, .attend.heads = 3},
    {"attend/source-grouped", attend, .attend = {.heads = 6, .key_heads = 2}},
    {"attend/source-head-6", attend, .attend.options.head_size = 6},
    {"attend/source-head-64", attend, .source = 70, .attend.options.head_size = 64},
    {"attend/source-value-size", attend, .attend.options.value_size = 35},
    {"attend/source-causal", attend, .attend.options.mask.causal = true},
    {"attend/source-band", attend, .source = 90, .attend.options.mask = {.before = 9, .after = 5}},
    {"attend/source-cap", attend, .attend.options.softcap = 1.5F},
    {"attend/source-sinks", attend, .attend.extras = WITH_SINKS},
    {"attend/source-buckets", attend, .attend.options.reach = 7},
    {"attend/source-disentangled", attend,
     .attend = {.options.reach = 7, .extras = WITH_POSITION_PRODUCTS}},
    {"attend/source-long", attend, .source = 530,
     .attend = {.heads = 1, .options.head_size = 6}},

    {"attend/target", attend, TARGET, .attend.heads = 3},
    {"attend/target-grouped", attend, TARGET, .attend = {.heads = 6, .key_heads = 2}},
    {"attend/target-one-key-head", attend, TARGET, .attend = {.heads = 19, .key_heads = 1}},
    {"attend/target-head-6", attend, TARGET, .attend.options.head_size = 6},
    {"attend/target-head-64", attend, .target = 70, .attend.options.head_size = 64},
    {"attend/target-head-128", attend, .target = 70,
     .attend = {.key_heads = 1, .options.head_size = 128}},
    {"attend/target-head-256", attend, .target = 67,
     .attend = {.heads = 1, .options.head_size = 256}},
    {"attend/target-head-512", attend, TARGET, .attend = {.key_heads = 1, .options.head_size = 512}},
    {"attend/target-latent", attend, .target = 67,
     .attend = {.key_heads = 1, .options = {.head_size = 576, .value_size = 512}}},
    {"attend/target-shared-cache", shared_cache, .target = 70, .attend.options.mask.before = 11},
    {"attend/target-value-size", attend, TARGET,
     .attend.options = {.head_size = 40, .value_size = 9}},
    {"attend/target-window", attend, .target = 150, .attend.options.mask.before = 11},
    {"attend/target-cap", attend, TARGET, .attend.options.softcap = 1.5F},
    {"attend/target-sinks", attend, TARGET, .attend = {.heads = 4, .key_heads = 2, .extras = WITH_SINKS}},
    {"attend/target-buckets", attend, TARGET, .attend.options.reach = 7},
    {"attend/target-long", attend, .target = 530,
     .attend = {.key_heads = 1, .options.head_size = 6}},
    {"attend/target-long-all-options", attend, .target = 530,
     .attend = {.key_heads = 1, .extras = WITH_SINKS,
                .options = {.head_size = 6, .softcap = 3, .mask.before = 70, .reach = 30}}},

    {"attend/cross", attend, .source = 70, TARGET, .attend.heads = 3},
    {"attend/cross-all-options", attend, SOURCE, TARGET,
     .attend = {.heads = 4, .key_heads = 2, .extras = WITH_SINKS,
                .options = {.value_size = 13, .softcap = 2}}},
    {"attend/cross-long", attend, .source = 530, TARGET, .attend.options.head_size = 6},

    {"additive/short", additive, SOURCE, TARGET},
    {"additive/long", additive, .source = 140, TARGET, .width = 19},

    {"lstm/forward", lstm, .biased = true},
    {"lstm/reverse", lstm, F16, .biased = true, .reverse = true},
    {"lstm/no-bias", lstm, BF16},
    {"lstm/target", lstm, TARGET, .biased = true},
    {"lstm/wide", lstm, BF16, .target = 12, .width = 70, .biased = true},

    {"route/softmax", route, .route = {.count = 37, .options = {.chosen = 5, .scale = 1}}},
    {"route/normalized", route,
     .route = {.count = 300, .scaled = true,
               .options = {.chosen = 10, .normalized = true, .scale = 1}}},
    {"route/ties", route, .route = {.count = 9, .ties = true, .options = {.chosen = 3, .scale = 1}}},
    {"route/all", route, .route = {.count = 3, .options = {.chosen = 3, .scale = 1}}},
    {"route/sigmoid-groups", route, .biased = true,
     .route = {.count = 35,
               .options = {.chosen = 4, .sigmoid = true, .normalized = true, .scale = 2.5F,
                           .groups = 7, .kept_groups = 2}}},

    {"experts/gated", experts, BF16, .experts = {.count = 19, .chosen = 3, .gated = true}},
    {"experts/apart", experts, F16, TARGET,
     .experts = {.count = 5, .chosen = 2, .gated = true, .apart = true}},
    {"experts/transposed", experts, BF16, .form.layout = LAYOUT_TRANSPOSED, .biased = true,
     .experts = {.count = 4, .chosen = 2, .gated = true}},
    {"experts/one-chosen", experts, .width = 7, .experts = {.count = 6, .chosen = 1}},
    {"experts/many-rows", experts, BF16, .source = 300, .width = 21,
     .experts = {.count = 3, .chosen = 2, .depth = 140}},
    {"experts/whole-groups", experts, BF16, .target = 12, .width = 128, .biased = true,
     .experts = {.count = 4, .chosen = 2, .depth = 64, .gated = true}},
    {"experts/sigmoid", experts, .source = 7, .width = 21,
     .experts = {.count = 3, .chosen = 2, .gated = true, .activate = ACTIVATION_SIGMOID}},
    {"experts/head-matrices", head_matrices, BF16, .biased = true,
     .experts = {.count = 3, .depth = 21}},

    {"convolve/plain", convolution, TARGET, .convolve.taps = 3},
    {"convolve/two-taps", convolution, TARGET, .convolve.taps = 2},
    {"convolve/most-taps", convolution, .target = 40, .width = 5, .convolve.taps = MOST_TAPS},
    {"convolve/wide", convolution, TARGET, .width = 531, .biased = true,
     .convolve = {.taps = 4, .activate = ACTIVATION_SILU}},

    {"recur/delta-rule", attend_linearly, TARGET,
     .recur = {.heads = 4, .key_heads = 2,
               .options = {.key_size = 13, .value_size = 53, .delta_rule = true}}},
    {"recur/delta-rule-128", attend_linearly, .target = 12,
     .recur = {.heads = 1, .key_heads = 1,
               .options = {.key_size = 128, .value_size = 128, .delta_rule = true}}},
    {"recur/delta-rule-135", attend_linearly, .target = 12,
     .recur = {.heads = 1, .key_heads = 1,
               .options = {.key_size = 135, .value_size = 5, .delta_rule = true}}},
    {"recur/mamba", attend_linearly, TARGET, .biased = true,
     .recur = {.heads = 3, .key_heads = 1, .options = {.key_size = 21, .value_size = 39}}},
    {"recur/mamba-256", attend_linearly, .target = 12, .biased = true,
     .recur = {.heads = 2, .key_heads = 2, .options = {.key_size = 256, .value_size = 6}}},

    {"logits/few-words", logits, .target = 12, .reduces = true, .width = 37},
    {"logits/many-words", logits, .target = 12, .reduces = true, .width = 4201},
    {"logits/ties", logits, .target = 12, .reduces = true, .width = 301, .ties = true},

    {"layer/rotary-decoder", rotary_decoder, TARGET, .reduces = true},
    {"layer/tied-decoder", tied_decoder, TARGET, .width = 42, .form.layout = LAYOUT_TRANSPOSED},
    {"layer/encoder", encoder, .width = 42},
    {"layer/classifier", encoder, .width = 42, .classes = true},
    {"layer/translator", translator, SOURCE, TARGET, .width = 34},
    {"layer/recurrent-translator", recurrent_translator, .source = 9, .target = 12, .width = 21},
};
// clang-format on

size_t case_count(void) {
    return COUNT_OF(cases);
}

const char *case_name(size_t index) {
    return cases[index].name;
}

bool case_reduces(size_t index) {
    return cases[index].reduces;
}

lq_status case_build(size_t index, specimen *made, lq_error *error) {
    const op_case *options = &cases[index];
    specimen_start(made, options->target ? options->source : or_else(options->source, USUAL_TOKENS),
                   options->target);
    head_kind head = options->target ? HEAD_LOGITS : options->classes ? HEAD_CLASSES : HEAD_HIDDEN;
    return specimen_finish(made, head, options->build(made, options), error);
}
