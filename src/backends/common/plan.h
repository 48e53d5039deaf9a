/* One head of a graph as a list of steps, for any back end to run or to fuse further. Linear layers
 * take in the ops that follow them, which changes no bit. Immutable once made. */
#pragma once

#include "backends/common/buffers.h"
#include "graph/graph.h"

enum { STEP_MOST_PARTS = 3 };

typedef enum step_kind {
    STEP_ROWS,    /* `subject`, an op that works on each row alone */
    STEP_ANGLES,  /* each token's cosines and sines under `rotary` */
    STEP_STORE,   /* `subject`, an OP_CACHE */
    STEP_PREPARE, /* converts `subject` for the linear step that follows */
    STEP_LINEAR,  /* `parts`, which all read `subject` */
    STEP_GROUPED, /* the one of `parts`, an OP_GROUPED_LINEAR that reads `subject`; no addend */
    STEP_MIX,     /* `subject`, any other op that mixes rows */
    STEP_NARROW,  /* keeps only the rows whose result is wanted; a plan has one */
} step_kind;

/* result = activate(main) · factor + addend, where `main` and `factor` are linear layers. */
typedef struct fusion {
    value_id main;
    activation activate;
    value_id factor; /* may be none */
    value_id addend; /* may be none */
    value_id result;
} fusion;

typedef struct step {
    step_kind kind;
    value_id subject;
    rotary_id rotary;
    weight_id reader; /* the first matrix to read `subject`, in a step that has one */
    bool stores;      /* an attention that first does the work of its two OP_CACHE nodes */
    fusion parts[STEP_MOST_PARTS];
    size_t part_count;
} step;

/* What the planner asks of a back end. */
typedef struct plan_rules {
    const void *context;
    /* Whether two matrices can be in one step. NULL: any two can. */
    bool (*share_input)(const void *context, weight_id a, weight_id b);
    /* Whether a matrix wants a STEP_PREPARE. NULL: none does. */
    bool (*needs_prepare)(const void *context, weight_id matrix);
    /* Whether the first attention to read keys and values stores them, with no STEP_STORE. */
    bool attention_stores;
} plan_rules;

/* How the head uses a value. */
typedef struct value_use {
    uint32_t count; /* as an input; the head's result has 2 more, so that it is never fused away */
    value_id first; /* the first and the last node that read it */
    value_id last;
} value_use;

typedef struct plan {
    ARRAY(step) steps;
    value_use *uses; /* for each value */
    value_id result;
    value_id narrow_after; /* later nodes run only on the wanted rows */
} plan;

/* `made` starts zeroed, and needs plan_free even after a failure. */
lq_status plan_make(const graph *network, head_kind head, const plan_rules *rules, plan *made,
                    lq_error *error);
void plan_free(plan *made);

/* The values that a step reads and writes. Caches are not among them. */
step_operands step_operands_of(const graph *network, const step *planned);
/* buffers_assign for the steps as they are. `stride` gives that of a value of some width. */
lq_status plan_buffers(const graph *network, const plan *program, size_t (*stride)(size_t width),
                       buffer_plan *made, lq_error *error);
