/* Convolutions and linear attention, in the order of kernels/generic/recurrent.h. */
#include "backends/cuda/kernels/quads.cuh"
#include "backends/cuda/kernels/scans.h"

/* A thread takes one channel through one run. The same thread reads and writes a channel's state,
 * so the runs of a prompt need not wait for each other. */
extern "C" __global__ void __launch_bounds__(CONVOLVE_THREADS)
    convolve_runs(const __grid_constant__ convolve_arguments job) {
    constexpr int BACK = CONVOLVE_TAPS - 1;
    static_assert(BACK <= RUN_TOKENS);
    release_next();
    const token_run run = job.runs.items[blockIdx.x];
    const int channel = blockIdx.y * CONVOLVE_THREADS + threadIdx.x, kept = job.taps - 1;
    const int count = min(run.count - run.skipped, int(RUN_TOKENS));
    wait_for_previous();
    if (channel >= job.width) return;
    float *state = (float *)(run.page + job.offset) + channel;
    auto input_at = [&](int token) {
        return *(token < 0 ? state + (kept + token) * job.width
                           : float_at(job.input, run.first + token, channel));
    };

    // Taps count from the last, so that each finds its inputs in fixed registers.
    float inputs[BACK + RUN_TOKENS];
    UNROLL for (int i = -BACK; i < RUN_TOKENS; i++) {
        inputs[BACK + i] = i >= -kept && i < count ? input_at(run.skipped + i) : 0;
    }
    quad sums[RUN_TOKENS / 4];
    UNROLL for (quad &four : sums) four = quad_of(job.bias ? job.bias[channel] : 0);
    UNROLL for (int back = BACK; back >= 0; back--) {
        if (back > kept) continue;
        const float weight = job.weights[(kept - back) * job.width + channel];
        UNROLL for (int i = 0; i < RUN_TOKENS; i++) {
            sums[i / 4].at[i % 4] = fmaf(weight, inputs[BACK + i - back], sums[i / 4].at[i % 4]);
        }
    }
#pragma unroll 1
    for (int first = 0; first < count; first += 4) {
        const quad outputs = activate_quad(job.activate, sums[0]);
        UNROLL for (int i = 0; i < 4; i++) {
            if (first + i < count)
                *float_at(job.output, run.first + run.skipped + first + i, channel) = outputs.at[i];
        }
        UNROLL for (int i = 1; i < RUN_TOKENS / 4; i++) sums[i - 1] = sums[i];
    }
    for (int i = 0; !run.skipped && i < kept; i++)
        state[i * job.width] = input_at(run.count - kept + i);
}

/* A warp takes a strip of the state through a whole segment. A sum runs down a column, so a lane
 * has a column to itself: its first HELD numbers in registers, and the rest in shared memory. */
template <int HELD, bool DELTA_RULE> struct state_strip {
    const linear_attention_arguments &job;
    const token_run run = job.runs.items[blockIdx.x / job.heads];
    const int head = blockIdx.x % job.heads, lane = threadIdx.x;
    const int first_column = head * job.value_size + blockIdx.y * WARP;
    const int columns = min(job.value_size - int(blockIdx.y) * WARP, int(WARP));
    const int own = min(lane, columns - 1); /* spare lanes repeat the last, and store nothing */
    float *const ring = (float *)shared_memory();
    float *const rest = ring + SCAN_STAGES * 2 * job.key_stride + 4 * lane;
    quad held[HELD ? HELD / 4 : 1];

    __device__ __forceinline__ explicit state_strip(const linear_attention_arguments &given)
        : job(given) {}

    /* The token's query follows it. */
    __device__ __forceinline__ float *key_of(int token) const {
        return ring + token % SCAN_STAGES * 2 * job.key_stride;
    }

    __device__ __forceinline__ void fetch(int token) const {
        const int column = head / (job.heads / job.key_heads) * job.key_stride;
        for (int k = 4 * lane; token < run.count && k < job.key_size; k += 4 * WARP) {
            float *to = key_of(token) + k;
            copy_async(to, float_at(job.keys, run.first + token, column + k), true);
            copy_async(to + job.key_stride, float_at(job.queries, run.first + token, column + k),
                       true);
        }
        copy_commit();
    }

    /* Calls visit(four, k, count) down the column: `count` of the four, from k on, exist. */
    template <class Visit> __device__ __forceinline__ void sweep(Visit visit) {
        UNROLL for (int k = 0; k < HELD; k += 4) visit(held[k / 4], k, 4);
        auto visit_shared = [&](int k, int count) {
            quad four = load_quad(rest + (k - HELD) * WARP);
            visit(four, k, count);
            store_quad(rest + (k - HELD) * WARP, four);
        };
#pragma unroll 4
        for (int k = HELD; k + 4 <= job.key_size; k += 4) visit_shared(k, 4);
        if (job.key_size % 4) visit_shared(job.key_size & -4, job.key_size % 4);
    }

    template <bool STORES> __device__ __forceinline__ void move_state() {
        float *at = (float *)(run.page + job.offset) + size_t(first_column) * job.key_size + own;
        sweep([&](quad &four, int, int count) {
            UNROLL for (int i = 0; i < 4; i++) {
                if (i < count && STORES) *at = four.at[i];
                if (i < count && !STORES) four.at[i] = *at;
                at += columns;
            }
        });
    }

    /* Sᵀ key, for the first token. */
    __device__ __forceinline__ float recall() {
        float recalled = 0;
        sweep([&](quad &four, int k, int count) {
            const quad key = load_quad(key_of(0) + k);
            UNROLL for (int i = 0; i < 4; i++) {
                if (i < count) recalled = fmaf(four.at[i], key.at[i], recalled);
            }
        });
        return recalled;
    }

    /* One sweep updates the column, and reads it with this token's query and the next one's key. */
    __device__ __forceinline__ float update(int token, float decay, float change, float &recalled) {
        const float *keys = key_of(token), *queries = keys + job.key_stride;
        const float *next_keys = key_of(token + 1);
        float sum = recalled = 0;
        sweep([&](quad &four, int k, int count) {
            const quad key = load_quad(keys + k), query = load_quad(queries + k);
            const quad next_key = DELTA_RULE ? load_quad(next_keys + k) : quad{};
            UNROLL for (int i = 0; i < 4; i++) {
                if (i >= count) continue;
                four.at[i] = fmaf(key.at[i], change, four.at[i] * decay);
                sum = fmaf(four.at[i], query.at[i], sum);
                if (DELTA_RULE) recalled = fmaf(four.at[i], next_key.at[i], recalled);
            }
        });
        return sum;
    }

    struct token_numbers {
        float value, step, rate;
    };

    __device__ __forceinline__ token_numbers numbers_of(int token) const {
        const int row = run.first + min(token, run.count - 1);
        return {*float_at(job.values, row, first_column + own), *float_at(job.steps, row, head),
                *float_at(job.rates, row, head)};
    }

    __device__ __forceinline__ void scan() {
        const float log_decay = job.log_decays[head], skip = job.skips ? job.skips[head] : 0;
        wait_for_previous();
#pragma unroll 1
        for (int token = 0; token < SCAN_STAGES - 1; token++) fetch(token);
        token_numbers next = numbers_of(0);
        move_state<false>();
        float recalled = 0;
#pragma unroll 1
        for (int token = 0; token < run.count; token++) {
            copy_wait<SCAN_STAGES - 3>();
            __syncwarp(); // the next token has arrived, and nobody reads the last one any more
            fetch(token + SCAN_STAGES - 1);
            const token_numbers now = next;
            next = numbers_of(token + 1);
            if (DELTA_RULE && token == 0) recalled = recall();
            const float decay = vec_exp(now.step * log_decay);
            const float change = (DELTA_RULE ? now.value - recalled * decay : now.value) * now.rate;
            const float sum = update(token, decay, change, recalled);
            if (lane < columns)
                *float_at(job.output, run.first + token, first_column + lane) =
                    job.skips ? fmaf(skip, now.value, sum) : sum;
        }
        if (lane < columns) move_state<true>();
    }
};

/* The grid is segments and heads × strips. */
#define DEFINE_SCAN(held, delta_rule)                                                            \
    extern "C" __global__ void __launch_bounds__(WARP, 1) attend_linearly_##held##_##delta_rule( \
        const __grid_constant__ linear_attention_arguments job) {                                \
        static_assert((held) == 0 || (held) == SCAN_HELD);                                       \
        release_next();                                                                          \
        state_strip<held, delta_rule>(job).scan();                                               \
    }
DEFINE_SCAN(0, 0)
DEFINE_SCAN(0, 1)
DEFINE_SCAN(128, 0)
DEFINE_SCAN(128, 1)
