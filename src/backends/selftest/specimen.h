/* A specimen is a small graph with seeded weights, and the streams of tokens to run through it.
 *
 * A failure to build is remembered, and later calls do nothing, so ask specimen_finish once. */
#pragma once

#include "graph/graph.h"

enum { SPECIMEN_STREAMS = 3, SPECIMEN_WORDS = 93, SPECIMEN_TYPES = 3 };

typedef struct specimen {
    graph network;
    head_kind head;
    size_t lengths[TOKEN_SIDES][SPECIMEN_STREAMS];
    uint64_t random;
    lq_status status;
} specimen;

/* The first stream has this many tokens on each side, and the others a third as many, or one. */
void specimen_start(specimen *self, size_t source_tokens, size_t target_tokens);
/* Makes `result` the value of `head`, and verifies the graph. */
lq_status specimen_finish(specimen *self, head_kind head, value_id result, lq_error *error);
void specimen_free(specimen *self);

/* ---- Tokens ---- */

int32_t specimen_input(token_side side, token_input input, size_t stream, size_t token);
/* One more than any position of the stream. It is the live length of all its tokens. */
size_t specimen_reach(const specimen *self, token_side side, size_t stream);

/* ---- Weights ---- */

/* How a matrix lies in its tensor. */
typedef enum weight_layout {
    LAYOUT_DENSE,
    LAYOUT_STRIDED,
    LAYOUT_TRANSPOSED,
    LAYOUT_INTERLEAVED, /* its rows must be a multiple of 3 */
    LAYOUT_UNALIGNED,
} weight_layout;

typedef struct weight_form {
    dtype type;                /* f32, f16, bf16 or f64 */
    const code_scheme *scheme; /* or else what it is quantized in */
    bool shuffled;             /* whether its columns are then stored in another order */
    weight_layout layout;
} weight_form;

weight specimen_matrix(specimen *self, weight_form form, size_t rows, size_t columns,
                       float deviation);
/* In one tensor, or `apart`, with each matrix in its own. Their products keep a deviation near 1.
 */
weight specimen_stack(specimen *self, weight_form form, size_t count, size_t rows, size_t columns,
                      bool apart);
weight specimen_vector(specimen *self, size_t size, float mean, float deviation);

/* ---- Nodes ---- */

value_id specimen_node(specimen *self, graph_node added, weight first, weight second);
value_id specimen_op(specimen *self, graph_node added);
value_id specimen_pair(specimen *self, op_kind kind, value_id a, value_id b);
size_t specimen_width(const specimen *self, value_id x);
state_id specimen_state(specimen *self, graph_state added);
/* Plain, dynamic or LongRoPE, whose original context is 10 tokens. */
rotary_id specimen_rotary(specimen *self, rotary_kind kind, size_t width, bool interleaved,
                          double base);

/* Rows of deviation 1, from a table of their own. */
value_id specimen_rows(specimen *self, token_side side, size_t width);
/* These keep a deviation near 1. */
value_id specimen_linear(specimen *self, value_id x, size_t width, weight_form form, bool biased);
value_id specimen_norm(specimen *self, value_id x, size_t group, bool centered, bool biased);
value_id specimen_activate(specimen *self, value_id x, activation kind);
value_id specimen_rotate(specimen *self, value_id x, rotary_id rope, size_t head_size,
                         size_t first_channel);
value_id specimen_cache(specimen *self, value_id x, state_content content, size_t head_size,
                        size_t window);
enum { WITH_SINKS = 1, WITH_POSITION_PRODUCTS = 2 };

/* Caches the keys and values if the queries are of target tokens. It gives the options their
 * scale, and their buckets if they have a reach. */
value_id specimen_attend(specimen *self, value_id queries, value_id keys, value_id values,
                         attention options, unsigned extras);
value_id specimen_lstm(specimen *self, value_id gates, weight_form form, bool biased, bool reverse);
/* Each of the two weights is left out unless it is asked for. */
value_id specimen_route(specimen *self, value_id logits, routing options, bool biased, bool scaled);
/* `matrices` is a stack. `route` may be none. */
value_id specimen_grouped(specimen *self, value_id x, value_id route, weight matrices, bool biased);
value_id specimen_convolve(specimen *self, value_id x, size_t taps, activation kind, bool biased);
/* It draws its own steps and rates. */
value_id specimen_attend_linearly(specimen *self, value_id queries, value_id keys, value_id values,
                                  linear_attention options, bool skips);
