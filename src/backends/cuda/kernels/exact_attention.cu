/* Attention in the order of backends/cpu/attention.c. A block takes some queries of one key head
 * through spans of keys, and makes three sweeps in each: scores, a softmax along each row, and the
 * weighted sum of the values. Spans merge in order. A running softmax would change the bits. */
#include "backends/cuda/kernels/buckets.cuh"
#include "backends/cuda/kernels/exact_attention.h"
#include "backends/cuda/kernels/pages.cuh"
#include "backends/cuda/kernels/quads.cuh"

struct key_range {
    int begin, end;
};

DEVICE key_range keys_seen(const attention_arguments &job, const row_place &place) {
    return {max(place.index - job.before, 0), min(place.index + job.after + 1, place.keys)};
}

DEVICE key_range within_span(key_range keys, int span) {
    return {max(keys.begin, span * SPAN), min(keys.end, (span + 1) * SPAN)};
}

/* What is left to multiply scores by in the softmax: capping or biasing them has scaled them. */
DEVICE float score_scale(const attention_arguments &job) {
    return job.buckets || job.softcap > 0 ? 1 : job.scale;
}

DEVICE float cap_and_bias(const attention_arguments &job, float score, int row, int head,
                          int distance) {
    const int bucket = job.buckets ? bucket_at(job, distance) : 0;
    if (job.bucket_count) score = with_position_products(job, score, row, head, distance, bucket);
    score = job.softcap > 0 ? vec_tanh(score * (job.scale / job.softcap)) * job.softcap
                            : score * job.scale;
    return job.biases ? score + job.biases[bucket * job.heads + head] : score;
}

/* How a span's sums join those of the spans before it. */
struct blend {
    bool has_earlier, has_later;
    float earlier, later; /* their factors, if there are both */

    __device__ float of(float sum, float more) const {
        return !has_earlier ? more : has_later ? sum * earlier + more * later : sum;
    }
};

DEVICE blend merge(softmax_state &whole, softmax_state later, float scale) {
    blend mix = {whole.total != 0, later.total != 0, 0, 0};
    if (!mix.has_earlier) {
        whole = later;
    } else if (mix.has_later) {
        const float peak = fmaxf(whole.peak, later.peak);
        mix.earlier = vec_exp((whole.peak - peak) * scale);
        mix.later = vec_exp((later.peak - peak) * scale);
        whole = {peak, mix.of(whole.total, later.total)};
    }
    return mix;
}

/* What a query's sums are multiplied by in the end. */
DEVICE float final_factor(const attention_arguments &job, softmax_state whole, int head) {
    if (job.sinks) whole.total += vec_exp(job.sinks[head] - whole.peak * score_scale(job));
    return 1 / whole.total;
}

/* Turns a warp's scores into weights that are not yet divided by their total, which lane 0 gets. */
DEVICE softmax_state exponentiate(float *scores, int count, float scale) {
    constexpr int TOGETHER = 4;
    const int lane = threadIdx.x % WARP;
    float peak = -INFINITY, total = 0;
#pragma unroll 1
    for (int first = lane; first < count; first += TOGETHER * WARP) {
        UNROLL for (int i = 0; i < TOGETHER; i++) {
            if (first + i * WARP < count) peak = fmaxf(peak, scores[first + i * WARP]);
        }
    }
    peak = warp_largest(peak);
#pragma unroll 1
    for (int first = lane; first - lane < count; first += TOGETHER * WARP) {
        float terms[TOGETHER];
        UNROLL for (int i = 0; i < TOGETHER; i++) {
            const float score = first + i * WARP < count ? scores[first + i * WARP] : -INFINITY;
            terms[i] = vec_exp((score - peak) * scale);
        }
        // The warp's first half holds the lanes of the total, and its second the terms between.
        UNROLL for (int i = 0; i < TOGETHER; i++) {
            if (first + i * WARP < count) scores[first + i * WARP] = terms[i];
            total = total + terms[i] + __shfl_xor_sync(~0U, terms[i], LANES);
        }
    }
    UNROLL for (int half = LANES / 2; half; half /= 2) total += __shfl_xor_sync(~0U, total, half);
    return {peak, total};
}

struct query_state {
    int row, head, index;
    key_range seen;
    softmax_state whole;
    blend mix;    /* for the span at hand */
    float factor; /* 1 until the last span */
};

/* Tiles come in the order of their use. A span's keys come page by page, since a score runs through
 * the channels, and then its values channels by channels, since a sum runs through the pages. */
struct tile_cursor {
    int span, token, channel;
    bool values;
};

template <int QUERIES, int ROWS, int COLUMNS, int STAGES> struct attention_block {
    static constexpr int PAGE = GPU_PAGE_TOKENS, DOWN = QUERIES / ROWS, ACROSS = PAGE / COLUMNS;
    static constexpr int RUN = 16; /* values are summed in runs of this many */
    static_assert(DOWN * ACROSS == SPAN_WORKERS && TILE_CHANNELS == PAGE);

    using tile = float[PAGE][TILE_CHANNELS + BANK_PADDING];
    struct layout {
        tile ring[STAGES];
        float weights[QUERIES][SPAN + BANK_PADDING];
    }; /* and then the queries */

    const exact_attention_arguments &work;
    const attention_arguments &job;
    query_state *const states;
    layout &shared = *(layout *)shared_memory();
    const tile_place<DOWN, ACROSS> own{threadIdx.x};
    const bool copies = threadIdx.x >= SPAN_WORKERS;
    int key_head, count, table;
    key_range all; /* the keys that any query sees, in the spans of this block */
    tile_cursor next;
    int vacant = 0;

    __device__ __forceinline__ attention_block(const exact_attention_arguments &given,
                                               query_state *room)
        : work(given), job(given.node), states(room) {}

    __device__ __forceinline__ float *query_at(int query) const {
        return (float *)(&shared + 1) + query * (job.keys.stride + BANK_PADDING);
    }

    __device__ __forceinline__ size_t partial_of(const query_state &query) const {
        return (size_t(query.row) * job.heads + query.head) * work.spans + blockIdx.y;
    }

    /* False if there is nothing to do. Late queries see the most keys, so they start first. */
    __device__ __forceinline__ bool find_queries() {
        const unsigned place = (gridDim.x - 1 - blockIdx.x) / job.keys.heads;
        const query_block given = job.blocks[place / work.shares];
        const int skipped = place % work.shares * QUERIES, first = given.first + skipped;
        const int group = job.heads / job.keys.heads;
        key_head = blockIdx.x % job.keys.heads;
        count = min(given.count - skipped, QUERIES);
        if (count <= 0) return false;

        const row_place earliest = job.places[first / group];
        table = earliest.table;
        all = {keys_seen(job, earliest).begin,
               keys_seen(job, job.places[(first + count - 1) / group]).end};
        if (work.spans > 1) all = within_span(all, blockIdx.y);
        if (int(threadIdx.x) < count) {
            const int number = first + threadIdx.x;
            const row_place its = job.places[number / group];
            states[threadIdx.x] = {number / group,
                                   key_head * group + number % group,
                                   its.index,
                                   keys_seen(job, its),
                                   {},
                                   {},
                                   1};
        }
        return all.begin < all.end;
    }

    __device__ __forceinline__ void fetch_queries() const {
        constexpr int ALONG = SPAN_THREADS / QUERIES;
        const int query = threadIdx.x / ALONG;
        const query_state &state = states[min(query, count - 1)];
        const float *from = (const float *)job.queries +
                            (size_t(state.row) * job.heads + state.head) * job.keys.stride;
        for (int i = threadIdx.x % ALONG * 4; i < job.keys.stride; i += ALONG * 4)
            copy_async(query_at(query) + i, from + i, true);
    }

    __device__ __forceinline__ static int first_page(key_range keys) {
        return keys.begin & -PAGE;
    }

    __device__ __forceinline__ void advance(key_range keys) {
        if (!next.values) {
            if ((next.channel += TILE_CHANNELS) < job.keys.stride) return;
            next.channel = 0;
            if ((next.token += PAGE) < keys.end) return;
            next.token = first_page(keys);
            next.values = true;
            return;
        }
        if ((next.token += PAGE) < keys.end) return;
        next.token = first_page(keys);
        if ((next.channel += TILE_CHANNELS) < job.values.stride) return;
        next = {next.span + 1, (next.span + 1) * SPAN, 0, false};
    }

    /* Tokens that no query sees become zeros, since a weight of 0 would not hide a NaN. */
    __device__ __forceinline__ void fetch_tile() {
        constexpr int ALONG = TILE_CHANNELS / 4;
        if (copies && next.span * SPAN < all.end) {
            const key_range keys = within_span(all, next.span);
            const cached_heads &cache = next.values ? job.values : job.keys;
            const int first = threadIdx.x % SPAN_WORKERS / ALONG, channel = threadIdx.x % ALONG * 4;
            if (next.channel + channel < cache.stride) {
                const float *from = cached_floats(cache, table, key_head, next.token + first) +
                                    next.channel + channel;
                const unsigned place = next.token + first - keys.begin,
                               seen = keys.end - keys.begin;
                UNROLL for (int i = 0; i < PAGE; i += SPAN_WORKERS / ALONG) {
                    copy_async(&shared.ring[vacant][first + i][channel], from + i * cache.stride,
                               place + i < seen);
                }
            }
            advance(keys);
        }
        copy_commit();
        vacant = (vacant + 1) % STAGES;
    }

    /* Waits for the next tile, and starts to replace the one before it. */
    __device__ __forceinline__ const tile &take_tile() {
        copy_wait<STAGES - 2>();
        __syncthreads();
        fetch_tile();
        return shared.ring[vacant];
    }

    __device__ __forceinline__ void score_page(int token) {
        float scores[ROWS][COLUMNS] = {};
#pragma unroll 1
        for (int first = 0; first < job.keys.stride; first += TILE_CHANNELS) {
            const tile &keys = take_tile();
            if (copies) continue;
            const int channels = min(job.keys.stride - first, int(TILE_CHANNELS));
#pragma unroll 4
            for (int channel = 0; channel < channels; channel += 4) {
                quad query[ROWS], key[COLUMNS];
                UNROLL for (int r = 0; r < ROWS; r++) {
                    query[r] = load_quad(query_at(own.down + r * DOWN) + first + channel);
                }
                UNROLL for (int c = 0; c < COLUMNS; c++) {
                    key[c] = load_quad(&keys[own.across + c * ACROSS][channel]);
                }
                UNROLL for (int k = 0; k < 4; k++) {
                    UNROLL for (int r = 0; r < ROWS; r++) {
                        UNROLL for (int c = 0; c < COLUMNS; c++) {
                            scores[r][c] = fmaf(query[r].at[k], key[c].at[k], scores[r][c]);
                        }
                    }
                }
            }
        }
        if (copies) return;
        UNROLL for (int r = 0; r < ROWS; r++) {
            float *row = shared.weights[own.down + r * DOWN] + (token & (SPAN - 1));
            UNROLL for (int c = 0; c < COLUMNS; c++) row[own.across + c * ACROSS] = scores[r][c];
        }
    }

    /* A warp for each query. `keys` are whole runs. */
    __device__ __forceinline__ void weigh(int query, int span, key_range keys) const {
        query_state &state = states[query];
        const key_range seen = within_span(state.seen, span);
        const int lane = threadIdx.x % WARP, first = span * SPAN;
        float *row = shared.weights[query];
        softmax_state made = {};
        if (seen.begin < seen.end) {
            if (job.buckets || job.softcap > 0) {
#pragma unroll 1
                for (int key = seen.begin + lane; key < seen.end; key += WARP)
                    row[key - first] = cap_and_bias(job, row[key - first], state.row, state.head,
                                                    key - state.index);
            }
            made =
                exponentiate(row + (seen.begin - first), seen.end - seen.begin, score_scale(job));
        }
#pragma unroll 1
        for (int key = keys.begin + lane; key < min(seen.begin, keys.end); key += WARP)
            row[key - first] = 0;
#pragma unroll 1
        for (int key = max(seen.end, keys.begin) + lane; key < keys.end; key += WARP)
            row[key - first] = 0;
        if (lane) return;
        state.mix = merge(state.whole, made, score_scale(job));
        if (work.spans > 1)
            work.states[partial_of(state)] = made;
        else if (first + SPAN >= all.end)
            state.factor = final_factor(job, state.whole, state.head);
    }

    __device__ __forceinline__ void add_run(float (&sums)[ROWS][COLUMNS], const tile &values,
                                            int first) const {
        UNROLL for (int i = 0; i < RUN; i += 4) {
            quad weights[ROWS];
            UNROLL for (int r = 0; r < ROWS; r++) {
                weights[r] =
                    load_quad(&shared.weights[own.down + r * DOWN][first & (SPAN - 1)] + i);
            }
            UNROLL for (int k = 0; k < 4; k++) {
                const float *from = &values[(first & (PAGE - 1)) + i + k][own.across * COLUMNS];
                const quad value = COLUMNS == 4 ? load_quad(from) : quad_of(*from);
                UNROLL for (int r = 0; r < ROWS; r++) {
                    UNROLL for (int c = 0; c < COLUMNS; c++) {
                        sums[r][c] = fmaf(weights[r].at[k], value.at[c], sums[r][c]);
                    }
                }
            }
        }
    }

    /* Between spans, the output holds the sums so far. */
    __device__ __forceinline__ void sum_channels(int first_channel, key_range keys) {
        float sums[ROWS][COLUMNS] = {};
#pragma unroll 1
        for (int token = first_page(keys); token < keys.end; token += PAGE) {
            const tile &values = take_tile();
            if (copies) continue;
#pragma unroll 1
            for (int first = max(token, keys.begin); first < min(token + PAGE, keys.end);
                 first += RUN)
                add_run(sums, values, first);
        }
        if (copies) return;
        const int size = job.values.head_size, channel = first_channel + own.across * COLUMNS;
        UNROLL for (int r = 0; r < ROWS; r++) {
            if (own.down + r * DOWN >= count) continue;
            const query_state state = states[own.down + r * DOWN];
            float *to = work.spans > 1 ? work.sums + partial_of(state) * size
                                       : float_at(job.output, state.row, state.head * size);
            float earlier[COLUMNS];
            UNROLL for (int c = 0; c < COLUMNS; c++) {
                earlier[c] = state.mix.has_earlier && channel + c < size ? to[channel + c] : 0;
            }
            UNROLL for (int c = 0; c < COLUMNS; c++) {
                if (channel + c < size)
                    to[channel + c] = state.mix.of(earlier[c], sums[r][c]) * state.factor;
            }
        }
    }

    __device__ __forceinline__ void run() {
        release_next();
        const bool has_work = find_queries();
        wait_for_previous();
        if (!has_work) return;
        next = {all.begin / SPAN, first_page(all), 0, false};
        __syncthreads();
        fetch_queries();
#pragma unroll 1
        for (int i = 0; i < STAGES - 1; i++) fetch_tile();

#pragma unroll 1
        for (int span = all.begin / SPAN; span * SPAN < all.end; span++) {
            const key_range seen = within_span(all, span);
            const key_range keys = {seen.begin & -RUN, (seen.end + RUN - 1) & -RUN};
#pragma unroll 1
            for (int token = first_page(keys); token < keys.end; token += PAGE) score_page(token);
            __syncthreads();
#pragma unroll 1
            for (int query = threadIdx.x / WARP; query < count; query += SPAN_THREADS / WARP)
                weigh(query, span, keys);
#pragma unroll 1
            for (int channel = 0; channel < job.values.stride; channel += TILE_CHANNELS)
                sum_channels(channel, keys);
        }
    }
};

#define DEFINE_ATTENTION(queries, rows, columns, stages)                                 \
    extern "C" __global__ void __launch_bounds__(SPAN_THREADS, 2)                        \
        exact_attend_##queries(const __grid_constant__ exact_attention_arguments work) { \
        __shared__ query_state states[queries];                                          \
        attention_block<queries, rows, columns, stages>(work, states).run();             \
    }

EXACT_ATTENTION_TILINGS(DEFINE_ATTENTION)

/* A block for each query_block, key head and query in it, and a thread for each channel. */
extern "C" __global__ void
exact_merge_spans(const __grid_constant__ exact_attention_arguments work) {
    const attention_arguments &job = work.node;
    release_next();
    const query_block given = job.blocks[blockIdx.x / job.keys.heads];
    const bool exists = int(blockIdx.y) < given.count;
    const int group = job.heads / job.keys.heads, number = given.first + blockIdx.y;
    const int row = number / group, head = blockIdx.x % job.keys.heads * group + number % group;
    const key_range seen = exists ? keys_seen(job, job.places[row]) : key_range{};
    wait_for_previous();
    const int size = job.values.head_size, channel = threadIdx.x;
    if (!exists || channel >= size) return;

    constexpr int TOGETHER = 4;
    const size_t first = (size_t(row) * job.heads + head) * work.spans;
    softmax_state whole = {};
    float sum = 0;
#pragma unroll 1
    for (int span = seen.begin / SPAN; span * SPAN < seen.end; span += TOGETHER) {
        softmax_state later[TOGETHER] = {};
        float more[TOGETHER] = {};
        UNROLL for (int i = 0; i < TOGETHER; i++) {
            if ((span + i) * SPAN >= seen.end) continue;
            later[i] = work.states[first + span + i];
            more[i] = work.sums[(first + span + i) * size + channel];
        }
        UNROLL for (int i = 0; i < TOGETHER; i++) {
            sum = merge(whole, later[i], score_scale(job)).of(sum, more[i]);
        }
    }
    *float_at(job.output, row, head * size + channel) = sum * final_factor(job, whole, head);
}
