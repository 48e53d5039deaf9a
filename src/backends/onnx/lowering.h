/* Lowers a model's coarse ops to ONNX operators. As in the graph, a value is a matrix with a row
 * for each token. Here the tokens are a grid of batch × length, and a mask says which are padding.
 *
 * Under float16, a product's operands and result are half. Norms, softmax, embeddings and any sum
 * with one of those are float32, which keeps the residual stream from overflowing. */
#pragma once

#include "backends/onnx/operators.h"
#include "backends/onnx/weights.h"
#include "graph/graph.h"

/* One side's tokens. Attention finds their keys in numbered slots, along with any earlier ones. */
typedef struct token_grid {
    extent batch, length;
    wire inputs[TOKEN_INPUTS]; /* int64 [batch, length] */
    extent slots;
    wire occupied;  /* bool [batch, slots] */
    wire own_slots; /* int64 [batch or 1, length] */
} token_grid;

/* What a node carries from step to step: attention's keys and values, as [batch, heads, slots, head
 * size], or an LSTM's hidden state and cell. None before the first step. */
typedef struct node_state {
    wire parts[2];
} node_state;

/* A fixed graph's cosines and sines, which take long to make. */
typedef struct rotary_table {
    wire cosines, sines;
    size_t head_size; /* 0 until they are made */
} rotary_table;

typedef struct lowering {
    circuit *out;
    const graph *model;
    weight_store *weights;
    element math;
    token_grid sides[2];
    bool overwrites_slots; /* a step's keys replace those in their slots, and are not appended */

    /* For each node. */
    wire *values;
    node_state *states;
    bool *needed;

    rotary_table *tables; /* for each rotary */
} lowering;

/* Lowers the nodes that a head needs, and returns its result. If `rows` is not 0, that holds
 * only these tokens' rows. */
wire lower_head(lowering *l, head_kind wanted, wire rows);
/* The same for every row, from the values that an earlier head has left. */
wire lower_further_head(lowering *l, head_kind wanted);

wire use_weight(lowering *l, weight_id id, initializer_form form, element type);
/* x · matrixᵀ + bias, computed in this type. */
wire lower_linear(lowering *l, wire x, weight_id matrix, weight_id bias, element type);
/* x + y, in float32 unless both are half. */
wire mixed(circuit *c, const char *name, wire x, wire y);

/* ---- attention.c ---- */

/* From a row for each token to [batch, heads, length, head size]. */
wire split_heads(lowering *l, value_id x, size_t head_size, element type);
/* Whether a value is the queries or keys of an attention whose scores stay float32. */
bool feeds_sharp_attention(const graph *model, value_id x);
/* Of a head of the keys (0) or of the values (1). */
static inline size_t cached_size(const attention *options, size_t part) {
    return part ? options->value_size : options->head_size;
}

/* The first attention to read the keys that this one reads. It holds their node_state. */
value_id cache_holder(const graph *model, value_id x);
wire lower_attention(lowering *l, value_id x);
wire lower_additive_attention(lowering *l, const graph_node *subject);

/* ---- experts.c ---- */

wire lower_route(lowering *l, const graph_node *subject, wire logits);
/* `route` may be none. */
wire lower_grouped_linear(lowering *l, const graph_node *subject, wire x, wire route);
wire lower_weighted_sum(lowering *l, const graph_node *subject, wire parts, wire route);

/* ---- rotation.c ---- */

wire lower_rotation(lowering *l, const graph_node *subject, wire x);

/* ---- lstm.c ---- */

wire lower_lstm(lowering *l, value_id x);
