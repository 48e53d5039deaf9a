/* From a text's states to one vector, by a recipe. */
#pragma once

#include "tasks/encoders/reading.h"

typedef struct pooling {
    const recipe *steps;
    const pooler *poolers; /* the recipe's, or one in their place; none for HEAD_POOLED */
    size_t count;
    size_t unpooled; /* leading tokens that are left out */
} pooling;

/* Of the vector after the recipe's layers, if `width` goes into them. */
size_t width_after_layers(const recipe *steps, size_t width);
/* The rows that it needs of a hidden head. */
head_rows pooling_rows(const pooling *self);
/* Pools those rows of a text with this many tokens, and applies the layers. The vector is in the
 * job's arena, or NULL if memory ran out. */
float *pooling_apply(lq_job *job, const pooling *self, operand rows, size_t tokens, size_t width);
void scale_to_unit(float *vector, size_t width);
