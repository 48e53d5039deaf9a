/* Measures what the machine can do at best. Each figure is the best of several tries, since
 * whatever else runs can only lower it. */
#include "backends/cpu/region.h"
#include "base/pool.h"
#include "kernels/kernels.h"

#include <string.h>

enum { PROBE_BYTES = 1 << 30, PROBE_SHARE = 8 << 20, TRIES = 5, SHARES_PER_THREAD = 8 };

typedef struct probe {
    kernels set;
    char *memory;
    panel_format format;
    size_t rounds;
} probe;

static void touch_share(void *context, size_t index, size_t thread) {
    (void)thread;
    memset(((probe *)context)->memory + index * PROBE_SHARE, 0x3C, PROBE_SHARE);
}

static void read_share(void *context, size_t index, size_t thread) {
    (void)thread;
    const probe *test = context;
    test->set.read_memory(test->memory + index * PROBE_SHARE, PROBE_SHARE);
}

static void spin_share(void *context, size_t index, size_t thread) {
    (void)index, (void)thread;
    const probe *test = context;
    test->set.formats[test->format].spin(test->rounds);
}

static double best_seconds(pool *workers, size_t shares, pool_task task, probe *test) {
    double best = INFINITY;
    for (int i = 0; i < TRIES; i++) {
        double start = machine_seconds();
        pool_run(workers, shares, task, test);
        best = fmin(best, machine_seconds() - start);
    }
    return best;
}

static double peak_rate(pool *workers, probe *test, panel_format format) {
    test->format = format;
    double operations = 0;
    double seconds = 0;
    for (test->rounds = 512; seconds < 1e-3;) {
        test->rounds *= 2;
        double start = machine_seconds();
        operations = test->set.formats[format].spin(test->rounds);
        seconds = machine_seconds() - start;
    }
    size_t shares = SHARES_PER_THREAD * pool_threads(workers);
    return operations * (double)shares / best_seconds(workers, shares, spin_share, test);
}

lq_status lq_measure_limits(size_t threads, lq_limits *limits, lq_error *error) {
    lq_limits found = LQ_LIMITS_INIT;
    TRY(options_merge(&found, limits, error));
    isa chosen = ISA_PORTABLE;
    TRY(kernels_select(&chosen, error));
    pool *workers = NULL;
    TRY(pool_open_on_cores(threads, &workers, error));
    region memory = {0};
    bool fits = region_reserve(&memory, PROBE_BYTES);
    if (fits) {
        probe test = {.set = kernels_for(chosen), .memory = memory.data};
        pool_run(workers, PROBE_BYTES / PROBE_SHARE, touch_share, &test);
        found.read_bytes_per_second =
            PROBE_BYTES / best_seconds(workers, PROBE_BYTES / PROBE_SHARE, read_share, &test);
        found.f32_flops = peak_rate(workers, &test, PANEL_F32);
        found.bf16_flops = peak_rate(workers, &test, PANEL_BF16_ROUNDED);
        found.int8_ops = peak_rate(workers, &test, PANEL_INT8);
        found.size = limits->size;
        memcpy(limits, &found, found.size);
    }
    region_free(&memory);
    pool_close(workers);
    return fits ? LQ_OK : fail_memory(error);
}
