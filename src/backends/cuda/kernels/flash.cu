/* FlashAttention over the paged cache, for keys of up to FLASH_NARROW_HEAD channels. A warp has its
 * queries to itself, and keeps them in registers. */
#include "backends/cuda/kernels/flash.cuh"

template <int D>
DEVICE void score_page(page_scores &scores, const uint32_t (&queries)[D / 16][4], char *keys) {
    int lane = threadIdx.x % WARP;
    UNROLLED for (int k = 0; k < D / 16; k += 2) {
        UNROLLED for (int j = 0; j < PAGE / 8; j++) {
            uint32_t b[4];
            load_matrices(b, chunk_at<D>(keys, j * 8 + lane % 8, k * 2 + lane / 8));
            mma_f16(scores[j], queries[k], b[0], b[1]);
            mma_f16(scores[j], queries[k + 1], b[2], b[3]);
        }
    }
}

/* The grid is query blocks × key heads and parts of their values × spans. A warp has 16 queries,
 * or 8 if HALVES is 1. Scores are capped or biased only if ADJUSTED. */
template <int D, int WARPS, int HALVES, bool ADJUSTED>
DEVICE void attend(const flash_arguments &all) {
    constexpr int V = FLASH_VALUE_PART(D), THREADS = WARPS * WARP;
    release_next();
    const attention_arguments &p = all.attention;
    int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    // Blocks come longest first, and stay so if the heads of each start together.
    unsigned order = blockIdx.y * gridDim.x + blockIdx.x, variant = order % gridDim.y;
    int key_head = variant % p.keys.heads, part = variant / p.keys.heads * V;
    const query_block block = p.blocks[order / gridDim.y];
    const warp_queries own(all, block, key_head, warp * 16);
    const int first_page = own.first_page, last_page = own.last_page, end = own.end;
    if (first_page > last_page) return;
    // Keys that all the warp's queries see.
    int common_first = own.index_of(block.first + min(warp * 16 + 15, block.count - 1)) - p.before;
    int common_end = min(own.index_of(block.first + warp * 16) + p.after + 1, end);

    const char *key_page = nullptr, *value_page = nullptr;
    auto look_up = [&](int page) {
        key_page = p.keys.pages[own.place.table + min(page, last_page)];
        value_page = p.values.pages[own.place.table + min(page, last_page)];
    };
    auto fetch = [&](int page) {
        char *to = shared_memory() + page % 2 * FLASH_STAGE_BYTES(D);
        copy_page<D, THREADS>(to, key_page + p.keys.offset + key_head * PAGE * p.keys.stride * 2,
                              p.keys.stride, p.keys.stride, end - page * PAGE);
        copy_page<V, THREADS>(chunk_at<D>(to, PAGE, 0),
                              value_page + p.values.offset +
                                  (key_head * PAGE * p.values.stride + part) * 2,
                              p.values.stride, p.values.stride - part, end - page * PAGE);
        copy_commit();
        look_up(page + 1);
    };
    look_up(first_page);
    wait_for_previous();
    fetch(first_page);
    uint32_t queries[D / 16][4] = {};
    UNROLLED for (int h = 0; h < HALVES; h++) {
        const uint32_t *from = own.channels_of(own.query_of(h)) + lane % 4;
        UNROLLED for (int i = 0; i < D / 8; i++) {
            if (i * 8 < p.keys.stride) queries[i / 2][i % 2 * 2 + h] = from[i * 4];
        }
    }
    constexpr bool PARKED = FLASH_QUERY_BYTES(D, WARPS * 16) > 0;
    uint4 *parked = (uint4 *)(shared_memory() + 2 * FLASH_STAGE_BYTES(D)) + threadIdx.x;
    UNROLLED for (int k = 0; PARKED && k < D / 16; k++) {
        parked[k * THREADS] = {queries[k][0], queries[k][1], queries[k][2], queries[k][3]};
    }

    weighted_sums<V> span, whole;
    span.clear();
    whole.clear();
    for (int page = first_page; page <= last_page; page++) {
        copy_wait<0>();
        __syncthreads();
        if (page < last_page) fetch(page + 1);
        if (warp * 16 >= block.count) continue;
        char *keys = shared_memory() + page % 2 * FLASH_STAGE_BYTES(D);
        int start = page * PAGE;
        UNROLLED for (int k = 0; PARKED && k < D / 16; k++) {
            uint4 four = parked[k * THREADS];
            queries[k][0] = four.x, queries[k][1] = four.y;
            queries[k][2] = four.z, queries[k][3] = four.w;
        }
        page_scores scores = {};
        score_page<D>(scores, queries, keys);
        if (ADJUSTED) own.adjust<HALVES, D == FLASH_MOST_PRODUCT_HEAD>(scores, start);
        // Beside adjusting, a mask costs little, and skipping it would take registers.
        if (ADJUSTED || start < common_first || start + PAGE > common_end)
            own.mask<HALVES>(scores, start);
        page_weights weights = {};
        weigh_scores<V, HALVES>(span, scores, (ADJUSTED ? 1 : p.scale) * LOG2_E, weights);
        add_values<V, V / 8>(span.sums, weights, chunk_at<D>(keys, PAGE, 0), 0);
        own.end_page<HALVES>(page, span, whole);
    }
    own.store<HALVES>(whole, [&](int j) { return part + j * 8; });
}

#define FLASH_KERNEL(head_size, queries, adjusted)                                       \
    extern "C" __global__ void __launch_bounds__(((queries) + 15) / 16 * WARP, 1)        \
        flash_##head_size##_##queries##_##adjusted(flash_arguments all) {                \
        attend<head_size, ((queries) + 15) / 16, (queries) == 8 ? 1 : 2, adjusted>(all); \
    }
#define FLASH_KERNELS(head_size)   \
    FLASH_KERNEL(head_size, 8, 0)  \
    FLASH_KERNEL(head_size, 64, 0) \
    FLASH_KERNEL(head_size, 64, 1)
FLASH_KERNELS(64)
FLASH_KERNELS(128)
FLASH_KERNELS(256)

/* A thread does two channels. The grid is rows × blocks of threads. */
extern "C" __global__ void merge_spans(flash_arguments all) {
    constexpr int AT_ONCE = 8; // loads, to wait for memory only once
    release_next();
    const attention_arguments &p = all.attention;
    int row = blockIdx.x, thread = blockIdx.y * blockDim.x + threadIdx.x;
    int head = 2 * thread / p.values.stride, channel = 2 * thread % p.values.stride;
    row_place place = p.places[row];
    int last = min(place.index + p.after, place.keys - 1) / FLASH_SPAN;
    wait_for_previous();
    if (head >= p.heads) return;
    float top = NO_TOP, total = 0, x = 0, y = 0;
    for (int first = max(place.index - p.before, 0) / FLASH_SPAN; first <= last; first += AT_ONCE) {
        float2 totals[AT_ONCE], sums[AT_ONCE];
        UNROLLED for (int i = 0; i < AT_ONCE; i++) {
            const float *span = span_result(all, row, head, min(first + i, last));
            totals[i] = *(const float2 *)(span + p.values.stride);
            sums[i] = *(const float2 *)(span + channel);
        }
        UNROLLED for (int i = 0; i < AT_ONCE; i++) {
            if (first + i > last) continue;
            rescaling by = common_top(top, totals[i].x);
            top = by.top, total = merged(by, total, totals[i].y);
            x = merged(by, x, sums[i].x), y = merged(by, y, sums[i].y);
        }
    }
    float by = normalizer(p, head, top, total);
    store_output(all, row, head, channel, x * by, y * by);
}
