/* The arithmetic of a forward pass, as one table of functions for each instruction set.
 *
 * Every set gives the same bits, for the same `short_sum`, unless a multiplier
 * `rounds_its_own_way`. The kernels in generic/ are written once, over a vector of LANES floats
 * that each header in vector/ implements; the portable one defines what each operation means.
 * Kernels keep no state, allocate nothing and can't fail. */
#pragma once

#include "base/activation.h"
#include "base/machine.h"
#include "kernels/panel.h"

/* output[row][column] = Σ input[row][k] · panel[k][column], as one chain in ascending k: of fused
 * multiply-adds, or for an integer format of its groups' exact sums. Whole vectors are written, so
 * output rows need room for `columns` rounded up to LANES. */
typedef struct product {
    const void *input;   /* as the format's `prepare` leaves it */
    size_t input_stride; /* in bytes */
    size_t rows;
    const void *panel;
    size_t panel_stride; /* for PANEL_F32 and PANEL_F16: bytes from one k to the next; 0: dense */
    size_t depth;
    size_t columns;      /* at most PANEL */
    size_t first_vector; /* the columns before it are left alone */
    float *output;
    size_t output_stride; /* in floats */
    bool resume;          /* continue the chains that `output` holds */
    const void *start;    /* or else begin them at a float for each row, spaced as the input's */
    const void *next;     /* memory to prefetch meanwhile, or NULL */
    size_t next_bytes;
    const code_scheme
        *scheme;         /* of a coded panel, whose products neither resume nor have a start */
    const float *scales; /* for PANEL_SHORTS: what each column is multiplied by; may be NULL */
} product;

/* A row of input for a matmul. Only formats whose inputs are bytes heed the last fields. */
typedef struct preparation {
    const float *row;
    size_t depth;
    void *prepared;
    const float *factors;  /* that the row is first multiplied by; may be NULL */
    size_t short_sum;      /* the multiplier's */
    const uint32_t *order; /* for a coded panel, the place in the row of each k; may be NULL */
} preparation;

/* The matmul of one panel format, with the packer and the form of input that go with it. */
typedef struct multiplier {
    /* Stores one vector of columns. `tile` is [k][LANES], filled to panel_depth(depth), which is at
     * most one block; it is overwritten. `panel` points at the block, which for bf16 is still
     * plain. NULL for a coded format. */
    void (*pack)(float *tile, size_t depth, size_t vector, void *panel);
    /* Converts a row of input; NULL if it stays as it is. */
    void (*prepare)(const preparation *work);
    /* The size of the first `depth` values of a prepared row. */
    size_t (*input_bytes)(size_t depth);
    void (*multiply)(const product *work);
    /* Runs its multiplying instruction alone, and returns the number of operations. */
    double (*spin)(size_t rounds);
    /* For many rows, with the same bits; NULL if there is nothing to gain. If there is an `expand`,
     * it takes the panel as that decodes it, which is no larger than a PANEL_F32 of whole groups.
     */
    void (*multiply_many)(const product *work);
    void (*expand)(const void *panel, size_t depth, void *expanded);
    /* How many products it adds up in 16 bits: 0, 4 or 8. Inputs are made small enough for that. */
    size_t short_sum;
    bool rounds_its_own_way; /* as its instruction does, but alike for any number of rows */
} multiplier;

/* `scratch` has room for the expanded panel. */
static inline void multiply_panel_with(const multiplier *kernel, bool many_rows, product work,
                                       void *scratch) {
    many_rows &= kernel->multiply_many != NULL;
    if (many_rows && kernel->expand) {
        kernel->expand(work.panel, work.depth, scratch);
        work.panel = scratch;
    }
    (many_rows ? kernel->multiply_many : kernel->multiply)(&work);
}

/* Rows of floats. A stride of 0 repeats one row. */
typedef struct operand {
    const float *data;
    size_t stride;
} operand;

/* output = activate(input + bias) · factor + addend, each step rounded, and skipped if its data is
 * NULL. The output may be any of the operands. */
typedef struct combination {
    size_t rows;
    size_t columns;
    operand input;
    const float *bias;
    activation activate;
    operand factor;
    operand addend;
    float *output;
    size_t output_stride;
} combination;

typedef struct normalization {
    size_t width;
    bool centered; /* layer norm; otherwise RMS norm */
    float epsilon;
    const float *gain;
    const float *bias; /* may be NULL */
} normalization;

/* Turns pairs of channels: (i, i + pairs), or (2i, 2i + 1) if interleaved. */
typedef struct rotation {
    size_t pairs;
    bool interleaved;
    const float *cosines;
    const float *sines;
} rotation;

/* One token's sums, for some channels. */
typedef struct convolution {
    size_t channels;
    size_t taps;
    const float *const *inputs;            /* a row for each tap */
    operand weights;                       /* likewise */
    const float *bias;                     /* may be NULL */
    const float *next_input, *next_output; /* rows to prefetch, or NULL */
} convolution;

/* One query's scores for whole pages of keys, which become the inputs of a PANEL_SHORTS of their
 * values. The row has room for `size`, rounded up to 32. */
typedef struct weighing {
    float *row;
    size_t begin, end; /* of the keys that it sees, of which there must be one */
    size_t size;
    float factor;                     /* for each score */
    const float *const *value_scales; /* for each page, as round_value leaves them */
} weighing;

/* The weights stand for exp(score · factor - level). */
typedef struct weight_sum {
    float level;
    float total;
} weight_sum;

/* With 128 keys, so many columns of a state take half of the L1 cache. */
enum { STRIP = 2 * LANES };

/* Some columns of one head of linear attention, over one or more tokens of a sequence. */
typedef struct state_strip {
    float *state;   /* [key_size][columns] */
    size_t columns; /* STRIP, or at most LANES */
    size_t key_size;
    bool delta_rule;
    size_t tokens;
    operand queries, keys, values, steps, rates;
    float log_decay;   /* for a step of 1 */
    const float *skip; /* the share of its value that a result gains; may be NULL */
    float *output;
    size_t output_stride;
    const char *next; /* a strip to prefetch */
} state_strip;

typedef struct kernels {
    multiplier formats[PANEL_FORMATS];
    size_t streamed_rows; /* the most for which a product reads its panel only once */
    size_t shallow_depth; /* the best for a product of somewhat more */

    /* Makes a block of bf16, as `pack` leaves it, compact. False if it has to spill. */
    bool (*compact)(const void *block, size_t depth, compact_header *header);

    /* Between floats and a run of 16-bit ones, which may be unaligned. */
    void (*widen_f16)(const void *halves, size_t count, float *output);
    void (*widen_bf16)(const void *halves, size_t count, float *output);
    void (*narrow_f16)(const float *values, size_t count, uint16_t *output); /* saturates */
    /* output[column][row] = input[row][column] for LANES rows, of which those past `rows` are 0. */
    void (*transpose)(operand input, size_t rows, size_t columns, float *output,
                      size_t output_stride);

    void (*combine)(const combination *work);
    void (*scale)(const float *input, size_t count, float factor, float *output);
    void (*affine)(const float *input, size_t count, float scale, float offset, float *output);
    void (*clamp)(const float *input, size_t count, float lowest, float highest, float *output);
    /* `count` parts, which lie side by side, times their weights. */
    void (*weighted_sum)(const float *parts, const float *weights, size_t count, size_t width,
                         float *output);
    float (*dot)(const float *a, const float *b, size_t count);
    void (*normalize)(const normalization *norm, const float *input, float *output);
    void (*rotate)(const rotation *turn, const float *input, float *output);

    /* The largest value, passing over NaN; -infinity if there is none. */
    float (*maximum)(const float *values, size_t count);
    /* The index of the first value that is at least `bound`, or `count`. */
    size_t (*find_at_least)(const float *values, size_t count, float bound);
    /* Returns Σ exp((value - shift) · scale), and stores the terms unless `terms` is NULL. */
    float (*exponentiate)(const float *values, size_t count, float shift, float scale,
                          float *terms);

    /* Writes a key or query as shorts, in whole vectors of words that lie `stride` apart. Returns
     * what they are to be multiplied by. */
    float (*round_key)(const float *row, size_t count, uint32_t *pairs, size_t stride);
    /* Writes a value to every other short, in whole vectors, and sets scales[0] and scales[PANEL].
     */
    void (*round_value)(const float *row, size_t count, uint16_t *shorts, float *scales);
    weight_sum (*weigh)(const weighing *work);

    void (*convolve)(const convolution *work, float *output);
    void (*attend_linearly)(const state_strip *work);
    /* One LSTM step. `gates` holds the input, forget, candidate and output gates, each `width`. */
    void (*lstm_cell)(const float *gates, size_t width, float *cell, float *hidden);
    /* Σ weight · tanh(query + key). */
    float (*additive_score)(const float *query, const float *key, const float *weight,
                            size_t width);

    /* For measuring the machine. */
    void (*read_memory)(const void *memory, size_t bytes);
} kernels;

/* The set must be available on this CPU. */
kernels kernels_for(isa set);
/* As isa_select, but a set that has never run on its real hardware is first checked against the one
 * that it extends. If they differ, it gives that one, or fails if LOQUO_KERNELS has named it. */
lq_status kernels_select(isa *set, lq_error *error);

/* ---- For kernels.c ---- */

kernels portable_kernels(void), avx2_kernels(void), avx512_kernels(void), neon_kernels(void);

/* Each replaces some multipliers of the set that it extends. */
void extend_with_vnni_avx2(kernels *set);
void extend_with_vnni_avx512(kernels *set);
void extend_with_bf16_avx512(kernels *set);
void extend_with_late_widening(kernels *set);
void extend_with_amx(kernels *set);
void extend_with_i8mm(kernels *set);
void extend_with_bf16_neon(kernels *set);

/* Whether two sets give the same products on built-in inputs: to the bit, or to rounding where one
 * rounds its own way. Only one thread may call it at a time. */
bool kernels_agree(const kernels *a, const kernels *b);
