/* Chooses experts in the order of backends/cpu/route.c, sorts the products by their expert, and
 * adds up their results. */
#include "backends/cuda/kernels/experts.h"
#include "backends/cuda/kernels/quads.cuh"

/* ---- Routing ----
 *
 * A warp takes a row, and lane i keeps the experts i, i + 32 and so on. A rank of NaN marks one
 * that is out, and this NaN one that was taken. */
constexpr uint32_t TAKEN = ~0U;

DEVICE float or_lowest(float rank) {
    return rank == rank ? rank : -INFINITY;
}

/* Takes the first of the best that are still in. */
DEVICE void take_best(float *ranks, int count) {
    float best = -INFINITY;
    int place = count;
    for (int i = threadIdx.x; i < count; i += WARP)
        if (ranks[i] > best || (ranks[i] == best && i < place)) best = ranks[i], place = i;
    UNROLL for (int half = WARP / 2; half; half /= 2) {
        const float other = __shfl_xor_sync(~0U, best, half);
        const int other_place = __shfl_xor_sync(~0U, place, half);
        if (other > best || (other == best && other_place < place))
            best = other, place = other_place;
    }
    if (place % WARP == int(threadIdx.x)) ranks[place] = float_from_bits(TAKEN);
}

DEVICE void keep_best_groups(const route_arguments &job, float *ranks, float *sums) {
    const int size = job.experts / job.groups;
    __syncwarp();
    for (int group = threadIdx.x; group < job.groups; group += WARP) {
        float best = -INFINITY, second = -INFINITY;
        for (int i = group * size; i < (group + 1) * size; i++) {
            second = fmaxf(second, fminf(best, ranks[i]));
            best = fmaxf(best, ranks[i]);
        }
        sums[group] = or_lowest(best + second);
    }
    for (int i = 0; i < job.kept_groups; i++) take_best(sums, job.groups);
    __syncwarp();
    for (int i = threadIdx.x; i < job.experts; i += WARP)
        if (float_bits(sums[i / size]) != TAKEN) ranks[i] = NAN;
}

DEVICE void softmax(float *scores, int count) {
    float peak = -INFINITY, total = 0;
    for (int i = threadIdx.x; i < count; i += WARP) peak = fmaxf(peak, scores[i]);
    peak = warp_largest(peak);
    for (int i = threadIdx.x; i - int(threadIdx.x) < count; i += WARP) {
        const float term = i < count ? scores[i] = vec_exp(scores[i] - peak) : 0;
        // The warp's first half holds the lanes of the total, and its second the terms between.
        total = total + term + __shfl_xor_sync(~0U, term, LANES);
    }
    const float share = 1 / __shfl_sync(~0U, vec_sum(total), 0);
    for (int i = threadIdx.x; i < count; i += WARP) scores[i] *= share;
}

/* A bit for each of the 32 experts from `first` on. */
DEVICE uint32_t taken_from(const float *ranks, int first, int count) {
    const int own = first + threadIdx.x;
    return __ballot_sync(~0U, own < count && float_bits(ranks[own]) == TAKEN);
}

DEVICE float total_of_taken(const float *scores, const float *ranks, int count) {
    float total = 1e-20F;
    for (int first = 0; first < count; first += WARP) {
        const float own = first + int(threadIdx.x) < count ? scores[first + threadIdx.x] : 0;
        for (uint32_t left = taken_from(ranks, first, count); left; left &= left - 1)
            total += __shfl_sync(~0U, own, __ffs(left) - 1);
    }
    return total;
}

extern "C" __global__ void __launch_bounds__(WARP)
    route_rows(const __grid_constant__ route_arguments job) {
    float *scores = (float *)shared_memory(), *ranks = scores + job.experts;
    const int lane = threadIdx.x;
    release_next();
    wait_for_previous();
    const float *logits = float_at(job.logits, blockIdx.x, 0);
#pragma unroll 4
    for (int i = lane; i < job.experts; i += WARP) {
        const float x = job.sigmoid ? vec_activate(ACTIVATION_SIGMOID, logits[i]) : logits[i];
        scores[i] = x;
        ranks[i] = or_lowest(job.bias ? x + job.bias[i] : x);
    }
    if (!job.sigmoid) softmax(scores, job.experts);
    if (job.groups) keep_best_groups(job, ranks, ranks + job.experts);
    for (int i = 0; i < job.chosen; i++) take_best(ranks, job.experts);

    const float total = job.normalized ? total_of_taken(scores, ranks, job.experts) : 1;
    float *route = float_at(job.route, blockIdx.x, 0);
    for (int first = 0; first < job.experts; first += WARP) {
        const uint32_t taken = taken_from(ranks, first, job.experts);
        if (taken >> lane & 1) {
            const int id = first + lane, place = __popc(taken & ((1U << lane) - 1));
            const float share = scores[id] / total * job.scale;
            route[place] = float(id);
            route[job.chosen + place] = job.factors ? share * job.factors[id] : share;
        }
        route += __popc(taken);
    }
}

/* ---- Sorting ---- */

/* Gives the sum of x over the lanes before this one, on top of `total`, which then gains all. */
DEVICE int scan(int x, int &total) {
    int before = total;
    UNROLL for (int bit = 1; bit < WARP; bit *= 2) {
        const int other = __shfl_xor_sync(~0U, x, bit);
        if (threadIdx.x & bit) before += other;
        x += other;
    }
    total += x;
    return before;
}

/* One warp turns each member's count into its first place, and lists the blocks. */
DEVICE void cut_into_blocks(const sort_arguments &job, int *counts) {
    int products = 0, blocks = 0;
    for (int member = threadIdx.x; member - int(threadIdx.x) < job.list.members; member += WARP) {
        const int count = member < job.list.members ? counts[member] : 0;
        const int first = scan(count, products);
        product_block *next = job.list.blocks + scan((count + job.height - 1) / job.height, blocks);
        for (int done = 0; done < count; done += job.height)
            *next++ = {member, first + done, min(count - done, job.height)};
        if (count) counts[member] = first;
    }
    for (int i = blocks + threadIdx.x; i < job.block_count; i += WARP) job.list.blocks[i] = {};
}

/* A counting sort, in one block. The order among a member's products is left to chance, since it
 * decides only which thread computes which. */
extern "C" __global__ void __launch_bounds__(SORT_THREADS)
    sort_products(const __grid_constant__ sort_arguments job) {
    int *counts = (int *)shared_memory();
    auto for_each_product = [&](auto visit) {
#pragma unroll 4
        for (int i = threadIdx.x; i < job.rows * job.list.per_row; i += blockDim.x) {
            const product_place own = {i / job.list.per_row, i % job.list.per_row};
            visit(own, atomicAdd(&counts[int(*float_at(job.route, own.row, own.part))], 1));
        }
    };
    release_next();
    wait_for_previous();
    for (int i = threadIdx.x; i < job.list.members; i += blockDim.x) counts[i] = 0;
    __syncthreads();
    for_each_product([](product_place, int) {});
    __syncthreads();
    if (threadIdx.x < WARP) cut_into_blocks(job, counts);
    __syncthreads();
    for_each_product([&](product_place own, int place) { job.list.sorted[place] = own; });
}

/* ---- Adding ---- */

extern "C" __global__ void __launch_bounds__(WEIGHTED_THREADS)
    add_weighted(const __grid_constant__ weighted_arguments job) {
    release_next();
    wait_for_previous();
    const int row = blockIdx.x, column = blockIdx.y * WEIGHTED_THREADS + threadIdx.x;
    if (column >= job.width) return;
    const float *parts = float_at(job.parts, row, column);
    const float *weights = float_at(job.route, row, job.chosen);
    float sum = -0.0F; // to which any first term adds as itself
#pragma unroll 8
    for (int i = 0; i < job.chosen; i++) sum += parts[i * job.width] * weights[i];
    *float_at(job.output, row, column) = sum;
}
