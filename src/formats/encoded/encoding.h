/* How a tensor's values are stored, when they are not simply its elements: quantized, or gathered
 * from the rows of other tensors. A reader presents such a tensor under the name and in the shape
 * that transformers gives its decoded weights, so no architecture knows of it.
 *
 * Here a stored row is one output's weights, and rows are counted through all the matrices of a
 * stack. An encoding is immutable, lives in its checkpoint's arena, and has been checked against
 * its file, so that reading it can't fail. */
#pragma once

#include "formats/encoded/codes.h"

enum { ENCODING_MOST_SOURCES = 4 };

/* The matrix left · right, both stored row after row. */
typedef struct low_rank {
    size_t rank;
    const float *left, *right;
} low_rank;

struct tensor_encoding {
    const char *name; /* such as "Q4_K" or "awq" */
    size_t matrices;
    size_t rows; /* in each */
    size_t columns;
    bool transposed; /* whether the tensor's last two axes are the columns and then the rows */
    /* For each stored column, the tensor's column that it is; and the inverse. Or both NULL. */
    const uint32_t *column_order;
    const uint32_t *column_places;

    /* A quantized tensor has these. `unpack` fills in what the scheme uses of the row's block that
     * begins at column `first`, a multiple of CODE_BLOCK. A format that needs more to do that
     * begins a struct of its own with its encoding. */
    void (*unpack)(const tensor_encoding *self, size_t row, size_t first, code_block *out);
    code_scheme scheme;
    /* The mapped bytes. Those of the first are in the order of the rows if `by_rows`. */
    span sources[ENCODING_MOST_SOURCES];
    bool by_rows;

    /* A gathered tensor has these instead. */
    const tensor *parts;
    size_t part_count;
    const uint32_t *row_order; /* NULL if the parts' rows simply follow each other */
    low_rank update;           /* that is added to their values, if its rank is not 0 */
};

/* Sets all of `view` but its name and file. It has rank 3 if `stacked`, and otherwise 2. */
void tensor_encode(tensor *view, const tensor_encoding *stored, bool stacked);
/* `order` gives for each stored column the tensor's column that it is, and must outlive `stored`.
 * Fails unless it names each once. */
lq_status encoding_order_columns(tensor_encoding *stored, arena *memory, const uint32_t *order,
                                 lq_error *error);

/* Swaps the last two axes of any tensor. No data moves. */
lq_status tensor_transpose(tensor *view, arena *memory, lq_error *error);

typedef struct gathering {
    /* Of rank 2 or 3, with as many columns each. They are copied. */
    const tensor *parts;
    size_t part_count;
    size_t stack; /* how many matrices the result has; 0 for a tensor of rank 2 */
    /* For each row of the result, its index among all the parts' rows. May be NULL. */
    const uint32_t *row_order;
    const uint32_t *column_order; /* as encoding_order_columns takes it; may be NULL */
    size_t rows;                  /* how many `row_order` names, if not all; or 0 */
} gathering;

/* Sets all of `view` but its name and file. The orders must outlive it, and no data moves. */
lq_status tensor_gather(tensor *view, arena *memory, const gathering *wanted, lq_error *error);

/* Adds to a matrix as it is read. The update must outlive it, and no data moves. */
lq_status tensor_update(tensor *view, arena *memory, low_rank update, lq_error *error);

/* Some values of a stored row, from the tensor's column `first` on. */
void encoding_read(const tensor_encoding *stored, size_t row, size_t first, size_t count,
                   float *out);
/* The quantized encoding that holds a row, and in `*row` its index there; or NULL. */
const tensor_encoding *encoding_codes(const tensor_encoding *stored, size_t *row);
/* f16 or bf16 if all the values are stored as that, and otherwise f32. */
dtype encoding_value_type(const tensor_encoding *stored);
/* Gives back the file pages under some rows, as far as it is known where they lie. */
void encoding_release(const tensor_encoding *stored, size_t first, size_t count);
