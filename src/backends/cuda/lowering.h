/* What the files that make a program share. A value is made only in the forms that somebody asks
 * for. Until then it may wait as slices that are yet to be added, or as heads that are yet to be
 * rotated, and the instruction that computes it can still be told where to write. That is how ops
 * fuse. After a failed allocation, calls go on harmlessly, and `out_of_memory` tells. */
#pragma once

#include "backends/common/plan.h"
#include "backends/cuda/program.h"

typedef struct value_forms {
    bool narrowed;
    rows_ref floats; /* perhaps in slices */
    rows_ref addend; /* that is yet to be added to them */

    /* If there is a source, the value is its heads after these two nodes. Either may be none. */
    value_id source, norm, rotation;
    size_t head_size;

    rows_ref operand, offsets;
    smoothing smoothed;               /* as the operand is */
    rows_ref sorted[GROUPED_KERNELS]; /* a route's products */

    size_t maker;       /* the instruction that computes it, counted from 1; or 0 */
    size_t maker_place; /* which of its `writes` would take the floats */
    bool takes_operand; /* whether the maker, a matmul or attention, can write one in their place */
} value_forms;

typedef struct lowering {
    const lowering_rules *rules;
    const graph_node *nodes;
    device_weights *weights;
    plan order;
    program *made;
    value_forms *forms;        /* for each value */
    value_id last_elementwise; /* what the last instruction makes, if later ops may join it */
    bool narrowed;
    bool out_of_memory;
    instruction spare; /* stands in for one that found no room */
} lowering;

/* ---- forms.c ---- */

/* Valid until the next call. */
instruction *emit(lowering *self, instruction added);
rows_ref new_temporary(lowering *self, size_t row_bytes);
rows_ref new_floats(lowering *self, size_t width, int slices);
/* Gives x new floats, for the next instruction to write. */
rows_ref define_floats(lowering *self, value_id x);
/* Makes the last instruction x's maker. */
void define_lazily(lowering *self, value_id x, size_t place, bool takes_operand);

/* Each of these may emit instructions, so call them before emitting the one that reads. */
rows_ref floats_of(lowering *self, value_id x);
/* The same, but perhaps in slices. */
rows_ref slices_of(lowering *self, value_id x);
/* x's floats, with zeros after each head up to a multiple of `alignment`. */
rows_ref padded_heads(lowering *self, value_id x, size_t head_size, size_t alignment);
/* Sets x's `operand` and `offsets`, for this many of its uses. */
void make_operand(lowering *self, value_id x, smoothing smoothed, size_t uses);
/* Emits an instruction that writes x's floats, and reads those of the inputs that it yet lacks. */
void emit_plainly(lowering *self, value_id x, instruction added);
/* Emits a RUN_FINISH that adds up x. */
instruction *emit_finish(lowering *self, value_id x);
/* Adds x to a RUN_HEADS that is yet to be emitted. The caller says where the tensor goes. */
head_tensor *add_heads(lowering *self, instruction *heads, value_id x, size_t head_size);

/* ---- lower_linear.c ---- */

/* The linear layers of one matmul. */
typedef struct tiled_layers {
    value_id linears[TILED_MOST_PARTS];
    size_t count;
    bool gated;
    activation_curve curve;
} tiled_layers;

/* These two ask for the weights. The instruction has no operands yet, and the part no biases. */
instruction matmul_of(lowering *self, const tiled_layers *layers, bool may_slice);
exact_part exact_part_of(lowering *self, const fusion *fused);
/* Makes the result, but for its addend, from layers that are already there. */
void emit_activation(lowering *self, const fusion *fused);
void emit_linear(lowering *self, const step *planned);

/* ---- lower_experts.c ---- */

void emit_route(lowering *self, value_id x);
void emit_grouped(lowering *self, const fusion *fused);
void emit_weighted_sum(lowering *self, value_id x);

/* ---- lower_mixing.c ---- */

void emit_store(lowering *self, value_id x);
void emit_attention(lowering *self, value_id x, bool stores);
void emit_additive_attention(lowering *self, value_id x);
void emit_lstm(lowering *self, value_id x);
void emit_convolution(lowering *self, value_id x);
void emit_linear_attention(lowering *self, value_id x);
