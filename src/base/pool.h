/* A team of threads that runs one parallel loop at a time. The calling thread works too. A model's
 * step is hundreds of short loops, so workers spin between them, and only later sleep. What a loop
 * costs the caller does not grow with the number of threads. */
#pragma once

#include "base/error.h"

enum { POOL_MAX_THREADS = 1024 };

typedef struct pool pool;

/* `thread` is below pool_threads, and no two running tasks have the same one. */
typedef void (*pool_task)(void *context, size_t index, size_t thread);

/* `threads` counts the caller; 0 means every CPU that the process may use. */
lq_status pool_open(size_t threads, pool **opened, lq_error *error);
/* For running a model: topology.h says how many threads 0 means, and when each stays on its core.
 * Only one pool of a process at a time is pinned so. */
lq_status pool_open_on_cores(size_t threads, pool **opened, lq_error *error);
void pool_close(pool *workers);
size_t pool_threads(const pool *workers);

/* Runs the task for each index below `count`, and waits for them all. Thread t begins with the t-th
 * equal range of indices, in order, so loops over the same rows find them in the same cache.
 * Tasks round to nearest and keep denormals, whatever mode the caller is in. Call it from one
 * thread at a time, and never from a task. */
void pool_run(pool *workers, size_t count, pool_task task, void *context);

/* Of the loops with several tasks, while `counts` is set. The caller resets it. */
typedef struct pool_tally {
    bool counts;
    size_t loops;
    double seconds;
    size_t narrowest; /* the fewest tasks */
} pool_tally;

pool_tally *pool_get_tally(pool *workers);
