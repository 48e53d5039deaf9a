/* A model as a graph of coarse ops. Architectures build it, back ends run it or write it out, and
 * neither knows the other. Immutable once built.
 *
 * Each node yields one value: rows × width floats, with a row for each token. A value is over
 * source tokens or over target tokens, as the embeddings it stems from are. An encoder has only
 * source tokens, a decoder only target tokens, and a translator both. A source is given whole, and
 * target tokens a few at a time, so whatever they read of other tokens lies in a declared state.
 * Nodes are listed in an order in which they can run. */
#pragma once

#include "base/activation.h"
#include "base/arena.h"
#include "base/array.h"
#include "base/size.h"
#include "graph/rotary.h"
#include "graph/weight.h"

/* Indices into a graph's arrays. Entry 0 of each is a blank that stands for none. */
typedef uint32_t value_id;
typedef uint32_t weight_id;
typedef uint32_t state_id;
typedef uint32_t rotary_id;

typedef enum token_side { SIDE_SOURCE, SIDE_TARGET } token_side;

/* What a caller gives for each token. */
typedef enum token_input {
    INPUT_IDS,
    INPUT_POSITIONS,
    INPUT_TYPES,
    INPUT_SHIFTED_IDS, /* of a source: a start token, and then all but its last */
} token_input;

enum { TOKEN_SIDES = SIDE_TARGET + 1, TOKEN_INPUTS = INPUT_SHIFTED_IDS + 1 };

/* ---- Ops ---- */

typedef enum op_kind {
    OP_NONE,
    OP_EMBED,  /* the row of weights[0] that a token input names */
    OP_LINEAR, /* inputs[0] · weights[0]ᵀ + weights[1] */
    OP_NORM,   /* with gain weights[0] and bias weights[1], over each group as wide as the gain */
    OP_ACTIVATE,
    OP_ADD,
    OP_MULTIPLY, /* inputs[1] may have one number for each row */
    OP_AFFINE,   /* inputs[0] · scale + offset, both scalars */
    OP_CLAMP,
    OP_SLICE,  /* `width` channels of inputs[0] */
    OP_CONCAT, /* inputs[0] and inputs[1], side by side */
    OP_ROTATE, /* each head by a rotary embedding, at the token's position */
    OP_CACHE,  /* appends each row to a paged state, which only attention may read */
    /* Queries, keys and values. Target tokens read two OP_CACHE nodes: of their own side (self
     * attention), or of the source (cross attention). Source tokens read plain values. */
    OP_ATTEND,
    /* softmax over j of weights[0] · tanh(inputs[0] + inputs[1][j]), applied to inputs[2]. Those
     * two are OP_CACHE nodes of the source. */
    OP_ATTEND_ADDITIVE,
    /* inputs[0] is the token's share of the four gates (input, forget, candidate, output), to which
     * hidden · weights[0]ᵀ + weights[1] is added. It starts from zero. On the target side, a
     * recurrent state holds the hidden row and then the cell. */
    OP_LSTM,
    /* From the experts' logits to a route: the ids of the chosen experts in ascending order, as
     * floats, and then their weights. See `routing`. */
    OP_ROUTE,
    /* Products with several matrices of the stack weights[0], side by side. inputs[1] is the route
     * that chooses them; without one, each is taken in turn. inputs[0] is as wide as a matrix's
     * input, or else has a part for each product. weights[1] has a row of biases for each matrix.
     */
    OP_GROUPED_LINEAR,
    /* The parts of inputs[0] times the weights of the route inputs[1], each product rounded, and
     * added in their order. */
    OP_WEIGHTED_SUM,
    /* A causal convolution of each channel over target tokens, and then an activation. weights[0]
     * has a row for each tap, earliest first. A sum is one chain of multiply-adds in that order,
     * from the bias weights[1] or else from 0. A recurrent state holds the earlier inputs. */
    OP_CONVOLVE,
    /* Target tokens' queries, keys, values, steps and rates: see `linear_attention`. */
    OP_ATTEND_LINEAR,
    OPS
} op_kind;

enum { NODE_INPUTS = 5, NODE_WEIGHTS = 2 };

typedef struct op_traits {
    const char *name;
    size_t inputs;
    size_t optional_inputs; /* how many of those, from the last, it may lack */
    size_t least_weights, most_weights;
    bool multiplies;   /* weights[0] is the matrix of a matmul */
    bool reads_tokens; /* it reads a token input */
    bool mixes_rows;   /* a row depends on other rows, or other rows on it through a state */
} op_traits;

const op_traits *op_traits_of(op_kind kind);

static inline const char *op_name(op_kind kind) {
    return op_traits_of(kind)->name;
}

/* Which keys of its own side a query sees. Zeroed, it sees all; cross attention has no other. */
typedef struct attention_mask {
    bool causal;   /* none after its own */
    size_t before; /* if not 0, this many up to its own, which counts: a sliding window */
    size_t after;  /* if not 0, this many from its own on, which counts */
} attention_mask;

/* A score is query · key · scale, then capped, then biased. */
typedef struct attention {
    size_t head_size;  /* the widths of queries and keys give the numbers of heads */
    size_t value_size; /* of each head of the values, and of the result */
    float scale;
    float softcap; /* if not 0, a score becomes softcap · tanh(score / softcap) */
    attention_mask mask;
    /* If not NULL, a score gains weights[0][buckets[reach + distance]][head], where distance is the
     * key's position less the query's, clamped to ±reach.
     *
     * Source tokens may have inputs[3] and inputs[4] in place of that table, each with a number for
     * every head and bucket. This is disentangled attention: before it is scaled, a product gains
     * the first at the query's row, and then the second at the key's. */
    const int32_t *buckets;
    size_t reach;
    /* weights[1], if there is one, holds a sink for each head: one more score, with no value. */
} attention;

enum { MOST_EXPERTS = 4096, MOST_TAPS = 16 };

/* An expert's score is the softmax or the sigmoid of its logit. Its rank is its logit under a
 * softmax, and otherwise its score plus weights[0], if there is one. NaN ranks as -infinity, and
 * ties go to the lowest id. Its weight is its score, normalized, times the scale, and then times
 * weights[1], if there is one. */
typedef struct routing {
    size_t chosen;
    bool sigmoid;
    bool normalized; /* by the sum of the chosen scores in ascending id, from 1e-20 */
    float scale;
    /* If not 0, the experts form this many equal groups, which rank by the sum of their two best
     * ranks. Only those in the best `kept_groups` can be chosen. */
    size_t groups, kept_groups;
} routing;

/* Gated DeltaNet and Mamba-2. A recurrent state holds a matrix S for each value head, of key size ×
 * value size, which starts from zero. Neighbouring heads may share a query and a key. Steps, rates
 * and the weights have one number for each value head. For each token:
 *
 *   decay = exp(step · weights[0])
 *   u = (value - (Sᵀ key) · decay) · rate, under the delta rule; otherwise value · rate
 *   S = key ⊗ u + S · decay, of which the first product is not rounded
 *   result = weights[1] · value + Sᵀ query, likewise; without weights[1], Sᵀ query
 *
 * Each element of a product with Sᵀ is one chain of multiply-adds from 0, in ascending order. The
 * form that works in chunks of tokens would tie the bits to where the chunks end. */
typedef struct linear_attention {
    size_t key_size, value_size;
    bool delta_rule;
} linear_attention;

typedef struct graph_node {
    op_kind kind;
    token_side tokens;
    size_t width;
    value_id inputs[NODE_INPUTS];
    weight_id weights[NODE_WEIGHTS];
    state_id state;   /* that it writes, if any */
    uint32_t layer;   /* from 1 on each side; 0 outside the layers */
    const char *name; /* of its first weight, or else of its module; never NULL */
    union {
        token_input index; /* OP_EMBED */
        struct {
            float epsilon;
            bool centered; /* layer norm; otherwise RMS norm */
            size_t group;  /* if not 0, groups are this wide, and the gain spans them all */
        } norm;
        activation activate; /* OP_ACTIVATE and OP_CONVOLVE */
        struct {
            float scale, offset;
        } affine;
        struct {
            float lowest, highest; /* either may be infinite */
        } clamp;
        size_t first_channel; /* OP_SLICE */
        size_t heads;         /* OP_CONCAT: if not 0, it joins this many pairs of heads */
        struct {
            rotary_id rotary;
            size_t head_size;
            size_t first_channel; /* of each head; those outside the rotary's width stand still */
        } rotate;
        attention attend;
        routing route;
        linear_attention attend_linear;
        bool reverse; /* OP_LSTM, on the source side: from the last token to the first */
    };
} graph_node;

/* ---- States: what a sequence keeps from step to step ---- */

typedef enum state_kind {
    STATE_PAGED,     /* a row for each token */
    STATE_RECURRENT, /* one row, which each token overwrites */
} state_kind;

/* A back end may lay out keys and values as attention reads them, and round them. */
typedef enum state_content { CONTENT_FLOATS, CONTENT_KEYS, CONTENT_VALUES } state_content;

typedef struct graph_state {
    state_kind kind;
    state_content content;
    token_side side;
    size_t width;
    size_t head_size; /* for CONTENT_FLOATS, the width */
    size_t window;    /* if not 0, a token reads only this many rows, its own included */
} graph_state;

/* ---- Heads: what a back end can be asked to compute ---- */

typedef enum head_kind {
    /* Of source tokens. */
    HEAD_HIDDEN,        /* the encoder's states */
    HEAD_POOLED,        /* the model's own vector for a text */
    HEAD_CLASSES,       /* class logits for a text */
    HEAD_TOKEN_CLASSES, /* and for each token */
    HEAD_SPANS,         /* the logits of an answer's start and end at each token */
    HEAD_WORDS,         /* the logits of the token in each place */
    HEAD_CROSS_CACHE,   /* each OP_CACHE of their side; it has no value */
    /* Of target tokens. Each computes every OP_CACHE of their side. */
    HEAD_LOGITS,         /* the logits of the token after each */
    HEAD_TARGET_HIDDEN,  /* a decoder's states */
    HEAD_TARGET_CLASSES, /* class logits for a text */
    HEAD_KINDS
} head_kind;

enum { TARGET_HEADS = (1 << HEAD_KINDS) - (1 << HEAD_LOGITS) };

static inline token_side head_side(head_kind head) {
    return TARGET_HEADS >> head & 1 ? SIDE_TARGET : SIDE_SOURCE;
}

/* At which of a text's tokens a head's value is read. A token is marked if its id is the mark. */
typedef enum row_rule {
    ROWS_NONE,
    ROWS_ALL,
    ROWS_MARKED,
    /* Each of the rest takes one row, which is the first if no other suits. */
    ROWS_FIRST,
    ROWS_FIRST_MARKED,
    ROWS_LAST_MARKED,
    ROWS_LAST_UNMARKED,
    ROWS_HIGHEST_ID,
} row_rule;

enum { NO_MARK = -1 };

typedef struct head_rows {
    row_rule rule;
    int32_t mark;
} head_rows;

static inline bool is_one_row(head_rows rows) {
    return rows.rule >= ROWS_FIRST;
}

/* Which row that is. */
size_t the_one_row(head_rows rows, const int32_t *ids, size_t count);

typedef struct graph_head {
    value_id value; /* none if the model lacks the head */
    head_rows rows;
} graph_head;

/* ---- The graph ---- */

typedef struct graph {
    arena memory; /* for what its arrays point to */
    ARRAY(graph_node) nodes;
    ARRAY(weight) weights;
    ARRAY(graph_state) states;
    ARRAY(rotary) rotaries;
    graph_head heads[HEAD_KINDS];
} graph;

/* Gives a zeroed graph its blank entries. This and the next three fail only for want of memory. */
lq_status graph_start(graph *model, lq_error *error);
/* The node takes its side, and if it has no width that too, from its first input. A weight with no
 * data is none, and one that the graph has already keeps its id, so that back ends hold it once. */
lq_status graph_add_node(graph *model, graph_node added, const weight weights[NODE_WEIGHTS],
                         value_id *id, lq_error *error);
lq_status graph_add_state(graph *model, graph_state added, state_id *id, lq_error *error);
lq_status graph_add_rotary(graph *model, const rotary *added, rotary_id *id, lq_error *error);
void graph_free(graph *model);

/* ---- rewrite.c: for a graph that is built, and not yet shared ---- */

/* Keeps the heads whose bits are set, and drops all that only others need. What is left keeps its
 * order. Fails only for want of memory. */
lq_status graph_keep_heads(graph *model, unsigned heads, lq_error *error);
/* Makes a decoder read a whole text at once, with no cache. Its tokens become source tokens, and
 * its states and classes the source's heads. Beside an encoder it reads INPUT_SHIFTED_IDS. It loses
 * its logits, and must have no recurrent state. */
lq_status graph_drop_caches(graph *model, lq_error *error);
/* The value that enters a layer on the way to a head, counting from 0; or none. */
lq_status graph_layer_input(const graph *model, head_kind head, size_t layer, value_id *found,
                            lq_error *error);

/* ---- Reading ---- */

/* Checks what this header says of shapes, sides and states, which back ends then rely on. */
lq_status graph_verify(const graph *model, lq_error *error);
/* Succeeds, or says what of the node it can't do. */
typedef lq_status node_check(const graph *model, value_id x, lq_error *error);
/* Fails at the first node that the check refuses, and names that node. */
lq_status graph_check_nodes(const graph *model, node_check *check, lq_error *error);

bool graph_has(const graph *model, head_kind head);
/* Bit (1 << head) for each that it has. */
unsigned graph_heads(const graph *model);
/* Whether it has a STATE_RECURRENT. */
bool graph_is_recurrent(const graph *model);
/* The first node of this kind on this side, or none. */
value_id graph_find(const graph *model, op_kind kind, token_side tokens);
/* The linear layer of HEAD_LOGITS, whose result may yet be scaled or capped; or none. */
value_id graph_logits_layer(const graph *model);
/* How many channels an OP_NORM normalizes together. */
size_t graph_norm_size(const graph *model, const graph_node *norm);
/* What an OP_CACHE node stores; any other value itself. */
value_id graph_uncached(const graph *model, value_id x);
/* Sets needed[i] for each node that the head computes, and clears it for the others. Target tokens
 * read the source's OP_CACHE nodes, and do not compute them. */
void graph_mark_needed(const graph *model, head_kind head, bool *needed);
/* The last needed node that mixes rows or reads tokens. Only wanted rows go past it. */
value_id graph_narrowing_point(const graph *model, const bool *needed);

/* Live lengths with equal regimes have identical frequencies in every rotary: see rotary.h. */
size_t graph_regime(const graph *model, size_t live_length);
/* Whether a row must be prefilled again when its live length grows like this. */
bool graph_restarts(const graph *model, size_t from, size_t to);
/* The first rotary after `after` whose regime can change, or none. */
rotary_id graph_varying_rotary(const graph *model, rotary_id after);

/* The keys that a query sees among `count`, as a range of their places. */
typedef struct key_range {
    size_t own; /* the query's own place */
    size_t begin;
    size_t end;
} key_range;

static inline key_range mask_range(attention_mask mask, size_t own, size_t count) {
    size_t after = mask.causal ? 1 : mask.after;
    return (key_range){.own = own,
                       .begin = mask.before && own >= mask.before ? own + 1 - mask.before : 0,
                       .end = after && after < count - own ? own + after : count};
}
