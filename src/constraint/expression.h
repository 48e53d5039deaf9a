/* Sets of byte strings, as expressions: regular ones with intersection and complement, and rules
 * that may refer to each other.
 *
 * What may follow a byte is again an expression, its Brzozowski derivative. Equal expressions have
 * one number, so a table of them is an automaton that is built as it is walked, and all that a
 * reader of any grammar has to remember is one number.
 *
 * A table is for one thread at a time. Its first failure is kept, and from then on every call gives
 * EXPR_NOTHING, so a caller builds freely and asks expr_status once. */
#pragma once

#include "base/array.h"
#include "base/buffer.h"

typedef uint32_t expr;

enum {
    EXPR_NOTHING,  /* no string */
    EXPR_EMPTY,    /* the empty string */
    EXPR_ANY_BYTE, /* one byte */
    EXPR_ANYTHING  /* every string */
};

#define UNBOUNDED UINT32_MAX

typedef enum expr_kind {
    KIND_NOTHING,
    KIND_EMPTY,
    KIND_RANGE,    /* one byte from a to b */
    KIND_LITERAL,  /* the b bytes at place a of `literals` */
    KIND_CONCAT,   /* a, then b */
    KIND_EITHER,   /* a or b */
    KIND_REPEAT,   /* a, from b to c times */
    KIND_RULE,     /* a, which is set later */
    KIND_BOTH,     /* a and b */
    KIND_NOT,      /* all but a */
    KIND_MULTIPLE, /* the rest of a decimal multiple of a, after the remainder b; c places remain */
    KIND_PRUNED    /* a, which is known to hold a string */
} expr_kind;

enum {
    /* It has an intersection or a complement in it, so only a search tells if it holds a string. */
    FLAG_DOUBTFUL = 1,
    FLAG_LIVE = 2, /* what that search found */
    FLAG_DEAD = 4,
    FLAG_FINITE = 8,
    FLAG_DERIVING = 16
};

enum { NO_STRING = UINT16_MAX, PAST_THE_POINT = 1 << 8 /* in a multiple's c */ };

typedef struct expression {
    uint32_t a, b, c;
    uint8_t kind;
    uint8_t flags;
    uint16_t shortest; /* none of its strings is shorter; 0 only if it has the empty one */
    uint32_t edges;    /* where its edges begin, or 0 until they are known */
    uint32_t visit;    /* the last traversal that met it */
} expression;

/* Any byte from `low` to `high` leaves `target` to be read. */
typedef struct edge {
    expr target;
    uint8_t low, high;
} edge;

typedef enum expr_failure {
    FAILURE_NONE,
    FAILURE_MEMORY,
    FAILURE_SIZE,
    FAILURE_WORK,
    FAILURE_DEPTH,
    FAILURE_LEFT_RECURSION
} expr_failure;

typedef struct expr_table {
    ARRAY(expression) nodes;
    expr *slots; /* a hash table of them */
    size_t slot_count;
    buffer literals;
    ARRAY(edge) edges; /* a node's ascend, and end with one whose target is EXPR_NOTHING */

    size_t most_nodes;
    size_t work_left; /* in steps of a few nanoseconds; whoever uses the table refills it */
    expr_failure failure;

    /* For traversals, which nest. */
    ARRAY(uint64_t) stack;
    ARRAY(expr) pending;
    uint32_t visits;
    size_t depth;
} expr_table;

/* Follow either with expr_table_free in any case. The copy has the same numbers. */
void expr_table_init(expr_table *table, size_t most_nodes, size_t work);
void expr_table_copy(expr_table *copy, const expr_table *table, size_t most_nodes, size_t work);
void expr_table_free(expr_table *table);
size_t expr_table_bytes(const expr_table *table);

/* A limit that was passed is LQ_ERROR_INPUT. */
lq_status expr_status(const expr_table *table, lq_error *error);
/* Keeps the failure unless there was one before, and gives EXPR_NOTHING. */
expr expr_fail(expr_table *table, expr_failure failure);

/* Takes from the work that is left. False if the table has failed. */
static inline bool expr_spend(expr_table *table, size_t work) {
    if (work > table->work_left)
        expr_fail(table, FAILURE_WORK);
    else
        table->work_left -= work;
    return !table->failure;
}

static inline bool expr_has_empty(const expr_table *table, expr x) {
    return table->nodes.items[x].shortest == 0;
}

/* Whether it holds no string. It must be pruned, and its rules settled. */
static inline bool expr_is_void(const expr_table *table, expr x) {
    return table->nodes.items[x].shortest == NO_STRING;
}

/* ---- expression.c: building ---- */

/* The node with exactly these parts. */
expr expr_intern(expr_table *table, expr_kind kind, uint32_t a, uint32_t b, uint32_t c);

expr expr_range(expr_table *table, uint8_t low, uint8_t high);
expr expr_literal(expr_table *table, span bytes);
expr expr_concat(expr_table *table, expr first, expr second);
expr expr_sequence(expr_table *table, const expr *parts, size_t count);
#define EXPR_SEQUENCE(table, ...)                     \
    expr_sequence(table, (const expr[]){__VA_ARGS__}, \
                  sizeof((const expr[]){__VA_ARGS__}) / sizeof(expr))
expr expr_either(expr_table *table, expr a, expr b);
expr expr_repeat(expr_table *table, expr x, uint32_t least, uint32_t most);

static inline expr expr_optional(expr_table *table, expr x) {
    return expr_either(table, x, EXPR_EMPTY);
}

static inline expr expr_string(expr_table *table, const char *string) {
    return expr_literal(table, span_from(string));
}

/* These four take no expression that has a rule in it. Pass what is built from them through
 * expr_prune before it is walked, or put in a rule. */
expr expr_both(expr_table *table, expr a, expr b);
expr expr_not(expr_table *table, expr x);
/* The strings in which no string of `x` occurs. */
expr expr_without(expr_table *table, expr x);
/* Among decimal numbers, the multiples of `factor` / 10^`places`. */
expr expr_multiple(expr_table *table, uint32_t factor, uint8_t places);

/* A rule holds nothing until it has been defined, and the table settled. */
expr expr_rule(expr_table *table);
void expr_define(expr_table *table, expr rule, expr body);
void expr_settle(expr_table *table);

/* ---- derivative.c: walking ---- */

/* Valid until the next call on the table. */
const edge *expr_edges(expr_table *table, expr x);
/* What is left to read after these bytes. */
expr expr_after(expr_table *table, expr x, span bytes);

static inline bool expr_matches(expr_table *table, expr x, span bytes) {
    expr rest = expr_after(table, x, bytes);
    return expr_has_empty(table, rest);
}

/* The same strings, with no edge that leads to a dead end. */
expr expr_prune(expr_table *table, expr x);
