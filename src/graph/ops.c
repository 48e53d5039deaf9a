/* The table of ops. Whatever treats ops by their kind reads it, or switches over all of them. */
#include "graph/graph.h"

static const op_traits table[] = {
    [OP_NONE] = {.name = "none"},
    [OP_EMBED] = {.name = "embed", .least_weights = 1, .most_weights = 1, .reads_tokens = true},
    [OP_LINEAR] =
        {.name = "linear", .inputs = 1, .least_weights = 1, .most_weights = 2, .multiplies = true},
    [OP_NORM] = {.name = "norm", .inputs = 1, .least_weights = 1, .most_weights = 2},
    [OP_ACTIVATE] = {.name = "activate", .inputs = 1},
    [OP_ADD] = {.name = "add", .inputs = 2},
    [OP_MULTIPLY] = {.name = "multiply", .inputs = 2},
    [OP_AFFINE] = {.name = "affine", .inputs = 1},
    [OP_CLAMP] = {.name = "clamp", .inputs = 1},
    [OP_SLICE] = {.name = "slice", .inputs = 1},
    [OP_CONCAT] = {.name = "concat", .inputs = 2},
    [OP_ROTATE] = {.name = "rotate", .inputs = 1, .reads_tokens = true},
    [OP_CACHE] = {.name = "cache", .inputs = 1, .mixes_rows = true},
    [OP_ATTEND] = {.name = "attention",
                   .inputs = 5,
                   .optional_inputs = 2,
                   .most_weights = 2,
                   .mixes_rows = true},
    [OP_ATTEND_ADDITIVE] = {.name = "additive attention",
                            .inputs = 3,
                            .least_weights = 1,
                            .most_weights = 1,
                            .mixes_rows = true},
    [OP_LSTM] = {.name = "lstm",
                 .inputs = 1,
                 .least_weights = 1,
                 .most_weights = 2,
                 .multiplies = true,
                 .mixes_rows = true},
    [OP_ROUTE] = {.name = "route", .inputs = 1, .most_weights = 2},
    [OP_GROUPED_LINEAR] = {.name = "grouped linear",
                           .inputs = 2,
                           .optional_inputs = 1,
                           .least_weights = 1,
                           .most_weights = 2,
                           .multiplies = true},
    [OP_WEIGHTED_SUM] = {.name = "weighted sum", .inputs = 2},
    [OP_CONVOLVE] = {.name = "convolution",
                     .inputs = 1,
                     .least_weights = 1,
                     .most_weights = 2,
                     .mixes_rows = true},
    [OP_ATTEND_LINEAR] = {.name = "linear attention",
                          .inputs = 5,
                          .least_weights = 1,
                          .most_weights = 2,
                          .mixes_rows = true},
};

_Static_assert(COUNT_OF(table) == OPS, "every op has a row");

const op_traits *op_traits_of(op_kind kind) {
    return &table[kind];
}
