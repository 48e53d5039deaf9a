/* The graph verifier. A fault here is an architecture's, or a config's that it should refuse. */
#include "graph/graph.h"

#define REQUIRE(condition, fault)                                                  \
    do {                                                                           \
        if (!(condition)) return fail(error, LQ_ERROR_UNSUPPORTED, "%s", (fault)); \
    } while (0)

static const graph_node *input_of(const graph *model, const graph_node *subject, size_t index) {
    return &model->nodes.items[subject->inputs[index]];
}

static const weight *weight_at(const graph *model, const graph_node *subject, size_t index) {
    return &model->weights.items[subject->weights[index]];
}

static size_t size_of(const weight *view) {
    return view->rows * view->columns;
}

/* Whether a weight is absent, or a vector of this size. */
static bool fits_vector(const graph *model, const graph_node *subject, size_t index, size_t size) {
    return !subject->weights[index] || size_of(weight_at(model, subject, index)) == size;
}

static bool divides(size_t part, size_t whole) {
    return part && whole % part == 0;
}

static lq_status verify_links(const graph *model, value_id x, lq_error *error) {
    const graph_node *subject = &model->nodes.items[x];
    const op_traits *op = op_traits_of(subject->kind);
    bool attends = subject->kind == OP_ATTEND || subject->kind == OP_ATTEND_ADDITIVE;
    REQUIRE(subject->width, "it has no width");
    for (size_t i = 0; i < NODE_INPUTS; i++) {
        REQUIRE(subject->inputs[i] ? i < op->inputs : i >= op->inputs - op->optional_inputs,
                "it has the wrong number of inputs");
        REQUIRE(subject->inputs[i] < x, "an input comes after it");
        if (!subject->inputs[i]) continue;
        const graph_node *input = input_of(model, subject, i);
        bool reads_cache = attends && i > 0 && subject->tokens == SIDE_TARGET;
        REQUIRE((input->kind == OP_CACHE) == reads_cache,
                "a cache must be read as the keys or values of target tokens, and only so");
        REQUIRE(reads_cache || input->tokens == subject->tokens, "an input is of the other side");
    }
    for (size_t i = 0; i < NODE_WEIGHTS; i++) {
        REQUIRE(subject->weights[i] < model->weights.count, "it names no weight of the graph");
        REQUIRE(subject->weights[i] ? i < op->most_weights : i >= op->least_weights,
                "it has the wrong number of weights");
    }
    for (size_t i = 0; i < NODE_WEIGHTS; i++)
        REQUIRE((weight_at(model, subject, i)->stack != 0) ==
                    (subject->kind == OP_GROUPED_LINEAR && i == 0),
                "a stack must be the matrices of a grouped linear layer, and only that");
    bool has_state = subject->kind == OP_CACHE || subject->kind == OP_CONVOLVE ||
                     subject->kind == OP_ATTEND_LINEAR ||
                     (subject->kind == OP_LSTM && subject->tokens == SIDE_TARGET);
    REQUIRE(subject->state < model->states.count && (subject->state != 0) == has_state,
            "it lacks its state, or has one that it does not write");
    for (value_id i = 1; has_state && i < x; i++)
        REQUIRE(model->nodes.items[i].state != subject->state, "another node writes its state");
    return LQ_OK;
}

static lq_status verify_state(const graph *model, const graph_node *subject, state_kind kind,
                              size_t width, lq_error *error) {
    const graph_state *state = &model->states.items[subject->state];
    REQUIRE(state->kind == kind && state->side == subject->tokens && state->width == width,
            "its state is of another kind, side or width");
    REQUIRE(state->content == CONTENT_FLOATS
                ? state->head_size == width
                : kind == STATE_PAGED && divides(state->head_size, width),
            "its state is not made of whole heads");
    REQUIRE(!state->window || (kind == STATE_PAGED && state->side == SIDE_TARGET),
            "only a cache of target tokens has a window");
    return LQ_OK;
}

static lq_status verify_rotation(const graph *model, const graph_node *subject, lq_error *error) {
    rotary_id id = subject->rotate.rotary;
    REQUIRE(id && id < model->rotaries.count, "it names no rotary of the graph");
    size_t width = model->rotaries.items[id].width;
    REQUIRE(divides(subject->rotate.head_size, subject->width), "it is not made of whole heads");
    REQUIRE(width && width % 2 == 0 &&
                checked_add(subject->rotate.first_channel, width) <= subject->rotate.head_size,
            "its rotary is not pairs of channels within a head");
    return LQ_OK;
}

static lq_status verify_cache_read(const graph *model, const graph_node *subject, size_t index,
                                   state_content content, size_t head_size, lq_error *error) {
    const graph_state *state = &model->states.items[input_of(model, subject, index)->state];
    REQUIRE(state->content == content && state->head_size == head_size,
            "a cache holds something other than what it reads");
    size_t window = subject->kind == OP_ATTEND ? subject->attend.mask.before : 0;
    REQUIRE(!state->window || (window && window <= state->window),
            "it sees past the window of a cache");
    return LQ_OK;
}

static lq_status verify_buckets(const graph *model, const graph_node *subject, size_t heads,
                                lq_error *error) {
    const attention *options = &subject->attend;
    const weight *table = weight_at(model, subject, 0);
    size_t by_query = input_of(model, subject, 3)->width;
    REQUIRE((options->buckets != NULL) == (subject->weights[0] != 0) + (by_query != 0),
            "buckets go together with either a table or further inputs");
    REQUIRE(by_query % heads == 0 && by_query == input_of(model, subject, 4)->width,
            "its further inputs lack the same buckets for each head");
    if (!options->buckets) return LQ_OK;
    REQUIRE(by_query ? subject->tokens == SIDE_SOURCE && options->softcap == 0
                     : table->columns == heads,
            "its table of biases lacks a column for each head, or it can't be disentangled");
    for (size_t i = 0; i <= 2 * options->reach; i++)
        REQUIRE((size_t)options->buckets[i] < (by_query ? by_query / heads : table->rows),
                "a bucket is outside its table");
    return LQ_OK;
}

static lq_status verify_attention(const graph *model, const graph_node *subject, lq_error *error) {
    const attention *options = &subject->attend;
    const graph_node *queries = input_of(model, subject, 0);
    const graph_node *keys = input_of(model, subject, 1);
    const graph_node *values = input_of(model, subject, 2);
    REQUIRE(divides(options->head_size, keys->width) && divides(keys->width, queries->width),
            "its query heads are not shared evenly among whole key heads");
    size_t heads = queries->width / options->head_size;
    REQUIRE(values->width == keys->width / options->head_size * options->value_size &&
                subject->width == heads * options->value_size,
            "its values or its result are not heads of the value size");
    REQUIRE(options->scale > 0 && isfinite(options->scale) && options->softcap >= 0 &&
                isfinite(options->softcap),
            "its scale or its softcap is out of range");
    REQUIRE(fits_vector(model, subject, 1, heads), "it lacks a sink for each head");
    TRY(verify_buckets(model, subject, heads, error));
    if (subject->tokens == SIDE_SOURCE) return LQ_OK;

    attention_mask mask = options->mask;
    REQUIRE(keys->tokens == values->tokens, "its keys and values are of different sides");
    if (keys->tokens == SIDE_TARGET)
        REQUIRE(mask.causal, "attention among target tokens must be causal");
    else
        REQUIRE(!mask.causal && !mask.before && !mask.after && !options->buckets,
                "cross attention has no mask and no relative bias");
    TRY(verify_cache_read(model, subject, 1, CONTENT_KEYS, options->head_size, error));
    return verify_cache_read(model, subject, 2, CONTENT_VALUES, options->value_size, error);
}

static lq_status verify_additive(const graph *model, const graph_node *subject, lq_error *error) {
    const graph_node *keys = input_of(model, subject, 1);
    const graph_node *values = input_of(model, subject, 2);
    REQUIRE(subject->tokens == SIDE_TARGET && keys->tokens == SIDE_SOURCE &&
                values->tokens == SIDE_SOURCE,
            "it must be of target tokens to the source");
    REQUIRE(input_of(model, subject, 0)->width == keys->width &&
                fits_vector(model, subject, 0, keys->width) && subject->width == values->width,
            "its widths do not agree");
    TRY(verify_cache_read(model, subject, 1, CONTENT_FLOATS, keys->width, error));
    return verify_cache_read(model, subject, 2, CONTENT_FLOATS, values->width, error);
}

static lq_status verify_lstm(const graph *model, const graph_node *subject, lq_error *error) {
    const weight *recurrent = weight_at(model, subject, 0);
    size_t gates = 4 * subject->width;
    REQUIRE(input_of(model, subject, 0)->width == gates && recurrent->rows == gates &&
                recurrent->columns == subject->width && fits_vector(model, subject, 1, gates),
            "its widths do not agree");
    if (subject->tokens == SIDE_SOURCE) return LQ_OK;
    REQUIRE(!subject->reverse, "target tokens can't be read in reverse");
    return verify_state(model, subject, STATE_RECURRENT, 2 * subject->width, error);
}

static lq_status agree(bool widths, lq_error *error) {
    REQUIRE(widths, "its widths do not agree");
    return LQ_OK;
}

static lq_status verify_norm(const graph *model, const graph_node *subject, lq_error *error) {
    size_t gains = size_of(weight_at(model, subject, 0));
    return agree(input_of(model, subject, 0)->width == subject->width &&
                     divides(graph_norm_size(model, subject), subject->width) &&
                     (!subject->norm.group || gains == subject->width) &&
                     fits_vector(model, subject, 1, gains),
                 error);
}

static lq_status verify_route(const graph *model, const graph_node *subject, lq_error *error) {
    const routing *options = &subject->route;
    size_t experts = input_of(model, subject, 0)->width, eligible = experts;
    REQUIRE(experts <= MOST_EXPERTS, "it has too many experts");
    if (options->groups) {
        REQUIRE(divides(options->groups, experts) && experts > options->groups &&
                    options->kept_groups <= options->groups,
                "its experts are not equal groups of two or more, of which it keeps some");
        eligible = experts / options->groups * options->kept_groups;
    }
    REQUIRE(options->chosen <= eligible, "it chooses more experts than it has");
    REQUIRE(options->sigmoid || !subject->weights[0], "only sigmoid scores take a bias");
    return agree(subject->width == 2 * options->chosen && fits_vector(model, subject, 0, experts) &&
                     fits_vector(model, subject, 1, experts),
                 error);
}

static lq_status verify_grouped(const graph *model, const graph_node *subject, lq_error *error) {
    const weight *matrices = weight_at(model, subject, 0);
    const graph_node *route = input_of(model, subject, 1);
    REQUIRE(!subject->inputs[1] ||
                (route->kind == OP_ROUTE && input_of(model, route, 0)->width == matrices->stack),
            "it has no route among its matrices");
    size_t products = subject->inputs[1] ? route->route.chosen : matrices->stack;
    size_t depth = input_of(model, subject, 0)->width;
    return agree(subject->width == products * matrices->rows &&
                     (depth == matrices->columns || depth == products * matrices->columns) &&
                     fits_vector(model, subject, 1, matrices->stack * matrices->rows),
                 error);
}

static lq_status verify_convolution(const graph *model, const graph_node *subject,
                                    lq_error *error) {
    const weight *taps = weight_at(model, subject, 0);
    size_t width = subject->width;
    REQUIRE(subject->tokens == SIDE_TARGET, "it must be of target tokens");
    REQUIRE(taps->rows > 1 && taps->rows <= MOST_TAPS, "it has too few or too many taps");
    REQUIRE((unsigned)subject->activate < ACTIVATIONS, "it names no activation");
    TRY(agree(input_of(model, subject, 0)->width == width && taps->columns == width &&
                  fits_vector(model, subject, 1, width),
              error));
    return verify_state(model, subject, STATE_RECURRENT, (taps->rows - 1) * width, error);
}

static lq_status verify_linear_attention(const graph *model, const graph_node *subject,
                                         lq_error *error) {
    const linear_attention *options = &subject->attend_linear;
    size_t keys = input_of(model, subject, 1)->width;
    size_t heads = input_of(model, subject, 3)->width;
    REQUIRE(subject->tokens == SIDE_TARGET, "it must be of target tokens");
    REQUIRE(divides(options->key_size, keys) && divides(keys / options->key_size, heads),
            "its value heads are not shared evenly among whole key heads");
    TRY(agree(input_of(model, subject, 0)->width == keys &&
                  input_of(model, subject, 2)->width == subject->width &&
                  input_of(model, subject, 4)->width == heads &&
                  subject->width == heads * options->value_size &&
                  fits_vector(model, subject, 0, heads) && fits_vector(model, subject, 1, heads),
              error));
    return verify_state(model, subject, STATE_RECURRENT, options->key_size * subject->width, error);
}

static lq_status verify_node(const graph *model, value_id x, lq_error *error) {
    const graph_node *subject = &model->nodes.items[x];
    TRY(verify_links(model, x, error));
    size_t width = subject->width;
    size_t first = input_of(model, subject, 0)->width;
    size_t second = input_of(model, subject, 1)->width;
    const weight *matrix = weight_at(model, subject, 0);
    switch (subject->kind) {
    case OP_EMBED:
        REQUIRE((unsigned)subject->index < TOKEN_INPUTS, "it names no token input");
        return agree(matrix->columns == width, error);
    case OP_LINEAR:
        return agree(matrix->rows == width && matrix->columns == first &&
                         fits_vector(model, subject, 1, width),
                     error);
    case OP_NORM: return verify_norm(model, subject, error);
    case OP_ACTIVATE:
        REQUIRE((unsigned)subject->activate < ACTIVATIONS, "it names no activation");
        return agree(first == width, error);
    case OP_AFFINE: return agree(first == width, error);
    case OP_CLAMP:
        REQUIRE(subject->clamp.lowest <= subject->clamp.highest, "its bounds are not in order");
        return agree(first == width, error);
    case OP_SLICE: return agree(checked_add(subject->first_channel, width) <= first, error);
    case OP_ADD: return agree(first == width && second == width, error);
    case OP_MULTIPLY: return agree(first == width && (second == width || second == 1), error);
    case OP_CONCAT:
        REQUIRE(!subject->heads ||
                    (divides(subject->heads, first) && divides(subject->heads, second)),
                "it is not made of whole heads");
        return agree(first + second == width, error);
    case OP_ROTATE:
        TRY(agree(first == width, error));
        return verify_rotation(model, subject, error);
    case OP_CACHE:
        TRY(agree(first == width, error));
        return verify_state(model, subject, STATE_PAGED, width, error);
    case OP_ATTEND: return verify_attention(model, subject, error);
    case OP_ATTEND_ADDITIVE: return verify_additive(model, subject, error);
    case OP_LSTM: return verify_lstm(model, subject, error);
    case OP_ROUTE: return verify_route(model, subject, error);
    case OP_GROUPED_LINEAR: return verify_grouped(model, subject, error);
    case OP_WEIGHTED_SUM:
        REQUIRE(input_of(model, subject, 1)->kind == OP_ROUTE, "it has no route");
        return agree(first == second / 2 * width, error);
    case OP_CONVOLVE: return verify_convolution(model, subject, error);
    case OP_ATTEND_LINEAR: return verify_linear_attention(model, subject, error);
    case OP_NONE:
    case OPS: break;
    }
    return fail(error, LQ_ERROR_UNSUPPORTED, "it is no op");
}

lq_status graph_check_nodes(const graph *model, node_check *check, lq_error *error) {
    for (value_id x = 1; x < model->nodes.count; x++) {
        const graph_node *subject = &model->nodes.items[x];
        TRY(in_context(error, check(model, x, error), "op %u, %s%s%s", x, op_name(subject->kind),
                       *subject->name ? " at " : "", subject->name));
    }
    return LQ_OK;
}

lq_status graph_verify(const graph *model, lq_error *error) {
    for (value_id x = 1; x < model->nodes.count; x++) {
        op_kind kind = model->nodes.items[x].kind;
        if ((unsigned)kind >= OPS || !op_name(kind))
            return fail(error, LQ_ERROR_UNSUPPORTED, "op %u is of the unknown kind %d", x,
                        (int)kind);
    }
    TRY(graph_check_nodes(model, verify_node, error));
    for (head_kind kind = 0; kind < HEAD_KINDS; kind++) {
        graph_head head = model->heads[kind];
        if (!head.value) continue;
        REQUIRE(kind != HEAD_CROSS_CACHE && head.value < model->nodes.count &&
                    head.rows.rule != ROWS_NONE,
                "a head names no value of the graph, or no rows");
        const graph_node *result = &model->nodes.items[head.value];
        REQUIRE(result->tokens == head_side(kind) && result->kind != OP_CACHE,
                "a head's value is a cache, or of the other side");
    }
    return LQ_OK;
}
