/* How a block of threads finds its products. Call wait_for_previous first. */
#pragma once

#include "backends/cuda/kernels/products.h"

#include <ptx.cuh>

DEVICE product_block own_products(const product_list &list, int rows, int height) {
    if (list.sorted) return list.blocks[blockIdx.x];
    const int down = (rows + height - 1) / height, first = blockIdx.x % down * height;
    return {int(blockIdx.x) / down, first, min(rows - first, height)};
}

DEVICE product_place product_at(const product_list &list, const product_block &block, int index) {
    if (list.sorted) return list.sorted[block.first + index];
    return {block.first + index, block.member};
}
