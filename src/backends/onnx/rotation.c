/* Rotary embeddings, as  x · cosines + partners(x) · sines  over whole heads. The first channel of
 * a pair has its sine negated, and a channel that stands still has cosine 1 and sine 0. */
#include "backends/onnx/lowering.h"

typedef struct turn {
    wire cosines, sines; /* [tokens, 1, head size] */
} turn;

static size_t partner_of(const rotary *rope, size_t channel) {
    if (channel >= rope->width) return channel;
    return rope->interleaved ? channel ^ 1 : (channel + rope->width / 2) % rope->width;
}

/* From a number for each pair to one for each channel. */
static void spread(const rotary *rope, const float *pairs, float first_sign, float still,
                   size_t head_size, float *channels) {
    for (size_t i = 0; i < head_size; i++) {
        size_t pair = rope->interleaved ? i / 2 : i % (rope->width / 2);
        float sign = i < partner_of(rope, i) ? first_sign : 1;
        channels[i] = i < rope->width ? sign * pairs[pair] : still;
    }
}

/* A compiler for an accelerator may lower every operator to half, which would ruin the angles. So a
 * fixed graph looks them up. */
static turn tabulate(circuit *c, const rotary *rope, size_t positions, size_t head_size) {
    size_t count = positions * head_size;
    float *cosines = malloc((2 * count + rope->width) * sizeof *cosines);
    c->failed |= !cosines;
    if (!cosines) return (turn){0};
    float *sines = cosines + count, *row = sines + count;
    for (size_t position = 0; position < positions; position++) {
        rotary_row(rope, position, positions, row, row + rope->width / 2);
        spread(rope, row, 1, 1, head_size, cosines + position * head_size);
        spread(rope, row + rope->width / 2, -1, 0, head_size, sines + position * head_size);
    }
    shape axes = SHAPE(SIZED(positions), SIZED(1), SIZED(head_size));
    turn table = {.cosines = circuit_constant(c, ELEMENT_FLOAT, axes, cosines)};
    table.sines = circuit_constant(c, ELEMENT_FLOAT, axes, sines);
    free(cosines);
    return table;
}

static wire by_channel(circuit *c, const rotary *rope, const float *pairs, float first_sign,
                       float still, size_t head_size) {
    float *channels = circuit_alloc(c, head_size, sizeof *channels);
    if (!channels) return 0;
    spread(rope, pairs, first_sign, still, head_size, channels);
    return circuit_constant(c, ELEMENT_FLOAT, SHAPE(SIZED(head_size)), channels);
}

/* The same number for every pair. */
static wire all_channels(circuit *c, const rotary *rope, float number, float first_sign,
                         float still, size_t head_size) {
    float *pairs = circuit_alloc(c, rope->width / 2, sizeof *pairs);
    for (size_t pair = 0; pairs && pair < rope->width / 2; pair++) pairs[pair] = number;
    return by_channel(c, rope, pairs, first_sign, still, head_size);
}

static wire dynamic_ntk_frequencies(circuit *c, const rotary *rope, wire live, size_t head_size) {
    const rotary_settings *settings = &rope->settings;
    float *exponents = circuit_alloc(c, rope->width / 2, sizeof *exponents);
    for (size_t pair = 0; exponents && pair < rope->width / 2; pair++)
        exponents[pair] = (float)(2 * pair) / (float)rope->width;
    wire original = real(c, live, (float)settings->original_context);
    wire stretch = APPLY(c, "Max", live, original);
    stretch =
        APPLY(c, "Div", APPLY(c, "Mul", stretch, real(c, live, (float)settings->factor)), original);
    stretch = APPLY(c, "Sub", stretch, real(c, live, (float)(settings->factor - 1)));
    float growth = (float)((double)rope->width / (double)(rope->width - 2));
    wire base = APPLY(c, "Pow", stretch, real(c, live, growth));
    base = APPLY(c, "Mul", base, real(c, live, (float)settings->base));
    wire periods = APPLY(c, "Pow", base, by_channel(c, rope, exponents, 1, 0, head_size));
    return APPLY(c, "Div", all_channels(c, rope, 1, -1, 0, head_size), periods);
}

/* A row's live length is one more than its highest position, as in transformers. */
static turn compute(circuit *c, const rotary *rope, wire position_ids, size_t head_size) {
    wire positions = cast(c, position_ids, ELEMENT_FLOAT);
    wire live = unsqueeze(c, reduce(c, "ReduceMax", positions), 2);
    live = APPLY(c, "Add", live, real(c, live, 1));
    wire frequencies = by_channel(c, rope, rope->frequencies, -1, 0, head_size);
    if (rope->settings.kind == ROTARY_DYNAMIC) {
        frequencies = dynamic_ntk_frequencies(c, rope, live, head_size);
    } else if (rope->long_frequencies) {
        wire is_long =
            compare(c, "Greater", live, real(c, live, (float)rope->settings.original_context));
        frequencies = choose(
            c, is_long, by_channel(c, rope, rope->long_frequencies, -1, 0, head_size), frequencies);
    }
    wire angles = APPLY(c, "Mul", unsqueeze(c, positions, 2), frequencies);
    angles = reshape(c, angles, SHAPE(REST, SIZED(1), SIZED(head_size)));
    turn result = {.cosines = APPLY(c, "Cos", angles)};
    result.sines = APPLY(c, "Sin", angles);
    if (rope->attention_factor == 1) return result;
    wire factors = all_channels(c, rope, rope->attention_factor, 1, 1, head_size);
    result.cosines = APPLY(c, "Mul", result.cosines, factors);
    result.sines = APPLY(c, "Mul", result.sines, factors);
    return result;
}

static wire partners(circuit *c, const rotary *rope, wire heads, size_t head_size) {
    if (rope->interleaved) {
        int64_t *order = circuit_alloc(c, head_size, sizeof *order);
        for (size_t i = 0; order && i < head_size; i++) order[i] = (int64_t)partner_of(rope, i);
        return gather(c, heads, integers(c, order, head_size), 2);
    }
    int64_t half = (int64_t)rope->width / 2, still = (int64_t)head_size - 2 * half;
    wire first = cut_last(c, heads, (int64_t[]){half, half, still}, still ? 3 : 2);
    return circuit_apply(c, (operation){.name = "Concat",
                                        .inputs = {first + 1, first, still ? first + 2 : 0},
                                        .attributes = {{.name = "axis", .integer = -1}}});
}

static turn turn_of(lowering *l, const graph_node *subject, size_t head_size) {
    circuit *c = l->out;
    const token_grid *tokens = &l->sides[subject->tokens];
    wire positions = tokens->inputs[INPUT_POSITIONS];
    const rotary *rope = &l->model->rotaries.items[subject->rotate.rotary];
    if (tokens->slots.name) return compute(c, rope, positions, head_size);
    rotary_table *table = &l->tables[subject->rotate.rotary];
    if (table->head_size != head_size) {
        turn made = tabulate(c, rope, (size_t)tokens->slots.size, head_size);
        *table =
            (rotary_table){.cosines = made.cosines, .sines = made.sines, .head_size = head_size};
    }
    positions = reshape(c, positions, SHAPE(REST));
    turn result = {.cosines = gather(c, table->cosines, positions, 0)};
    result.sines = gather(c, table->sines, positions, 0);
    return result;
}

wire lower_rotation(lowering *l, const graph_node *subject, wire x) {
    circuit *c = l->out;
    size_t whole = subject->rotate.head_size, skipped = subject->rotate.first_channel;
    size_t head_size = whole - skipped;
    const rotary *rope = &l->model->rotaries.items[subject->rotate.rotary];
    turn by = turn_of(l, subject, head_size);
    wire heads = reshape(c, cast(c, x, ELEMENT_FLOAT),
                         SHAPE(REST, SIZED(subject->width / whole), SIZED(whole)));
    wire still =
        skipped ? cut_last(c, heads, (int64_t[]){(int64_t)skipped, (int64_t)head_size}, 2) : 0;
    if (skipped) heads = still + 1;
    wire straight = APPLY(c, "Mul", heads, by.cosines);
    heads =
        APPLY(c, "Add", straight, APPLY(c, "Mul", partners(c, rope, heads, head_size), by.sines));
    if (skipped) heads = concatenate(c, still, heads, 2);
    return reshape(c, heads, SHAPE(REST, SIZED(subject->width)));
}
