#include "backends/onnx/interfaces.h"

/* One graph on its way. */
typedef struct frame {
    lowering *l;
    circuit *c;
    const onnx_subject *subject;
    const graph_set *set;
    extent batch;
} frame;

static extent fixed_or(const frame *f, size_t size, const char *name) {
    return f->set->seq_length ? SIZED(size) : (extent){.size = 0, .name = name};
}

/* An int64 input of [batch, *length]. It measures whichever of the two has yet to be. */
static wire grid_input(frame *f, const char *name, extent *length) {
    wire input = circuit_input(f->c, name, ELEMENT_INT64, SHAPE(f->batch, *length));
    if (f->batch.name && !f->batch.measured) f->batch = measure(f->c, input, 0, f->batch.name);
    if (length->name && !length->measured) *length = measure(f->c, input, 1, length->name);
    return input;
}

static token_grid *begin_tokens(frame *f, token_side which, extent length) {
    token_grid *tokens = &f->l->sides[which];
    tokens->inputs[INPUT_IDS] = grid_input(f, PORT_IDS, &length);
    tokens->batch = f->batch;
    tokens->length = tokens->slots = length;
    tokens->own_slots = unsqueeze(f->c, count_to(f->c, length), 0);
    return tokens;
}

static void take_mask(frame *f, const char *name, token_grid *tokens) {
    wire mask = grid_input(f, name, &tokens->slots);
    tokens->occupied = compare(f->c, "Greater", mask, integer(f->c, 0));
}

static extent width_of_result(const frame *f, head_kind wanted) {
    return SIZED(f->l->model->nodes.items[f->l->model->heads[wanted].value].width);
}

static void give_result(frame *f, const char *name, wire result, shape axes) {
    circuit_output(f->c, name, reshape(f->c, cast(f->c, result, ELEMENT_FLOAT), axes), axes);
}

/* The index among all tokens of each row's first. */
static wire first_rows(frame *f, const token_grid *tokens) {
    wire rows = count_to(f->c, f->batch);
    return APPLY(f->c, "Mul", rows, scalar_of(f->c, tokens->length));
}

/* The same for the one token of each row that a head is read at: see the_one_row. */
static wire marked_rows(frame *f, const token_grid *tokens, head_rows rows) {
    circuit *c = f->c;
    if (rows.rule == ROWS_FIRST) return first_rows(f, tokens);
    wire ranks = tokens->inputs[INPUT_IDS];
    if (rows.rule != ROWS_HIGHEST_ID) {
        wire marked = compare(c, "Equal", ranks, integer(c, rows.mark));
        if (rows.rule == ROWS_LAST_UNMARKED) marked = APPLY(c, "Not", marked);
        ranks = cast(c, marked, ELEMENT_INT64);
        if (rows.rule != ROWS_FIRST_MARKED) ranks = APPLY(c, "Mul", ranks, tokens->own_slots);
    }
    ranks = APPLY(c, "Mul", ranks, cast(c, tokens->occupied, ELEMENT_INT64));
    wire best = reshape(c, first_largest(c, cast(c, ranks, ELEMENT_FLOAT)), SHAPE(REST));
    return APPLY(c, "Add", first_rows(f, tokens), best);
}

/* ---- The cache ------------------------------------------------------------------------------- */

typedef enum direction { TAKEN, GIVEN } direction;

/* Declares the keys and values of each of the decoder's attentions to one side. */
static void declare_cache(frame *f, direction way, token_side keys, extent slots) {
    const graph *model = f->l->model;
    const char *whose = keys == SIDE_SOURCE                  ? PORT_OF_SOURCE
                        : graph_has(model, HEAD_CROSS_CACHE) ? ".decoder."
                                                             : ".";
    size_t layer = 0;
    for (value_id x = 1; x < model->nodes.count; x++) {
        const graph_node *subject = &model->nodes.items[x];
        const graph_node *key_node = &model->nodes.items[subject->inputs[1]];
        if (subject->kind != OP_ATTEND || subject->tokens != SIDE_TARGET ||
            key_node->tokens != keys || cache_holder(model, x) != x)
            continue;
        size_t heads = key_node->width / subject->attend.head_size;
        for (size_t i = 0; i < 2; i++) {
            size_t head_size = cached_size(&subject->attend, i);
            shape axes = SHAPE(f->batch, SIZED(heads), slots, SIZED(head_size));
            const char *name =
                circuit_name(f->c, "%s%zu%s%s", way == TAKEN ? PORT_PAST : PORT_PRESENT, layer,
                             whose, i ? "value" : "key");
            wire *kept = &f->l->states[x].parts[i];
            if (way == TAKEN)
                *kept = circuit_input(f->c, name, f->l->math, axes);
            else
                circuit_output(
                    f->c, name,
                    *kept ? *kept
                          : split_heads(f->l, subject->inputs[1 + i], head_size, f->l->math),
                    axes);
        }
        layer++;
    }
}

/* ---- Encoders -------------------------------------------------------------------------------- */

static wire source_positions(frame *f, const token_grid *tokens) {
    circuit *c = f->c;
    if (!f->subject->positions_follow_pad)
        return expand(c, tokens->own_slots, SHAPE(f->batch, tokens->length));
    wire pad = integer(c, f->subject->pad_id);
    wire counted = APPLY(c, "Not", compare(c, "Equal", tokens->inputs[INPUT_IDS], pad));
    counted = cast(c, counted, ELEMENT_INT64);
    return APPLY(c, "Add", APPLY(c, "Mul", APPLY(c, "CumSum", counted, integer(c, 1)), counted),
                 pad);
}

static wire shifted_ids(frame *f, const token_grid *tokens) {
    circuit *c = f->c;
    wire ids = tokens->inputs[INPUT_IDS];
    wire earlier =
        APPLY(c, "Max", APPLY(c, "Sub", count_to(c, tokens->length), integer(c, 1)), integer(c, 0));
    wire start = integer(c, f->subject->start_id);
    if (f->subject->start_id == NO_MARK) {
        wire last = marked_rows(f, tokens, (head_rows){ROWS_LAST_UNMARKED, NO_MARK});
        start = unsqueeze(c, gather(c, reshape(c, ids, SHAPE(REST)), last, 0), 1);
    }
    wire is_first = compare(c, "Equal", tokens->own_slots, integer(c, 0));
    return choose(c, is_first, start, gather(c, ids, earlier, 1));
}

static bool reads_shifted_ids(const graph *model) {
    for (value_id x = 1; x < model->nodes.count; x++)
        if (model->nodes.items[x].kind == OP_EMBED &&
            model->nodes.items[x].index == INPUT_SHIFTED_IDS)
            return true;
    return false;
}

static void give_further_head(frame *f, const token_grid *tokens) {
    head_kind further = f->set->further_head;
    wire result = lower_further_head(f->l, further);
    extent width = width_of_result(f, further);
    if (further != HEAD_POOLED) {
        give_result(f, "logits", result, SHAPE(f->batch, tokens->length, width));
        return;
    }
    wire rows = marked_rows(f, tokens, f->l->model->heads[further].rows);
    give_result(f, "text_embeds", gather(f->c, result, rows, 0), SHAPE(f->batch, width));
}

static void build_encoder(frame *f, head_kind wanted) {
    bool crosses = graph_has(f->l->model, HEAD_CROSS_CACHE);
    bool plainly_named = f->set->seq_length && !crosses;
    token_grid *tokens = begin_tokens(
        f, SIDE_SOURCE,
        fixed_or(f, f->set->seq_length, crosses ? "encoder_sequence_length" : "sequence_length"));
    take_mask(f, PORT_MASK, tokens);
    tokens->inputs[INPUT_POSITIONS] = source_positions(f, tokens);
    tokens->inputs[INPUT_TYPES] = f->subject->takes_types
                                      ? grid_input(f, PORT_TYPES, &tokens->length)
                                      : zeros(f->c, ELEMENT_INT64, SHAPE(f->batch, tokens->length));
    if (reads_shifted_ids(f->l->model)) tokens->inputs[INPUT_SHIFTED_IDS] = shifted_ids(f, tokens);
    extent width = width_of_result(f, wanted);
    if (wanted == HEAD_CLASSES)
        give_result(
            f, plainly_named ? "output" : "logits",
            lower_head(f->l, wanted, marked_rows(f, tokens, f->l->model->heads[wanted].rows)),
            SHAPE(f->batch, width));
    else
        give_result(f, plainly_named ? "output" : "last_hidden_state", lower_head(f->l, wanted, 0),
                    SHAPE(f->batch, tokens->length, width));
    if (f->set->further_head) give_further_head(f, tokens);
    if (!crosses) return;
    lower_head(f->l, HEAD_CROSS_CACHE, 0);
    declare_cache(f, GIVEN, SIDE_SOURCE, tokens->length);
}

/* ---- Decoders -------------------------------------------------------------------------------- */

static void take_source(frame *f) {
    if (!graph_has(f->l->model, HEAD_CROSS_CACHE)) return;
    token_grid *source = &f->l->sides[SIDE_SOURCE];
    source->slots = fixed_or(f, f->set->seq_length, "encoder_sequence_length");
    take_mask(f, PORT_SOURCE_MASK, source);
    declare_cache(f, TAKEN, SIDE_SOURCE, source->slots);
}

static token_grid *begin_fixed_decoder(frame *f, size_t length) {
    token_grid *tokens = begin_tokens(f, SIDE_TARGET, SIZED(length));
    tokens->inputs[INPUT_POSITIONS] = grid_input(f, PORT_POSITIONS, &tokens->length);
    tokens->slots = SIZED(f->set->seq_length);
    take_mask(f, PORT_MASK, tokens);
    return tokens;
}

static void end_fixed_decoder(frame *f, wire rows) {
    give_result(f, "logits", lower_head(f->l, HEAD_LOGITS, rows),
                SHAPE(f->batch, width_of_result(f, HEAD_LOGITS)));
    declare_cache(f, GIVEN, SIDE_TARGET, SIZED(f->set->seq_length));
}

static void build_prefill(frame *f) {
    circuit *c = f->c;
    const token_grid *tokens = begin_fixed_decoder(f, f->set->seq_length);
    wire last = APPLY(c, "Mul", cast(c, tokens->occupied, ELEMENT_INT64), tokens->own_slots);
    last = reshape(c, reduce(c, "ReduceMax", last), SHAPE(REST));
    end_fixed_decoder(f, APPLY(c, "Add", first_rows(f, tokens), last));
}

/* A token's slot is its position, counted from the row's first unmasked slot. It always sees
 * itself, so the mask may be that from before the step or after it. */
static void build_fixed_decode(frame *f) {
    circuit *c = f->c;
    token_grid *tokens = begin_fixed_decoder(f, 1);
    wire first = first_largest(c, cast(c, tokens->occupied, ELEMENT_FLOAT));
    tokens->own_slots = APPLY(c, "Add", first, tokens->inputs[INPUT_POSITIONS]);
    tokens->occupied = APPLY(c, "Or", tokens->occupied,
                             compare(c, "Equal", count_to(c, tokens->slots), tokens->own_slots));
    f->l->overwrites_slots = true;
    declare_cache(f, TAKEN, SIDE_TARGET, tokens->slots);
    take_source(f);
    end_fixed_decoder(f, 0);
}

static void build_dynamic_decoder(frame *f) {
    circuit *c = f->c;
    token_grid *tokens =
        begin_tokens(f, SIDE_TARGET, (extent){.size = 0, .name = "sequence_length"});
    tokens->slots = (extent){.size = 0, .name = "past_sequence_length + sequence_length"};
    take_mask(f, PORT_MASK, tokens);
    tokens->inputs[INPUT_POSITIONS] = grid_input(f, PORT_POSITIONS, &tokens->length);
    wire past = APPLY(c, "Sub", tokens->slots.measured, tokens->length.measured);
    tokens->own_slots = APPLY(c, "Add", tokens->own_slots, past);
    declare_cache(f, TAKEN, SIDE_TARGET, (extent){.size = 0, .name = "past_sequence_length"});
    take_source(f);
    give_result(f, "logits", lower_head(f->l, HEAD_LOGITS, 0),
                SHAPE(f->batch, tokens->length, width_of_result(f, HEAD_LOGITS)));
    declare_cache(f, GIVEN, SIDE_TARGET, tokens->slots);
}

/* ---- A greedy search, unrolled --------------------------------------------------------------- */

static wire narrow_input(frame *f, const char *name, shape axes) {
    return cast(f->c, circuit_input(f->c, name, ELEMENT_INT32, axes), ELEMENT_INT64);
}

static void build_unrolled(frame *f) {
    circuit *c = f->c;
    extent length = SIZED(f->set->seq_length);
    shape whole = SHAPE(f->batch, length), column = SHAPE(f->batch, SIZED(1));
    token_grid *source = &f->l->sides[SIDE_SOURCE], *target = &f->l->sides[SIDE_TARGET];
    *source = (token_grid){.batch = f->batch,
                           .length = length,
                           .inputs = {narrow_input(f, PORT_SOURCE, whole)},
                           .slots = length};
    wire lengths = unsqueeze(c, narrow_input(f, PORT_SOURCE_LENGTH, SHAPE(f->batch)), 1);
    source->occupied = compare(c, "Less", count_to(c, length), lengths);
    *target = (token_grid){
        .batch = f->batch, .length = SIZED(1), .inputs = {narrow_input(f, PORT_START, column)}};
    lower_head(f->l, HEAD_CROSS_CACHE, 0);

    wire translation = expand(c, integer(c, f->subject->start_id), column);
    for (int64_t step = 1; step < length.size; step++) {
        wire choice = first_largest(c, cast(c, lower_head(f->l, HEAD_LOGITS, 0), ELEMENT_FLOAT));
        translation = concatenate(c, translation, choice, 1);
        target->inputs[INPUT_IDS] = choice;
    }
    circuit_output(c, "translation", cast(c, translation, ELEMENT_INT32), whole);
}

void build_graph(lowering *l, const onnx_subject *subject, const graph_set *set, graph_role role) {
    frame f = {.l = l, .c = l->out, .subject = subject, .set = set};
    f.batch = fixed_or(&f, set->batch_size, "batch_size");
    switch (role) {
    case ROLE_CLASSIFY: build_encoder(&f, HEAD_CLASSES); break;
    case ROLE_ENCODE: build_encoder(&f, HEAD_HIDDEN); break;
    case ROLE_PREFILL: build_prefill(&f); break;
    case ROLE_DECODE: (set->seq_length ? build_fixed_decode : build_dynamic_decoder)(&f); break;
    case ROLE_TRANSLATE: build_unrolled(&f); break;
    case ROLES: break;
    }
}
