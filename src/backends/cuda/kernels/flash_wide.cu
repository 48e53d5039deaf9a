/* FlashAttention for heads that are too wide for one warp's registers. Four warps share 16 queries.
 * Each scores a quarter of a page's keys, they exchange the scores, and each sums a quarter of the
 * values' channels. So no score is computed twice. Keys and values go through a ring in tiles. */
#include "backends/cuda/kernels/flash.cuh"

constexpr int OWN_KEYS = PAGE / WIDE_ACROSS, OWN_CHUNKS = WIDE_TILE / WIDE_ACROSS / 8;
constexpr int OWN_VALUES = LARGEST_VALUE / WIDE_ACROSS;

/* Tiles come in the order of their use: a page's keys, and then its values. */
struct tile_ring {
    const warp_queries &own;
    int page = own.first_page, channel = 0, vacant = 0;
    bool values = false;

    __device__ __forceinline__ explicit tile_ring(const warp_queries &queries) : own(queries) {}

    __device__ __forceinline__ void fetch() {
        if (page <= own.last_page) {
            const cached_heads &cache = values ? own.p.values : own.p.keys;
            const char *from = cache.pages[own.place.table + page] + cache.offset +
                               (own.key_head * PAGE * cache.stride + channel) * 2;
            copy_page<WIDE_TILE, WIDE_THREADS>(shared_memory() + vacant * WIDE_TILE_BYTES, from,
                                               cache.stride, cache.stride - channel,
                                               own.end - page * PAGE);
            channel += WIDE_TILE;
            if (channel >= cache.stride) channel = 0, page += values, values = !values;
        }
        copy_commit();
        vacant = vacant == WIDE_STAGES - 1 ? 0 : vacant + 1;
    }

    /* Waits for the next tile, and starts to replace the one before it. */
    __device__ __forceinline__ char *take() {
        copy_wait<WIDE_STAGES - 2>();
        __syncthreads();
        fetch();
        return shared_memory() + vacant * WIDE_TILE_BYTES;
    }
};

DEVICE void fetch_queries(const warp_queries &own, char *to) {
    constexpr int ALONG = WIDE_THREADS / WIDE_QUERIES;
    int query = threadIdx.x / ALONG;
    const uint32_t *from = own.channels_of(own.block.first + min(query, own.block.count - 1));
    UNROLLED for (int first = 0; first < LARGEST_KEY / 8; first += ALONG) {
        int chunk = first + threadIdx.x % ALONG;
        copy_async(chunk_at<LARGEST_KEY>(to, query, chunk), from + chunk * 4,
                   chunk * 8 < own.p.keys.stride);
    }
}

/* Extends the scores by a tile's channels, of which `left` exist. `queries` are a lane's row. */
DEVICE void score_tile(float (&scores)[OWN_KEYS / 8][4], const char *queries, char *keys,
                       int left) {
    int lane = threadIdx.x % WARP, first = threadIdx.x / WARP % WIDE_ACROSS * OWN_KEYS;
    UNROLLED for (int k = 0; k < WIDE_TILE; k += 32) {
        if (k >= left) continue;
        uint32_t a[2][4], b[4];
        load_matrices(a[0], queries + k * 2);
        load_matrices(a[1], queries + (k + 16) * 2);
        UNROLLED for (int j = 0; j < OWN_KEYS / 8; j++) {
            load_matrices(b, chunk_at<WIDE_TILE>(keys, first + j * 8 + lane % 8, k / 8 + lane / 8));
            mma_f16(scores[j], a[0], b[0], b[1]);
            mma_f16(scores[j], a[1], b[2], b[3]);
        }
    }
}

/* The grid is query blocks × key heads and shares of a block's queries × spans. */
extern "C" __global__ void __launch_bounds__(WIDE_THREADS, 1)
    flash_wide(const __grid_constant__ flash_arguments all) {
    release_next();
    const attention_arguments &p = all.attention;
    int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    int across = warp % WIDE_ACROSS, down = warp / WIDE_ACROSS;
    unsigned order = blockIdx.y * gridDim.x + blockIdx.x, variant = order % gridDim.y;
    query_block given = p.blocks[order / gridDim.y];
    int skipped = variant / p.keys.heads * WIDE_QUERIES;
    if (skipped >= given.count) return;
    const warp_queries own(all,
                           {given.first + skipped, min(given.count - skipped, int(WIDE_QUERIES))},
                           variant % p.keys.heads, down * 16);
    if (own.first_page > own.last_page) return;
    bool computes = own.first < own.block.count, adjusted = p.biases || p.softcap != 0;
    char *queries = shared_memory() + WIDE_STAGES * WIDE_TILE_BYTES;
    float4 *exchanged = (float4 *)(queries + WIDE_QUERY_BYTES) + down * PAGE / 8 * WARP + lane;

    wait_for_previous();
    fetch_queries(own, queries);
    tile_ring ring(own);
    _Pragma("unroll 1") for (int i = 0; i < WIDE_STAGES - 1; i++) ring.fetch();
    queries = chunk_at<LARGEST_KEY>(queries, own.first + lane % 16, lane / 16);

    weighted_sums<OWN_VALUES> span, whole;
    span.clear();
    whole.clear();
    for (int page = own.first_page; page <= own.last_page; page++) {
        float mine[OWN_KEYS / 8][4] = {};
        _Pragma("unroll 1") for (int first = 0; first < p.keys.stride; first += WIDE_TILE) {
            char *keys = ring.take();
            if (computes) score_tile(mine, queries + first * 2, keys, p.keys.stride - first);
        }
        if (adjusted) own.adjust<2>(mine, page * PAGE + across * OWN_KEYS);
        own.mask<2>(mine, page * PAGE + across * OWN_KEYS);
        UNROLLED for (int j = 0; j < OWN_KEYS / 8; j++) {
            exchanged[(across * OWN_KEYS / 8 + j) * WARP] = {mine[j][0], mine[j][1], mine[j][2],
                                                             mine[j][3]};
        }

        page_weights weights;
        UNROLLED for (int tile = 0; tile < LARGEST_VALUE / WIDE_TILE; tile++) {
            if (tile && tile * WIDE_TILE >= p.values.stride) continue;
            char *values = ring.take(); // whose barrier also publishes the scores
            if (!computes) continue;
            if (tile == 0) {
                page_scores scores;
                UNROLLED for (int j = 0; j < PAGE / 8; j++) {
                    float4 four = exchanged[j * WARP];
                    scores[j][0] = four.x, scores[j][1] = four.y;
                    scores[j][2] = four.z, scores[j][3] = four.w;
                }
                weigh_scores<OWN_VALUES, 2>(span, scores, (adjusted ? 1 : p.scale) * LOG2_E,
                                            weights);
            }
            add_values<WIDE_TILE, OWN_CHUNKS>(span.sums + tile * OWN_CHUNKS, weights, values,
                                              across * OWN_CHUNKS);
        }
        own.end_page<2>(page, span, whole);
    }
    own.store<2>(whole, [&](int j) {
        return j / OWN_CHUNKS * WIDE_TILE + (across * OWN_CHUNKS + j % OWN_CHUNKS) * 8;
    });
}
