/* The matmul for every card: a ring of stages in shared memory, filled by cp.async and read by
 * mma.sync. The grid is blocks of rows × blocks of columns × slices. If it is GROUPED, a block's
 * rows are products of one member of a stack, which it gathers as it copies them. */
#pragma once

#include "backends/cuda/kernels/fragments.cuh"

template <int BITS, int WARP_TILES, int WARP_OCTETS, int ACROSS, int DOWN, int GROUPS, int STAGES,
          int SPARE, bool GROUPED = false>
DEVICE void multiply(matmul_arguments p) {
    constexpr int COPIERS = (SPARE ? SPARE : ACROSS * DOWN) * WARP;
    constexpr int TILES = WARP_TILES * ACROSS, ROWS = WARP_OCTETS * DOWN * OCTET;
    constexpr int TILE_BYTES = GROUPS * GROUP_BYTES(BITS), ROWS_AT = TILES * TILE_BYTES;
    constexpr int ROWS_BYTES = ROWS * OPERAND_ROW_BYTES;
    constexpr int STAGE = STAGE_BYTES(BITS, TILES, ROWS / OCTET, GROUPS);
    release_next();
    product_block block = {};
    if (GROUPED) {
        wait_for_previous();
        block = own_products(p.products, p.rows, ROWS);
        if (!block.count) return;
        p.weights += (size_t)block.member * p.tiles * p.groups * GROUP_BYTES(BITS);
        if (p.bias) p.bias += (size_t)block.member * p.tiles * TILE_COLUMNS;
    }
    char *ring = shared_memory();
    int lane = threadIdx.x % WARP, warp = (int)threadIdx.x / WARP - SPARE;
    bool computes = !SPARE || warp >= 0, copies = !SPARE || warp < 0;
    int own_tile = warp % ACROSS * WARP_TILES, own_row = warp / ACROSS * WARP_OCTETS * OCTET;
    int first_row = GROUPED ? 0 : blockIdx.x * ROWS, first_tile = blockIdx.y * TILES,
        slice = blockIdx.z;
    int first_group = slice * p.slice_groups;
    int groups = min(p.slice_groups, p.groups - first_group);
    int stages = (groups + GROUPS - 1) / GROUPS;

    constexpr int HOP = COPIERS / TILES * 16;
    int copied_tile = threadIdx.x % COPIERS / (HOP / 16), offset = threadIdx.x % (HOP / 16) * 16;
    size_t source_tile = min(first_tile + copied_tile, p.tiles - 1);
    const char *weights = p.weights + (source_tile * p.groups + first_group) * GROUP_BYTES(BITS);
    auto copy_weights = [&](char *stage, int s) {
        int left = groups * GROUP_BYTES(BITS) - s * TILE_BYTES - offset;
        UNROLLED for (int at = 0; at < TILE_BYTES; at += HOP) {
            if ((at + HOP <= TILE_BYTES || at + offset < TILE_BYTES) && (GROUPS == 1 || at < left))
                copy_async(stage + copied_tile * TILE_BYTES + offset + at,
                           weights + s * TILE_BYTES + offset + at, true);
        }
    };
    size_t group_stride = operand_group_stride(p.rows) * 2;
    const char *rows =
        (const char *)p.input + first_group * group_stride + (size_t)first_row * OPERAND_ROW_BYTES;
    int live_bytes = (GROUPED ? block.count : min(p.rows - first_row, ROWS)) * OPERAND_ROW_BYTES;
    // A thread copies the same chunk of the same few rows in each group.
    constexpr int OWN_ROWS = (ROWS_BYTES + COPIERS * 16 - 1) / (COPIERS * 16);
    const char *gathered[OWN_ROWS] = {};
    auto find_rows = [&] {
        UNROLLED for (int i = 0; i < OWN_ROWS; i++) {
            int row = (i * COPIERS + threadIdx.x % COPIERS) / OCTET % ROWS;
            product_place from = product_at(p.products, block, min(row, block.count - 1));
            int channel = from.part * p.products.input_part + (threadIdx.x ^ row) % OCTET * 8;
            gathered[i] = (const char *)(p.input + operand_at(p.rows, from.row, channel));
        }
    };
    auto copy_rows = [&](char *stage, int s) {
        static_assert(GROUPS * ROWS_BYTES % (COPIERS * 16) == 0);
        UNROLLED for (int i = 0; i < GROUPS * ROWS_BYTES; i += COPIERS * 16) {
            unsigned at = i + threadIdx.x % COPIERS * 16;
            int group = s * GROUPS + at / ROWS_BYTES, within = at % ROWS_BYTES;
            const char *from = GROUPED ? gathered[i / (COPIERS * 16) % OWN_ROWS] : rows + within;
            if (within < live_bytes && (GROUPS == 1 || group < groups))
                copy_async(stage + ROWS_AT + at, from + group * group_stride, true);
        }
    };

    // Weights are constant, so they start to arrive while the previous kernel still runs.
    for (int s = 0; copies && s < min(STAGES, stages); s++) copy_weights(ring + s * STAGE, s);
    float sums[WARP_TILES][WARP_OCTETS][4];
    UNROLLED for (int i = 0; i < WARP_TILES; i++) {
        start_sums(p, sums[i], computes ? first_tile + own_tile + i : p.tiles, slice);
    }
    if (GROUPED && copies) find_rows();
    if (!GROUPED) wait_for_previous();
    for (int s = 0; s < STAGES; s++) {
        if (copies && s < stages) copy_rows(ring + s * STAGE, s);
        copy_commit();
    }

    auto multiply_group = [&](const char *stage, int group) {
        uint32_t a[WARP_TILES][GROUP_STEPS][4];
        UNROLLED for (int i = 0; i < WARP_TILES; i++) {
            load_weights<BITS>(a[i],
                               stage + (own_tile + i) * TILE_BYTES + group * GROUP_BYTES(BITS));
        }
        const char *row =
            stage + ROWS_AT + group * ROWS_BYTES + (own_row + lane % OCTET) * OPERAND_ROW_BYTES;
        UNROLLED for (int step = 0; step < GROUP_STEPS; step += 2) {
            int chunk = (2 * step + lane / OCTET) ^ lane % OCTET;
            UNROLLED for (int j = 0; j < WARP_OCTETS; j++) {
                uint32_t b[4];
                load_matrices(b, row + j * OCTET * OPERAND_ROW_BYTES + chunk * 16);
                UNROLLED for (int i = 0; i < 2 * WARP_TILES; i++) {
                    int tile = i % WARP_TILES, later = i / WARP_TILES;
                    mma_bf16(sums[tile][j], a[tile][step + later], b[2 * later], b[2 * later + 1]);
                }
            }
        }
    };
    copy_wait<STAGES - 1>();
    __syncthreads();
    for (int s = 0, place = 0; s < stages; s++, place = place == STAGES - 1 ? 0 : place + 1) {
        char *stage = ring + place * STAGE;
        int live = groups - s * GROUPS;
        if (computes && (GROUPS == 1 || live >= GROUPS)) {
            UNROLLED for (int group = 0; group < GROUPS; group++) {
                multiply_group(stage, group);
            }
        } else if (computes) {
            _Pragma("unroll 1") for (int group = 0; group < live; group++) {
                multiply_group(stage, group);
            }
        }
        copy_wait<STAGES - 2>();
        __syncthreads(); // the next stage has arrived, and nobody reads this one any more
        if (copies && s + STAGES < stages) {
            copy_weights(stage, s + STAGES);
            copy_rows(stage, s + STAGES);
        }
        copy_commit();
    }

    UNROLLED for (int i = 0; i < WARP_TILES; i++) {
        int tile = first_tile + own_tile + i;
        if (!computes || tile >= p.tiles) continue;
        if constexpr (GROUPED)
            scatter_sums<WARP_OCTETS>(p, sums[i], tile, block, own_row);
        else
            end_sums<WARP_OCTETS>(p, sums[i], tile, first_row + own_row, slice);
    }
}

#define MMA_KERNEL(bits, tiles, octets, across, down, groups, stages, spare)                 \
    extern "C" __global__ void __launch_bounds__(((spare) + (across) * (down)) * WARP, 1)    \
        mma_##bits##_##tiles##_##octets##_##across##_##down##_##groups##_##stages##_##spare( \
            matmul_arguments p) {                                                            \
        multiply<bits, tiles, octets, across, down, groups, stages, spare>(p);               \
    }
