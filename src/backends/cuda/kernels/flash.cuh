/* What the kernels of FlashAttention share. A query goes through a span page by page, from nothing,
 * and the spans' results merge in order: in the same block, or in merge_spans (flash decoding).
 * Pages and spans are anchored at the first key and a hidden key weighs exactly 0, so no bit
 * depends on the other queries, on the number of warps, or on who merges. The heads that share a
 * key head are rows of one mma, so a key is read once for all of them. */
#pragma once

#include "backends/cuda/kernels/approximate.cuh"
#include "backends/cuda/kernels/buckets.cuh"
#include "backends/cuda/kernels/flash.h"

constexpr int PAGE = GPU_PAGE_TOKENS;
constexpr float NO_TOP = -1e30F; /* finite, so that a query that has seen nothing makes no NaN */

/* 2^n for a whole n ≤ 0, and 0 below the normal range. */
DEVICE float power_of_two(float n) {
    return float_from_bits((uint32_t)((int)fmaxf(n, -127) + 127) << 23);
}

/* Sums of exponentials are kept relative to a whole power of two, their `top`, so that rescaling is
 * exact. This brings two of them to a common top. */
struct rescaling {
    float top, mine, theirs;
};

DEVICE rescaling common_top(float mine, float theirs) {
    float top = fmaxf(mine, theirs);
    return {top, power_of_two(mine - top), power_of_two(theirs - top)};
}

DEVICE float merged(rescaling by, float mine, float theirs) {
    return fmaf(mine, by.mine, theirs * by.theirs);
}

/* What a query's sums are multiplied by in the end. A sink is a key with no value. */
DEVICE float normalizer(const attention_arguments &p, int head, float top, float total) {
    if (!p.sinks) return 1 / total;
    float sink = p.sinks[head] * LOG2_E;
    rescaling by = common_top(top, ceilf(sink));
    return by.mine / fmaf(total, by.mine, rough_exp2(sink - by.top));
}

/* Stores the channels `channel` and `channel + 1` of a head. */
DEVICE void store_output(const flash_arguments &all, int row, int head, int channel, float x,
                         float y) {
    const attention_arguments &p = all.attention;
    if (channel >= p.values.head_size) return;
    int column = head * p.values.head_size + channel;
    if (all.operand) {
        *(uint32_t *)(all.operand + operand_at(p.rows, row, column)) = pack_bf16(x, y);
        return;
    }
    float *to = p.output.data + (size_t)row * p.output.stride + column;
    to[0] = x;
    if (channel + 1 < p.values.head_size) to[1] = y;
}

DEVICE float *span_result(const flash_arguments &all, int row, int head, int span) {
    const attention_arguments &p = all.attention;
    size_t index = ((size_t)row * p.heads + head) * all.spans + span % all.spans;
    return (float *)p.scratch + index * (p.values.stride + FLASH_SPAN_EXTRA);
}

/* Shared memory holds [token][WIDTH] in chunks of 16 bytes. */
template <int WIDTH> DEVICE char *chunk_at(char *page, int token, int chunk) {
    return page + token * (WIDTH * 2 + 16) + chunk * 16;
}

/* Channels from `width` on become zeros. So do tokens from `live` on: 0 · NaN is not 0. */
template <int WIDTH, int THREADS>
DEVICE void copy_page(char *to, const char *from, int stride, int width, int live) {
    constexpr int CHUNKS = WIDTH / 8, HOP = THREADS / CHUNKS;
    int chunk = threadIdx.x % CHUNKS, first = threadIdx.x / CHUNKS;
    from += (first * stride + chunk * 8) * 2;
    live = chunk * 8 < width ? live - first : 0;
    UNROLLED for (int token = 0; token < PAGE; token += HOP, from += HOP * stride * 2) {
        copy_async(chunk_at<WIDTH>(to, first + token, chunk), from, token < live);
    }
}

/* A lane's share of the running results for two queries, g and g + 8, as an mma leaves them. */
template <int WIDTH> struct weighted_sums {
    float top[2], total[4], sums[WIDTH / 8][4];

    __device__ __forceinline__ void clear() {
        top[0] = top[1] = NO_TOP;
        UNROLLED for (int c = 0; c < 4; c++) {
            total[c] = 0;
            UNROLLED for (int j = 0; j < WIDTH / 8; j++) {
                sums[j][c] = 0;
            }
        }
    }

    __device__ __forceinline__ void merge(int half, const weighted_sums &later) {
        rescaling by = common_top(top[half], later.top[half]);
        top[half] = by.top;
        total[2 * half] = merged(by, total[2 * half], later.total[2 * half]);
        UNROLLED for (int i = 0; i < WIDTH / 4; i++) {
            int j = i / 2, c = 2 * half + i % 2;
            sums[j][c] = merged(by, sums[j][c], later.sums[j][c]);
        }
    }
};

using page_scores = float[PAGE / 8][4];
using page_weights = uint32_t[PAGE / 16][4];

/* Calls visit(score, half, key) for a lane's scores. Keys count from the first of them. */
template <int HALVES, int OCTETS, class Visit>
DEVICE void each_score(float (&scores)[OCTETS][4], Visit visit) {
    UNROLLED for (int j = 0; j < OCTETS; j++) {
        UNROLLED for (int c = 0; c < 2 * HALVES; c++) {
            visit(scores[j][c], c / 2, j * 8 + (int)threadIdx.x % 4 * 2 + c % 2);
        }
    }
}

/* One step of the running softmax. `scale` takes a score to a power of two. */
template <int V, int HALVES>
DEVICE void weigh_scores(weighted_sums<V> &own, const page_scores &scores, float scale,
                         page_weights &weights) {
    UNROLLED for (int h = 0; h < HALVES; h++) {
        float most = -INFINITY;
        UNROLLED for (int j = 0; j < PAGE / 8; j++) {
            most = fmaxf(most, fmaxf(scores[j][2 * h], scores[j][2 * h + 1]));
        }
        most = fmaxf(most, shuffle_float(most, 1));
        most = fmaxf(most, shuffle_float(most, 2));
        float top = fmaxf(own.top[h], ceilf(most * scale));
        if (top != own.top[h]) {
            float by = power_of_two(own.top[h] - top);
            own.top[h] = top;
            own.total[2 * h] *= by;
            UNROLLED for (int j = 0; j < V / 8; j++) {
                own.sums[j][2 * h] *= by, own.sums[j][2 * h + 1] *= by;
            }
        }
        UNROLLED for (int j = 0; j < PAGE / 8; j++) { // a hidden key's 2^-125 rounds to 0 in f16
            weights[j / 2][j % 2 * 2 + h] =
                pack_f16(rough_exp2(fmaf(scores[j][2 * h], scale, -top)),
                         rough_exp2(fmaf(scores[j][2 * h + 1], scale, -top)));
        }
    }
    const uint32_t ones = 0x3C003C00;
    UNROLLED for (int k = 0; k < PAGE / 16; k++) {
        mma_f16(own.total, weights[k], ones, ones);
    }
}

/* Adds CHUNKS chunks of a page's values, from the chunk `first` on. */
template <int WIDTH, int CHUNKS>
DEVICE void add_values(float (*sums)[4], const page_weights &weights, char *values, int first) {
    int lane = threadIdx.x % WARP;
    UNROLLED for (int k = 0; k < PAGE / 16; k++) {
        UNROLLED for (int j = 0; j < CHUNKS; j += 2) {
            uint32_t b[4];
            load_matrices_transposed(
                b, chunk_at<WIDTH>(values, k * 16 + lane % 16, first + j + lane / 16));
            mma_f16(sums[j], weights[k], b[0], b[1]);
            mma_f16(sums[j + 1], weights[k], b[2], b[3]);
        }
    }
}

/* A block's queries, the 16 of them from `first` on that a warp has, and the pages that they see.
 * There may be no page, if the block has one span. */
struct warp_queries {
    const flash_arguments &all;
    const attention_arguments &p = all.attention;
    const query_block block;
    const int key_head, first;
    const int group = p.heads / p.keys.heads;
    const row_place place = p.places[block.first / group];
    const int end = min(index_of(block.first + block.count - 1) + p.after + 1, place.keys);
    int first_page = max(place.index - p.before, 0) / PAGE, last_page = (end - 1) / PAGE;
    const int indices[2] = {index_of(query_of(0)), index_of(query_of(1))};

    __device__ __forceinline__ warp_queries(const flash_arguments &given, query_block queries,
                                            int head, int skipped)
        : all(given), block(queries), key_head(head), first(skipped) {
        if (all.spans <= 1) return;
        int span_page = (first_page / FLASH_SPAN_PAGES + blockIdx.z) * FLASH_SPAN_PAGES;
        first_page = max(first_page, span_page);
        last_page = min(last_page, span_page + FLASH_SPAN_PAGES - 1);
    }

    __device__ __forceinline__ int query_of(int half) const {
        return block.first + min(first + half * 8 + (int)threadIdx.x % WARP / 4, block.count - 1);
    }

    __device__ __forceinline__ int head_of(int query) const {
        return key_head * group + query % group;
    }

    __device__ __forceinline__ int index_of(int query) const {
        return place.index + query / group - block.first / group;
    }

    __device__ __forceinline__ const uint32_t *channels_of(int query) const {
        size_t head = (size_t)(query / group) * p.heads + head_of(query);
        return (const uint32_t *)p.queries + head * p.keys.stride / 2;
    }

    /* Scales, caps and biases the scores of the keys from `start` on. Only the narrowest heads
     * leave registers for products with positions. */
    template <int HALVES, bool WITH_PRODUCTS = false, int OCTETS>
    __device__ __forceinline__ void adjust(float (&scores)[OCTETS][4], int start) const {
        int heads[2] = {head_of(query_of(0)), head_of(query_of(1))};
        if (WITH_PRODUCTS && p.bucket_count)
            each_score<HALVES>(scores, [&](float &score, int half, int key) {
                const int distance = start + key - indices[half];
                score = with_position_products(p, score, query_of(half) / group, heads[half],
                                               distance, bucket_at(p, distance));
            });
        float steepness = p.softcap != 0 ? 2 * LOG2_E / p.softcap : 0;
        each_score<HALVES>(scores, [&](float &score, int half, int key) {
            score *= p.scale;
            if (p.softcap != 0)
                score = fmaf(rough_logistic(score * steepness), -2 * p.softcap, p.softcap);
            const int distance = start + key - indices[half];
            if (p.biases) score += p.biases[bucket_at(p, distance) * p.heads + heads[half]];
        });
    }

    template <int HALVES, int OCTETS>
    __device__ __forceinline__ void mask(float (&scores)[OCTETS][4], int start) const {
        each_score<HALVES>(scores, [&](float &score, int half, int key) {
            int own = indices[half] - start;
            if (key < own - p.before || key >= min(own + p.after + 1, end - start))
                score = -INFINITY;
        });
    }

    template <int HALVES, int V>
    __device__ __forceinline__ void end_page(int page, weighted_sums<V> &span,
                                             weighted_sums<V> &whole) const {
        if (page != last_page && (page + 1) % FLASH_SPAN_PAGES != 0) return;
        UNROLLED for (int h = 0; h < HALVES; h++) {
            whole.merge(h, span);
        }
        span.clear();
    }

    /* channel_of(j) is the first channel of the sums' chunk j. */
    template <int HALVES, int V, class Channel>
    __device__ __forceinline__ void store(const weighted_sums<V> &whole, Channel channel_of) const {
        int lane = threadIdx.x % WARP, own = lane % 4 * 2;
        UNROLLED for (int h = 0; h < HALVES; h++) {
            if (first + h * 8 + lane / 4 >= block.count) continue;
            int row = query_of(h) / group, head = head_of(query_of(h));
            if (all.spans > 1) {
                float *to = span_result(all, row, head, first_page / FLASH_SPAN_PAGES);
                if (channel_of(0) + own == 0)
                    *(float2 *)(to + p.values.stride) = {whole.top[h], whole.total[2 * h]};
                UNROLLED for (int j = 0; j < V / 8; j++) {
                    if (channel_of(j) < p.values.stride)
                        *(float2 *)(to + channel_of(j) + own) = {whole.sums[j][2 * h],
                                                                 whole.sums[j][2 * h + 1]};
                }
            } else {
                float by = normalizer(p, head, whole.top[h], whole.total[2 * h]);
                UNROLLED for (int j = 0; j < V / 8; j++) {
                    store_output(all, row, head, channel_of(j) + own, whole.sums[j][2 * h] * by,
                                 whole.sums[j][2 * h + 1] * by);
                }
            }
        }
    }
};
