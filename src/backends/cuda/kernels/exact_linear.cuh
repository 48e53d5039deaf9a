/* Linear layers in which each output is one chain of multiply-adds in ascending k. Stages of inputs
 * and weights go through a ring in shared memory, and each thread extends its own chains.
 * If a block is GROUPED, its rows are products of one member of a stack. */
#pragma once

#include "backends/cuda/kernels/exact_tilings.h"
#include "backends/cuda/kernels/products.cuh"
#include "backends/cuda/kernels/quads.cuh"

/* The weight at place k of a step, from the word of its piece that holds it. */
template <float_format FORMAT> DEVICE float weight_in(uint32_t word, int k) {
    if (FORMAT == FORMAT_F32) return float_from_bits(word);
    if (FORMAT == FORMAT_F16) return widen_f16(k % 2 ? word >> 16 : word);
    return float_from_bits(k % 2 ? word & 0xFFFF0000 : word << 16);
}

/* What four outputs need besides their sums. */
struct ending {
    int row, column; /* within the tile */
    bool exists;
    quad bias, factor_bias, addend;
};

template <float_format FORMAT, int ROWS, int COLUMNS, int DOWN, int ACROSS, int DEPTH, int STAGES,
          int SPARE, bool GROUPED = false>
struct linear_block {
    static constexpr int STEP = FORMAT == FORMAT_F32 ? 4 : 8, STEPS = DEPTH / STEP;
    static constexpr int TILE_ROWS = ROWS * DOWN, TILE_COLUMNS = COLUMNS * ACROSS;
    static constexpr int THREADS = DOWN * ACROSS + SPARE, COPIERS = SPARE ? SPARE : THREADS;
    static constexpr int INPUT_STRIDE = DEPTH + INPUT_PADDING;
    static constexpr int SUMS_STRIDE = TILE_COLUMNS + SUMS_PADDING;
    /* The copiers of one row of inputs, and the rows that they all copy at once. */
    static constexpr int ALONG = DEPTH / 4 < COPIERS ? DEPTH / 4 : COPIERS, HOP = COPIERS / ALONG;

    struct stage {
        uint4 weights[STEPS][TILE_COLUMNS];
        float inputs[TILE_ROWS][INPUT_STRIDE];
    };

    const exact_linear_job &job;
    const exact_part *part;
    stage *const ring = (stage *)shared_memory();
    const tile_place<DOWN, ACROSS> own{threadIdx.x - SPARE};
    product_block block; /* its rows */
    int first_column;
    int width;           /* of the tile's outputs. A factor's sums lie beside them. */
    const uint4 *source; /* this thread's first piece of weights, if it has any to copy */
    const float *gathered[(TILE_ROWS + HOP - 1) / HOP]; /* the products' inputs that it copies */
    float sums[ROWS][COLUMNS] = {};

    /* Blocks that read the same weights are neighbours, so that those stay in the L2 cache. */
    __device__ __forceinline__ explicit linear_block(const exact_linear_job &given) : job(given) {
        int across = blockIdx.y;
        part = job.parts;
        if (GROUPED) {
            wait_for_previous();
            block = own_products(job.products, job.rows, TILE_ROWS);
        } else {
            const unsigned tiles_down = (job.rows + TILE_ROWS - 1) / TILE_ROWS;
            const int first_row = blockIdx.x % tiles_down * TILE_ROWS;
            block = {0, first_row, min(job.rows - first_row, TILE_ROWS)};
            for (across = blockIdx.x / tiles_down; across >= exact_tiles_across(part, TILE_COLUMNS);
                 part++)
                across -= exact_tiles_across(part, TILE_COLUMNS);
        }
        width = part->factor.weights ? TILE_COLUMNS / 2 : TILE_COLUMNS;
        first_column = across * width;

        const int place = threadIdx.x % TILE_COLUMNS, column = first_column + (place & (width - 1));
        const uint4 *matrix = (const uint4 *)(place < width ? part->main : part->factor).weights;
        const size_t steps = (job.depth + STEP - 1) / STEP;
        const size_t panels = (part->columns + EXACT_PANEL - 1) / EXACT_PANEL;
        const size_t line =
            (block.member * panels + column / EXACT_PANEL) * steps + threadIdx.x / TILE_COLUMNS;
        const bool copies = threadIdx.x < COPIERS && column < part->columns;
        source = copies ? matrix + line * EXACT_PANEL + column % EXACT_PANEL : nullptr;
    }

    /* Rows and columns that do not exist are not copied, and their sums are dropped. */
    __device__ __forceinline__ void fetch_weights(int k, stage &to) const {
        static_assert(COPIERS % TILE_COLUMNS == 0 && STEPS * TILE_COLUMNS % COPIERS == 0);
        if (!source) return;
        const int first = threadIdx.x / TILE_COLUMNS, left = job.depth - k - first * STEP;
        const uint4 *from = source + k / STEP * EXACT_PANEL;
        UNROLL for (int step = 0; step < STEPS; step += COPIERS / TILE_COLUMNS) {
            if (step * STEP < left)
                copy_async(&to.weights[first + step][threadIdx.x % TILE_COLUMNS],
                           from + step * EXACT_PANEL, true);
        }
    }

    /* Where a row of the tile begins, in rows whose parts are so far apart. */
    __device__ __forceinline__ float *row_in(const float_rows &rows, int row, int part_size) const {
        if (!GROUPED) return float_at(rows, block.first + row, 0);
        const product_place own = product_at(job.products, block, min(row, block.count - 1));
        return float_at(rows, own.row, own.part * part_size);
    }

    __device__ __forceinline__ void find_inputs() {
        UNROLL for (int row = 0; row < TILE_ROWS; row += HOP) {
            gathered[row / HOP] =
                row_in(job.input, threadIdx.x / ALONG + row, job.products.input_part);
        }
    }

    __device__ __forceinline__ void fetch_inputs(int k, stage &to) const {
        if (threadIdx.x >= COPIERS) return;
        const int first = threadIdx.x / ALONG, offset = threadIdx.x % ALONG * 4;
        const float *top = float_at(job.input, block.first + first, k + offset);
        UNROLL for (int row = 0; row < TILE_ROWS; row += HOP) {
            const float *from =
                GROUPED ? gathered[row / HOP] + k + offset : top + row * job.input.stride;
            UNROLL for (int i = 0; i < DEPTH; i += 4 * ALONG) {
                if (row < block.count - first && k + offset + i < job.depth)
                    copy_async(&to.inputs[first + row][offset + i], from + i, true);
            }
        }
    }

    __device__ __forceinline__ void extend_by_step(const stage &ready, int step) {
        uint32_t pieces[COLUMNS][4];
        quad inputs[ROWS];
        UNROLL for (int c = 0; c < COLUMNS; c++) {
            const uint4 piece = ready.weights[step][own.across + c * ACROSS];
            pieces[c][0] = piece.x, pieces[c][1] = piece.y;
            pieces[c][2] = piece.z, pieces[c][3] = piece.w;
        }
        UNROLL for (int k = 0; k < STEP; k++) {
            UNROLL for (int r = 0; r < ROWS; r++) {
                if (k % 4 == 0)
                    inputs[r] = load_quad(&ready.inputs[own.down + r * DOWN][step * STEP + k]);
                UNROLL for (int c = 0; c < COLUMNS; c++) {
                    const float weight = weight_in<FORMAT>(pieces[c][k * 4 / STEP], k);
                    sums[r][c] = fmaf(inputs[r].at[k % 4], weight, sums[r][c]);
                }
            }
        }
    }

    __device__ __forceinline__ void extend_by_one(const stage &ready, int k) {
        UNROLL for (int c = 0; c < COLUMNS; c++) {
            const uint32_t *piece = &ready.weights[k / STEP][own.across + c * ACROSS].x;
            const float weight = weight_in<FORMAT>(piece[k % STEP * 4 / STEP], k);
            UNROLL for (int r = 0; r < ROWS; r++) sums[r][c] =
                fmaf(ready.inputs[own.down + r * DOWN][k], weight, sums[r][c]);
        }
    }

    /* The last stage is not padded with zeros, which would turn a sum of -0 into +0. */
    __device__ __forceinline__ void extend(const stage &ready, int left) {
        // A loop's body has about 1,000 multiply-adds, so that it stays in the instruction cache.
        constexpr int TOGETHER = (1023 + ROWS * COLUMNS * STEP) / (ROWS * COLUMNS * STEP);
        if (left >= DEPTH && TOGETHER > 1) {
#pragma unroll TOGETHER
            for (int step = 0; step < STEPS; step++) extend_by_step(ready, step);
            return;
        }
        const int depth = min(left, DEPTH);
#pragma unroll 1
        for (int step = 0; step < depth / STEP; step++) extend_by_step(ready, step);
#pragma unroll 1
        for (int k = depth / STEP * STEP; k < depth; k++) extend_by_one(ready, k);
    }

    __device__ __forceinline__ ending load_ending(unsigned index) const {
        ending end = {};
        end.row = width == TILE_COLUMNS ? index / (TILE_COLUMNS / 4) : index / (TILE_COLUMNS / 8);
        end.column = index * 4 & (width - 1);
        const int column = first_column + end.column;
        end.exists = end.row < block.count && column < part->columns;
        if (!end.exists) return end;
        const int bias = block.member * job.products.output_part + column;
        if (part->main.bias) end.bias = load_quad(part->main.bias + bias);
        if (part->factor.bias) end.factor_bias = load_quad(part->factor.bias + bias);
        if (part->addend.data)
            end.addend = load_quad(float_at(part->addend, block.first + end.row, column));
        return end;
    }

    /* Sums go through shared memory, so that one short loop ends them for any tiling. */
    __device__ __forceinline__ void finish(ending next) const {
        float(*tile)[SUMS_STRIDE] = (float(*)[SUMS_STRIDE])shared_memory();
        __syncthreads();
        if (int(threadIdx.x) >= SPARE) {
            UNROLL for (int r = 0; r < ROWS; r++) {
                UNROLL for (int c = 0; c < COLUMNS; c++)
                    tile[own.down + r * DOWN][own.across + c * ACROSS] = sums[r][c];
            }
        }
        __syncthreads();
#pragma unroll 1
        for (int index = threadIdx.x; index < TILE_ROWS * width / 4; index += THREADS) {
            const ending end = next;
            next = load_ending(index + THREADS);
            if (!end.exists) continue;
            quad x = load_quad(&tile[end.row][end.column]);
            if (part->main.bias) x = x + end.bias;
            x = activate_quad(part->activate, x);
            if (part->factor.weights) {
                const quad factor = load_quad(&tile[end.row][width + end.column]);
                x = x * (part->factor.bias ? factor + end.factor_bias : factor);
            }
            if (part->addend.data) x = x + end.addend;
            float *output = row_in(part->output, end.row, job.products.output_part);
            store_quad(output + first_column + end.column, x);
        }
    }

    __device__ __forceinline__ void run() {
        if (GROUPED && !block.count) return;
#pragma unroll 1
        for (int i = 0; i < STAGES - 1; i++) fetch_weights(i * DEPTH, ring[i]);
        if (GROUPED)
            find_inputs();
        else
            wait_for_previous();
#pragma unroll 1
        for (int i = 0; i < STAGES - 1; i++) {
            fetch_inputs(i * DEPTH, ring[i]);
            copy_commit();
        }
        // Small tiles have the registers to hide this load behind their chains.
        constexpr bool EARLY = ROWS * COLUMNS <= 8;
        ending first;
        if (EARLY) first = load_ending(threadIdx.x);

        int vacant = STAGES - 1;
#pragma unroll 1
        for (int k = 0; k < job.depth; k += DEPTH) {
            copy_wait<STAGES - 2>();
            __syncthreads();
            if (threadIdx.x < COPIERS) {
                fetch_weights(k + (STAGES - 1) * DEPTH, ring[vacant]);
                fetch_inputs(k + (STAGES - 1) * DEPTH, ring[vacant]);
            }
            copy_commit();
            vacant = vacant == STAGES - 1 ? 0 : vacant + 1;
            if (int(threadIdx.x) >= SPARE) extend(ring[vacant], job.depth - k);
        }
        finish(EARLY ? first : load_ending(threadIdx.x));
    }
};
