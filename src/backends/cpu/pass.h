/* What the CPU back end's files share: an engine, a session, and one pass over a batch. */
#pragma once

#include "backends/common/plan.h"
#include "backends/cpu/adapted.h"
#include "backends/cpu/linear.h"
#include "backends/cpu/page_memory.h"

/* How one head is computed. */
typedef struct cpu_program {
    plan order;
    buffer_plan buffers;
} cpu_program;

typedef struct cpu_engine {
    engine base;
    const graph *network;
    kernels set;
    lq_precision precision;
    matrix *matrices; /* for each weight; blank unless a linear layer uses it */
    float **vectors;  /* likewise, for biases, gains and small tables */
    region packed;    /* empty if the matrices lie in a file */
    size_t spilled;
    arena memory;
    cache_layout layout;
    cpu_program programs[HEAD_KINDS];
} cpu_engine;

extern const backend cpu_backend;
void cpu_close(engine *model);

/* Rows that attend to the same keys, or that one recurrence runs over. */
typedef struct row_group {
    sequence *state;
    size_t first;
    size_t count;
    size_t first_task;
    size_t first_page; /* of a long source's keys and values, in the pass's shared memory */
} row_group;

/* A token's place in its sequence. */
typedef struct token_place {
    sequence *state;
    size_t index;
} token_place;

typedef struct pass {
    const cpu_engine *model;
    const kernels *set;
    const graph_node *nodes;
    const cpu_program *program;
    const batch *work;
    const page_memory *pages;
    pool *workers;
    size_t rows;         /* tokens, and after STEP_NARROW outputs */
    size_t most_keys;    /* that any token attends to */
    size_t matmul_tasks; /* the most that the latest matmul could be cut into */
    /* These lie in the session's memory. */
    char **scratch; /* for each thread */
    float **slots;
    token_place *places;   /* for each token */
    row_group *row_groups; /* one for each segment */
    float **angles;        /* for each rotary: for each token, its cosines and then its sines */
    char *prepared;        /* a linear layer's input */
    float *shared;         /* scratch for all the threads of one op */
    float *alignments;     /* for each token, padded_width(most_keys) */
    adapted_rows adapted;
} pass;

/* Space for whole vectors, at a distance that does not put every row in one cache set. */
static inline size_t padded_width(size_t width) {
    return (divide_up(width, LANES) | 1) * LANES;
}

static inline size_t stride_of(const pass *run, value_id x) {
    return run->program->buffers.slots.items[run->program->buffers.slot_of[x]].stride;
}

static inline float *row_of(const pass *run, value_id x, size_t row) {
    return run->slots[run->program->buffers.slot_of[x]] + row * stride_of(run, x);
}

static inline operand rows_from(const pass *run, value_id x, size_t row) {
    return (operand){row_of(run, x, row), stride_of(run, x)};
}

static inline layer layer_of(const pass *run, value_id x) {
    const weight_id *weights = run->nodes[x].weights;
    return x ? (layer){.weights = &run->model->matrices[weights[0]],
                       .bias = run->model->vectors[weights[1]]}
             : (layer){0};
}

/* Where an OP_CACHE node's rows lie in their pages. */
static inline const cached *cache_of(const pass *run, value_id x) {
    return &run->model->layout.states[run->nodes[x].state];
}

/* Stores one head of a row of an OP_CACHE node. */
static inline void store_head(const pass *run, value_id x, size_t row, size_t head) {
    const token_place *place = &run->places[row];
    const cached *state = cache_of(run, x);
    char *page =
        page_address(pages_of(run->pages, place->state, state), place->index / PAGE_TOKENS);
    cache_store(run->set, state, cached_head(state, page, head), place->index,
                row_of(run, run->nodes[x].inputs[0], row) + head * state->head_size);
}

/* The row that a node keeps for a sequence. */
static inline float *recurrent_state(const pass *run, value_id x, const sequence *owner) {
    const cached *kept = cache_of(run, x);
    return (float *)(page_address(pages_of(run->pages, owner, kept), 0) + kept->place.offset);
}

/* Hands out parts of a region. Without one, it only adds up their sizes. */
typedef struct bump_allocator {
    char *memory;
    size_t used;
} bump_allocator;

static inline void *bump(bump_allocator *from, size_t count, size_t size) {
    char *part = from->memory ? from->memory + from->used : NULL;
    // A vector that is read at the end of a row may reach a little past it.
    from->used += round_up(count * size, CACHE_LINE) + CACHE_LINE;
    return part;
}

/* Finds `most_keys`, and lays out the pass in `memory`, which grows as needed. False if not. */
bool pass_allocate(pass *run, region *memory);

/* Whether a step can run on some rows without waiting for the others. */
bool step_is_local(const step *planned);
/* Runs steps that are all local, each thread taking its rows through every one. */
void run_local_steps(const pass *run, const step *steps, size_t count);

void route_row(const pass *run, const graph_node *subject, const float *logits, float *route);

/* Returns the most tasks that its matmul could be cut into. */
size_t run_grouped(const pass *run, const step *planned);
size_t grouped_scratch_bytes(void);
size_t grouped_shared_bytes(const pass *run, const step *planned, size_t rows);

/* The ops that mix rows, and the scratch that they need: for each thread, and shared. */
void run_attention(const pass *run, value_id x, bool stores);
void run_additive_attention(const pass *run, value_id x);
void run_lstm(const pass *run, value_id x);
void run_convolution(const pass *run, value_id x);
void run_linear_attention(const pass *run, value_id x);
size_t attention_scratch_bytes(const graph_node *subject);
size_t attention_shared_bytes(const pass *run, value_id x);
size_t lstm_shared_bytes(const graph_node *subject, size_t segments);
