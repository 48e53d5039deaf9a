/* What every tensor-core matmul shares: widening weights, and turning sums into outputs.
 *
 * An output starts as its bias, and is one chain of steps of 16 inputs in ascending order. A tiling
 * only decides who runs which chain, so all give the same bits. Weights are the 16 × 16 side of an
 * mma and rows its eight columns, so that a lone row wastes little. Lane 4g + t holds columns 2g
 * and 2g + 1 of a tile, for rows 2t and 2t + 1 of each octet. */
#pragma once

#include "backends/cuda/kernels/approximate.cuh"
#include "backends/cuda/kernels/matmul.h"
#include "backends/cuda/kernels/products.cuh"

constexpr int GROUP_STEPS = TILE_DEPTH / 16;
constexpr int OPERAND_ROW_BYTES = TILE_DEPTH * 2;

/* One group of one tile, in bf16. pack.cu writes what this reads. */
template <int BITS> DEVICE void load_weights(uint32_t (&a)[GROUP_STEPS][4], const char *group) {
    int lane = threadIdx.x % WARP;
    uint32_t words[BITS];
    UNROLLED for (int i = 0; i < BITS; i += 4) {
        uint4 four = ((const uint4 *)group)[i / 4 * WARP + lane];
        words[i] = four.x, words[i + 1] = four.y, words[i + 2] = four.z, words[i + 3] = four.w;
    }
    if constexpr (BITS == 16) {
        UNROLLED for (int i = 0; i < BITS; i++) {
            a[i / 4][i % 4] = words[i];
        }
    } else {
        // Integers are ORed into the fraction of a bf16 whose exponent makes them count in ones.
        const uint32_t one = 0x3F803F80, minus_zero = 0x80008000, minus_24 = 0xC1C0C1C0;
        const uint32_t sixteen = 0x41804180, plus_128 = 0x43004300, minus_128 = 0xC300C300;
        uint32_t scales = ((const uint32_t *)(group + 128 * BITS))[lane / 4];
        UNROLLED for (int column = 0; column < 2; column++) {
            uint32_t scale = (column ? scales >> 16 : scales & 0xFFFF) * 0x10001;
            uint32_t offset = fma_bf16x2(scale, minus_24, minus_zero); // exact: see pack.cu
            UNROLLED for (int pair = 0; pair < 2 * GROUP_STEPS; pair++) {
                uint32_t &widened = a[pair / 2][pair % 2 * 2 + column];
                if constexpr (BITS == 8) {
                    uint32_t q = words[pair / 2 * 2 + column] >> pair % 2 * 8;
                    uint32_t whole =
                        fma_bf16x2((q & 0x007F007F) | plus_128, one, (q & 0x00800080) | minus_128);
                    widened = fma_bf16x2(whole, scale, minus_zero);
                } else {
                    uint32_t q = words[pair / 4 * 2 + column];
                    int turn = pair % 4 * 4;
                    q = q >> turn | q << (-turn & 31);
                    widened = fma_bf16x2((q & 0x00780078) | sixteen, scale, offset);
                }
            }
        }
    }
}

template <int OCTETS>
DEVICE void start_sums(const matmul_arguments &p, float (&sums)[OCTETS][4], int tile, int slice) {
    float2 bias = {0, 0};
    if (p.bias && slice == 0 && tile < p.tiles)
        bias = ((const float2 *)p.bias)[tile * TILE_COLUMNS / 2 + threadIdx.x % WARP / 4];
    UNROLLED for (int j = 0; j < OCTETS; j++) {
        sums[j][0] = sums[j][1] = bias.x;
        sums[j][2] = sums[j][3] = bias.y;
    }
}

DEVICE float apply_curve(const activation_curve &curve, float x) {
    float square = fminf(x * x, 49); // where the sigmoid is flat, and before `c` bends it back
    float slope = fmaf(fmaf(curve.c, square, curve.b), square, curve.a);
    return x * rough_logistic(x * slope * -LOG2_E);
}

/* Of a lane's even column (0) or its odd one (1). */
template <int OCTETS, int COLUMN>
DEVICE void activate_sums(const activation_curve &curve, float (*sums)[4]) {
    if (curve.a != 0) {
        UNROLLED for (int i = 0; i < 2 * OCTETS; i++) {
            float &x = sums[i / 2][2 * COLUMN + i % 2];
            x = apply_curve(curve, x);
        }
    } else if (curve.rectifies) {
        UNROLLED for (int i = 0; i < 2 * OCTETS; i++) {
            float &x = sums[i / 2][2 * COLUMN + i % 2];
            x = x < 0 ? 0 : curve.squares ? x * x : x;
        }
    }
}

/* Stores the outputs of one tile, for some octets from `first_row` on. */
template <int OCTETS>
DEVICE void end_sums(const matmul_arguments &p, float (*sums)[4], int tile, int first_row,
                     int slice) {
    int lane = threadIdx.x % WARP;
    int own_row = first_row + lane % 4 * 2;
    int left = p.rows - own_row;
    int pair = tile * TILE_COLUMNS / 2 + lane / 4;
    auto for_each_row = [&](auto visit) {
        UNROLLED for (int i = 0; i < 2 * OCTETS; i++) {
            int below = i / 2 * OCTET;
            if (below + i % 2 < left)
                visit(below, i % 2, sums[i / 2][i % 2], sums[i / 2][2 + i % 2]);
        }
    };
    if (p.row_offsets && slice == 0) {
        for_each_row([&](int below, int odd, float &x, float &y) {
            float offset = p.row_offsets[own_row + below + odd];
            x += offset, y += offset;
        });
    }
    activate_sums<OCTETS, 0>(p.curve, sums);
    if (!p.gated) activate_sums<OCTETS, 1>(p.curve, sums);

    int column = p.gated ? pair : 2 * pair;
    if (p.operand) {
        uint16_t *to[] = {p.operand + operand_at(p.rows, own_row, column),
                          p.operand + operand_at(p.rows, own_row + 1, column)};
        if (p.gated)
            for_each_row([&](int below, int odd, float x, float y) {
                to[odd][below * TILE_DEPTH] = (uint16_t)pack_bf16(x * y, 0);
            });
        else
            for_each_row([&](int below, int odd, float x, float y) {
                *(uint32_t *)&to[odd][below * TILE_DEPTH] = pack_bf16(x, y);
            });
        return;
    }
    size_t stride = p.floats.stride;
    float *to = p.floats.data + slice * p.slice_stride + own_row * stride + column;
    if (p.gated)
        for_each_row(
            [&](int below, int odd, float x, float y) { to[(below + odd) * stride] = x * y; });
    else
        for_each_row([&](int below, int odd, float x, float y) {
            *(float2 *)&to[(below + odd) * stride] = {x, y};
        });
}

/* The same for a block's products from `first` on, each of which goes to its part of its row. */
template <int OCTETS>
DEVICE void scatter_sums(const matmul_arguments &p, float (*sums)[4], int tile,
                         const product_block &block, int first) {
    int lane = threadIdx.x % WARP, pair = tile * TILE_COLUMNS / 2 + lane / 4;
    activate_sums<OCTETS, 0>(p.curve, sums);
    if (!p.gated) activate_sums<OCTETS, 1>(p.curve, sums);
    product_place places[2 * OCTETS]; // all loads go out before the first store
    auto index_of = [&](int i) { return first + i / 2 * OCTET + lane % 4 * 2 + i % 2; };
    UNROLLED for (int i = 0; i < 2 * OCTETS; i++) {
        places[i] = product_at(p.products, block, min(index_of(i), block.count - 1));
    }
    UNROLLED for (int i = 0; i < 2 * OCTETS; i++) {
        if (index_of(i) >= block.count) continue;
        float x = sums[i / 2][i % 2], y = sums[i / 2][2 + i % 2];
        int row = places[i].row;
        int column = places[i].part * p.products.output_part + (p.gated ? pair : 2 * pair);
        if (p.operand) {
            uint16_t *to = p.operand + operand_at(p.rows, row, column);
            if (p.gated)
                *to = (uint16_t)pack_bf16(x * y, 0);
            else
                *(uint32_t *)to = pack_bf16(x, y);
        } else {
            float *to = p.floats.data + (size_t)row * p.floats.stride + column;
            if (p.gated)
                *to = x * y;
            else
                *(float2 *)to = {x, y};
        }
    }
}
