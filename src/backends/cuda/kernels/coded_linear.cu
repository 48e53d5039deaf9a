/* Linear layers over quantized weights, which stay as they were published. The grid is blocks of
 * rows or products × the panels of every part.
 *
 * An exact output is the CPU's chain of multiply-adds. For a ROUNDED one the tensor cores multiply
 * the levels themselves, 16 at a time, by inputs in bf16. Scales and minimums are then applied in
 * f32. It has four chains, one for each unit of a stage, which are added up in order. */
#include "backends/cuda/kernels/codes.cuh"
#include "backends/cuda/kernels/operands.h"
#include "backends/cuda/kernels/products.cuh"
#include "backends/cuda/kernels/quads.cuh"

template <bool ROUNDED, int HEIGHT, int STAGES> struct coded_block {
    static constexpr int UNITS = CODED_DEPTH / CODED_UNIT, CHAINS = ROUNDED ? UNITS : 1;
    static constexpr int DOWN = CODED_THREADS / CODED_COLUMNS;
    static constexpr int SUMS = ROUNDED ? HEIGHT / OCTET : HEIGHT / DOWN;
    static constexpr int SUMS_STRIDE = CODED_COLUMNS + 4;

    struct stage {
        char outers[CODED_LIST_BYTES];
        char groups[CODED_GROUPS * CODED_LIST_BYTES];
        char units[CODED_DEPTH * CODED_COLUMNS];
        float inputs[HEIGHT][CODED_INPUT_STRIDE];
    };

    struct memory {
        float levels[256];
        code_factors factors[CODED_GROUPS][CODED_COLUMNS];
        union {
            stage ring[STAGES];
            float sums[CHAINS][HEIGHT][SUMS_STRIDE];
        };
    };
    static_assert(sizeof(memory) == CODED_SHARED_BYTES(HEIGHT, STAGES));

    const exact_linear_job &job;
    memory &shared = *(memory *)shared_memory();
    const int thread = threadIdx.x;
    product_block block;
    /* Of the layer that is being multiplied. */
    coded_layout stored;
    const char *panel;
    const uint32_t *order;
    float sums[SUMS][ROUNDED ? 4 : 1];

    __device__ __forceinline__ explicit coded_block(const exact_linear_job &given) : job(given) {
        const int first = blockIdx.x * HEIGHT;
        block = {0, first, min(job.rows - first, HEIGHT)};
        if (!job.products.members) return;
        wait_for_previous();
        block = own_products(job.products, job.rows, HEIGHT);
    }

    /* Where one of its rows begins, in rows whose parts are so far apart. */
    __device__ __forceinline__ float *row_in(const float_rows &rows, int row, int part_size) const {
        if (!job.products.members) return float_at(rows, block.first + row, 0);
        const product_place own = product_at(job.products, block, row);
        return float_at(rows, own.row, own.part * part_size);
    }

    __device__ __forceinline__ int units_from(int k) const {
        return min((job.depth - k + CODED_UNIT - 1) / CODED_UNIT, UNITS);
    }

    __device__ __forceinline__ int groups_from(int k) const {
        return ((units_from(k) * CODED_UNIT - 1) >> stored.group_shift) + 1;
    }

    __device__ __forceinline__ void fetch_weights(int k, stage &to) const {
        if (k >= job.depth) return;
        const code_place from = place_in_panel(stored, panel, k);
        const int at = thread * 16;
        if (at < stored.outers_bytes) copy_async(to.outers + at, from.outers + at, true);
        if (at < groups_from(k) * stored.group_bytes)
            copy_async(to.groups + at, from.group + at, true);
        if (at < units_from(k) * stored.unit_bytes) copy_async(to.units + at, from.unit + at, true);
    }

    /* Past the depth there are zeros. */
    __device__ __forceinline__ void fetch_inputs(int k, stage &to) const {
        if (k >= job.depth) return;
        const int offset = thread % WARP * 4, first = k + offset;
        for (int row = thread / WARP; row < block.count; row += CODED_THREADS / WARP) {
            const float *from = row_in(job.input, row, job.products.input_part);
            if (!order && first + 4 <= job.depth) {
                copy_async(&to.inputs[row][offset], from + first, true);
                continue;
            }
            quad gathered = quad_of(0);
            UNROLL for (int i = 0; i < 4; i++) {
                if (first + i < job.depth)
                    gathered.at[i] = from[order ? order[first + i] : first + i];
            }
            store_quad(&to.inputs[row][offset], gathered);
        }
    }

    __device__ __forceinline__ void read_factors(int k, const stage &ready) {
        const int group = thread / CODED_COLUMNS, column = thread % CODED_COLUMNS;
        if (group >= groups_from(k)) return;
        code_factors own =
            factors_at(stored, ready.outers, ready.groups + group * stored.group_bytes, column);
        if (ROUNDED) own.addend = fmaf(-own.zero, own.scale, own.addend);
        shared.factors[group][column] = own;
    }

    __device__ __forceinline__ quad levels_at(const stage &ready, int column, int k) const {
        const uint32_t codes = quad_codes(stored, ready.units + k / CODED_UNIT * stored.unit_bytes,
                                          column, k % CODED_UNIT / 4);
        quad levels;
        UNROLL for (int i = 0; i < 4; i++) levels.at[i] = shared.levels[codes >> 8 * i & 0xFF];
        return levels;
    }

    /* A thread has one column of a few rows. Padding would turn a sum of -0 into +0. */
    __device__ __forceinline__ void extend_exactly(const stage &ready, int depth) {
        const int column = thread % CODED_COLUMNS, first_row = thread / CODED_COLUMNS * SUMS;
        if (first_row >= block.count) return;
#pragma unroll 4
        for (int k = 0; k < depth; k += 4) {
            const code_factors own = shared.factors[k >> stored.group_shift][column];
            const quad levels = levels_at(ready, column, k);
            UNROLL for (int r = 0; r < SUMS; r++) {
                const quad inputs = load_quad(&ready.inputs[first_row + r][k]);
                UNROLL for (int i = 0; i < 4; i++) {
                    const float weight = fmaf(levels.at[i] - own.zero, own.scale, own.addend);
                    if (k + i < depth) sums[r][0] = fmaf(inputs.at[i], weight, sums[r][0]);
                }
            }
        }
    }

    __device__ __forceinline__ int own_unit() const {
        return thread / WARP % UNITS;
    }

    /* Of its two in the tensor cores' tile. The other is an octet further. */
    __device__ __forceinline__ int own_column() const {
        return thread / WARP / UNITS * CODED_LANES + thread % WARP / 4;
    }

    /* A warp has one unit of 16 columns. A lane takes a whole quad of both operands, since the
     * order of k within a step is free. Multiplying by ones gives the sum that a minimum needs. */
    __device__ __forceinline__ void extend_rounded(const stage &ready, int depth) {
        constexpr uint32_t ONES = 0x3F803F80;
        const int lane = thread % WARP, column = own_column();
        UNROLL for (int step = 0; step < CODED_UNIT; step += 16) {
            const int first = own_unit() * CODED_UNIT + step, k = first + lane % 4 * 4;
            if (first >= depth) return;
            const quad upper = levels_at(ready, column, k);
            const quad lower = levels_at(ready, column + OCTET, k);
            const uint32_t levels[4] = {
                pack_bf16(upper.at[0], upper.at[1]), pack_bf16(lower.at[0], lower.at[1]),
                pack_bf16(upper.at[2], upper.at[3]), pack_bf16(lower.at[2], lower.at[3])};
            const uint32_t ones[4] = {ONES, ONES, ONES, ONES};
            const code_factors *group = shared.factors[first >> stored.group_shift];
            const code_factors own[2] = {group[column], group[column + OCTET]};
            UNROLL for (int j = 0; j < SUMS; j++) {
                if (j * OCTET >= block.count) break;
                const quad x = load_quad(&ready.inputs[j * OCTET + lane / 4][k]);
                const uint32_t low = pack_bf16(x.at[0], x.at[1]),
                               high = pack_bf16(x.at[2], x.at[3]);
                float products[4] = {}, totals[4] = {};
                mma_bf16(products, levels, low, high);
                UNROLL for (int i = 0; i < 4; i++) sums[j][i] =
                    fmaf(products[i], own[i / 2].scale, sums[j][i]);
                if (!stored.zeros && !stored.minimums) continue;
                mma_bf16(totals, ones, low, high);
                UNROLL for (int i = 0; i < 4; i++) sums[j][i] =
                    fmaf(totals[i], own[i / 2].addend, sums[j][i]);
            }
        }
    }

    /* Gives each of the first threads four neighbouring outputs. */
    __device__ __forceinline__ quad collect_sums() {
        __syncthreads();
        UNROLL for (int j = 0; j < SUMS; j++) {
            if constexpr (ROUNDED) {
                UNROLL for (int i = 0; i < 4; i++) {
                    const int row = j * OCTET + thread % 4 * 2 + i % 2;
                    shared.sums[own_unit()][row][own_column() + i / 2 * OCTET] = sums[j][i];
                }
            } else {
                shared.sums[0][thread / CODED_COLUMNS * SUMS + j][thread % CODED_COLUMNS] =
                    sums[j][0];
            }
        }
        __syncthreads();
        const int row = thread * 4 / CODED_COLUMNS % HEIGHT, column = thread * 4 % CODED_COLUMNS;
        quad total = load_quad(&shared.sums[0][row][column]);
        UNROLL for (int chain = 1; chain < CHAINS; chain++) total =
            total + load_quad(&shared.sums[chain][row][column]);
        return total;
    }

    __device__ __forceinline__ quad multiply(const coded_matrix *matrix, int across) {
        stored = matrix->layout;
        const char *member =
            (const char *)matrix + CODED_MEMBERS_AT + block.member * stored.member_bytes;
        panel = member + across * stored.panel_bytes;
        order = stored.order_at ? (const uint32_t *)(member + stored.order_at) : nullptr;
        if (thread < 256) shared.levels[thread] = matrix->levels[thread];
        UNROLL for (auto &some : sums) {
            UNROLL for (float &sum : some) sum = 0;
        }
        // Weights are constant, so they start to arrive while the previous kernel still runs.
#pragma unroll 1
        for (int i = 0; i < STAGES - 1; i++) fetch_weights(i * CODED_DEPTH, shared.ring[i]);
        wait_for_previous();
#pragma unroll 1
        for (int i = 0; i < STAGES - 1; i++) {
            fetch_inputs(i * CODED_DEPTH, shared.ring[i]);
            copy_commit();
        }
        int vacant = STAGES - 1;
#pragma unroll 1
        for (int k = 0; k < job.depth; k += CODED_DEPTH) {
            copy_wait<STAGES - 2>();
            __syncthreads();
            fetch_weights(k + (STAGES - 1) * CODED_DEPTH, shared.ring[vacant]);
            fetch_inputs(k + (STAGES - 1) * CODED_DEPTH, shared.ring[vacant]);
            copy_commit();
            vacant = vacant == STAGES - 1 ? 0 : vacant + 1;
            read_factors(k, shared.ring[vacant]);
            __syncthreads();
            const int depth = min(job.depth - k, int(CODED_DEPTH));
            if constexpr (ROUNDED)
                extend_rounded(shared.ring[vacant], depth);
            else
                extend_exactly(shared.ring[vacant], depth);
        }
        return collect_sums();
    }

    __device__ __forceinline__ void run() {
        if (!block.count) return;
        const exact_part *part = job.parts;
        int across = blockIdx.y;
        for (; across * CODED_COLUMNS >= part->columns; part++)
            across -= (part->columns + CODED_COLUMNS - 1) / CODED_COLUMNS;
        const int row = thread * 4 / CODED_COLUMNS;
        const int column = across * CODED_COLUMNS + thread * 4 % CODED_COLUMNS;
        const bool exists = row < block.count && column < part->columns;
        quad x = {};
#pragma unroll 1
        for (int second = 0; second < (part->factor.weights ? 2 : 1); second++) {
            const exact_layer &layer = second ? part->factor : part->main;
            if (second) __syncthreads(); // the ring lies where the first one's sums do
            quad sum = multiply((const coded_matrix *)layer.weights, across);
            if (exists && layer.bias)
                sum =
                    sum + load_quad(layer.bias + block.member * job.products.output_part + column);
            x = second ? x * sum : activate_quad(part->activate, sum);
        }
        if (!exists) return;
        if (part->addend.data) x = x + load_quad(float_at(part->addend, block.first + row, column));
        store_quad(row_in(part->output, row, job.products.output_part) + column, x);
    }
};

#define DEFINE_CODED(name, rounded, rows, stages)                             \
    extern "C" __global__ void __launch_bounds__(CODED_THREADS, 1)            \
        coded_##name##_##rows(const __grid_constant__ exact_linear_job job) { \
        release_next();                                                       \
        coded_block<rounded, rows, stages>(job).run();                        \
    }

#define DEFINE_BOTH(rows, stages) \
    DEFINE_CODED(exact, false, rows, stages) DEFINE_CODED(rounded, true, rows, stages)

CODED_TILINGS(DEFINE_BOTH)
