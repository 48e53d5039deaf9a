/* The products of a grouped linear layer. A row has several, each with one member of a stack of
 * matrices. A block of threads takes products of one member, and reads no other member. */
#pragma once

#include "backends/cuda/kernels/layouts.h"

typedef struct product_place {
    int row;
    int part; /* its place in the row */
} product_place;

/* Products of one member, which follow each other in the sorted order. There may be none. */
typedef struct product_block {
    int member, first, count;
} product_block;

typedef struct product_list {
    /* Both are NULL without a route: then a row has a product with each member in turn. */
    product_place *sorted;
    product_block *blocks;
    int members, per_row;
    /* The columns from one part of a row to the next, in whole groups of TILE_DEPTH. The first is
     * 0 if a row's products share their input. The second is also from one bias to the next. */
    int input_part, output_part;
} product_list;

/* Whether blocks of this height would mostly hold all the products of a member. */
HOST_AND_DEVICE bool products_fit(const product_list *list, size_t rows, size_t height) {
    return height >= rows || 2 * height * (size_t)list->members >= 3 * rows * (size_t)list->per_row;
}

/* The blocks to launch, which are enough for any route. They are never more than the products. */
HOST_AND_DEVICE size_t product_block_count(const product_list *list, size_t rows, size_t height) {
    size_t members = (size_t)list->members, products = rows * (size_t)list->per_row;
    if (!list->sorted) return members * ((rows + height - 1) / height);
    return (products + (members < products ? members : products) * (height - 1)) / height;
}
