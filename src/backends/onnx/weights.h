/* The weights that an export's graphs use, each once, and how they get from the checkpoint into a
 * file. They are never held in memory. */
#pragma once

#include "backends/onnx/circuit.h"
#include "base/output.h"
#include "graph/weight.h"

typedef enum initializer_form {
    FORM_MATRIX, /* the rows of a stack's matrices follow each other */
    FORM_STACK,
    FORM_VECTOR,
    FORM_LSTM /* one direction's matrix, with its four gates in ONNX's order */
} initializer_form;

typedef struct stored_weight {
    const char *name; /* unlike any other's */
    weight view;
    initializer_form form;
    element type;
    size_t size;   /* in bytes */
    bool external; /* in the weights file, rather than in each graph that uses it */
    size_t offset; /* there */
} stored_weight;

/* A zeroed one is empty. */
typedef struct weight_store {
    arena memory;
    ARRAY(stored_weight) all;
} weight_store;

void weight_store_free(weight_store *store);

/* The wire that gives a weight to a circuit. */
wire weight_store_use(weight_store *store, circuit *c, weight view, initializer_form form,
                      element type);
shape stored_weight_shape(const stored_weight *stored);
/* Which of PyTorch's gates (input, forget, candidate, output) is the one in this place in ONNX. */
size_t lstm_gate_at(size_t place);

/* A file that weights go into, and who hears how far they have got. */
typedef struct weight_sink {
    file_writer file;
    lq_progress_callback progress; /* may be NULL */
    void *user;
    size_t written, total; /* bytes of weights, over all files */
} weight_sink;

/* Appends a weight's values. One that float16 can't hold is refused by name. */
lq_status stored_weight_write(const stored_weight *stored, weight_sink *out, lq_error *error);
/* Appends it to a weights file and makes it external, unless it is that already or is small. */
lq_status stored_weight_move_out(stored_weight *stored, weight_sink *out, lq_error *error);
