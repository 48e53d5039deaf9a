/* One head of a graph as a list of kernel launches. An instruction holds what of its kernel's
 * arguments is the same in every step, and names the rest. Immutable once made. */
#pragma once

#include "backends/common/buffers.h"
#include "backends/cuda/cache_layout.h"
#include "backends/cuda/coded.h"
#include "backends/cuda/exact_linear.h"
#include "backends/cuda/experts.h"
#include "backends/cuda/fused_rows.h"
#include "backends/cuda/matmul.h"
#include "backends/cuda/recurrent.h"
#include "backends/cuda/rows.h"
#include "backends/cuda/scans.h"
#include "backends/cuda/weights.h"

/* Rows that one instruction leaves for others: floats, perhaps in slices, or an operand. */
typedef struct temporary {
    size_t row_bytes;
    int stride; /* in floats */
    int slices;
    bool narrowed; /* it has a row for each output, and not for each token */
} temporary;

/* A temporary from some column on. The id 0 stands for none. */
typedef struct rows_ref {
    uint32_t id;
    int column;
} rows_ref;

enum { INSTRUCTION_OPERANDS = NODE_INPUTS };

/* What each kind has in `reads` and `writes`. Any that is not named here comes first. */
enum {
    READS_INPUT = 0,
    READS_ADDEND = 1,   /* and an exact linear layer's other parts' after it */
    READS_SECOND = 1,   /* of a node's inputs, as a factor or a route is */
    READS_PRODUCTS = 2, /* of a grouped layer, from a RUN_SORT */
    READS_OFFSETS = 3,  /* of a matmul: see matmul_arguments */
    WRITES_FLOATS = 0,
    WRITES_NORMALIZED = 1,
    WRITES_OPERAND = 2,
    WRITES_OFFSETS = 3,
};

typedef enum instruction_kind {
    RUN_EMBED,
    RUN_NORM,
    RUN_ELEMENTWISE,
    RUN_CONCAT,
    RUN_FINISH,
    RUN_HEADS, /* reads and writes a temporary for each tensor; one that it caches writes none */
    RUN_MATMUL,
    RUN_EXACT_LINEAR, /* writes one for each part */
    RUN_CODED_LINEAR, /* likewise, and has an `exact` */
    RUN_ATTENTION,
    RUN_ADDITIVE,
    RUN_LSTM,
    RUN_ROUTE,
    RUN_SORT,
    RUN_GROUPED,       /* has a `matmul` */
    RUN_EXACT_GROUPED, /* has an `exact` */
    RUN_CODED_GROUPED, /* likewise */
    RUN_WEIGHTED_SUM,
    RUN_CONVOLVE,
    RUN_LINEAR_ATTENTION, /* reads its node's inputs, in their order */
    INSTRUCTION_KINDS
} instruction_kind;

typedef enum grouped_kernel {
    GROUPED_TILED,
    GROUPED_EXACT,
    GROUPED_CODED,
    GROUPED_KERNELS
} grouped_kernel;

typedef struct instruction {
    instruction_kind kind;
    bool narrowed; /* it runs on the outputs' rows */
    rows_ref reads[INSTRUCTION_OPERANDS];
    rows_ref writes[INSTRUCTION_OPERANDS];
    size_t shape;     /* of either linear kind: its index in `shapes` */
    coded_use coded;  /* of the two coded kinds */
    value_id follows; /* the route that it makes, or whose ids it takes for indices; or none */
    union {
        struct {
            embed_arguments job;
            token_input index;
        } embed;
        norm_arguments norm;
        elementwise_arguments elementwise;
        concat_arguments concat;
        struct {
            finish_arguments job;
            bool normalizes;
            bool gathers; /* it reads the tokens' rows, and writes the outputs' */
        } finish;
        struct {
            heads_arguments job;
            rotary_id rotaries[HEADS_TENSORS];
            page_set pages[HEADS_TENSORS];
        } heads;
        struct {
            matmul_arguments job;
            int bits;
        } matmul;
        exact_linear_job exact;
        struct {
            attention_arguments job;
            page_set pages;
            size_t sharing; /* its index in `sharings` */
        } attention;
        struct {
            additive_arguments job;
            page_set pages;
        } additive;
        struct {
            exact_layer recurrent;
            float_format format;
            int width;
            bool reverse;
            size_t index; /* in `recurrences` */
        } lstm;
        route_arguments route;
        struct {
            product_list products;
            grouped_kernel kernel; /* whose blocks it makes */
        } sort;
        weighted_arguments weighted;
        convolve_arguments convolve;
        linear_attention_arguments linear_attention;
    };
} instruction;

enum { SHAPE_NAME_SIZE = 64 };

/* Linear instructions of one shape take one tiling. */
typedef struct linear_shape {
    char name[SHAPE_NAME_SIZE];
    size_t first; /* instruction */
    size_t weight_bytes;
} linear_shape;

typedef struct program {
    ARRAY(instruction) instructions;
    ARRAY(temporary) temporaries;
    buffer_plan buffers; /* for the temporaries, with strides in bytes */
    rows_ref result;
    size_t result_width;

    /* What a step must provide for. */
    ARRAY(linear_shape) shapes;
    ARRAY(size_t) sharings;      /* the numbers of query heads that share a key head */
    ARRAY(state_id) recurrences; /* for each LSTM; none on the source side */
    ARRAY(rotary_id) rotaries;
    size_t scratch_page_bytes; /* of an encoder's keys and values */
    page_set scanned;          /* the pages of the states that scans keep; 0 if there are none */
    bool aligns;
} program;

/* How a model is to be run. The arrays have an entry for each weight. */
typedef struct lowering_rules {
    const graph *network;
    const cuda_layout *layout;
    bool exact;
    const int *bits; /* of its tiles, or 0 for a matrix that is coded or exact */
    const coded_use *coded;
    const smoothing *smoothed;
    device_weights *weights;
} lowering_rules;

/* `made` starts zeroed, and needs program_free even after a failure. */
lq_status program_lower(const lowering_rules *rules, head_kind head, program *made,
                        lq_error *error);
void program_free(program *made);
