#include "base/pool.h"

#include "base/machine.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

enum { CACHE_LINE = 64, SPINS_BEFORE_YIELDING = 1000, YIELDS_BEFORE_SLEEPING = 2000 };

/* A loop ends when its tasks are done, not when every thread has turned up, so a worker that the
 * system has put aside holds nobody up. The loop's fields are read only after a successful claim,
 * while the loop can't end. */
struct pool {
    alignas(CACHE_LINE) atomic_ptrdiff_t unclaimed;
    atomic_size_t sleepers;
    atomic_bool closing;
    pool_task task;
    void *context;
    size_t count;
    alignas(CACHE_LINE) atomic_size_t finished;
    alignas(CACHE_LINE) pthread_mutex_t lock;
    pthread_cond_t wake;
    atomic_size_t numbered;
    size_t threads;
    pthread_t ids[POOL_MAX_THREADS];
};

#if defined(__x86_64__)
enum { STANDARD_FLOAT_MODE = 0x1F80, FLOAT_MODE_BITS = 0xFFC0 };

static uint64_t swap_float_mode(uint64_t mode) {
    uint64_t old = _mm_getcsr() & FLOAT_MODE_BITS;
    if (old != mode) _mm_setcsr((unsigned)mode);
    return old;
}

static void relax(void) {
    _mm_pause();
}
#else
enum { STANDARD_FLOAT_MODE = 0 };

static uint64_t swap_float_mode(uint64_t mode) {
    uint64_t old = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(old));
    if (old != mode) __asm__ volatile("msr fpcr, %0" : : "r"(mode));
    return old;
}

static void relax(void) {
    __asm__ volatile("isb");
}
#endif

static void wait_a_moment(size_t waited) {
    if (waited < SPINS_BEFORE_YIELDING)
        relax();
    else
        sched_yield();
}

static bool has_work(pool *workers) {
    return atomic_load(&workers->unclaimed) > 0;
}

static void work(pool *workers, size_t thread) {
    size_t done = 0;
    for (ptrdiff_t left; (left = atomic_fetch_sub(&workers->unclaimed, 1)) > 0;) {
        workers->task(workers->context, workers->count - (size_t)left, thread);
        done++;
        if (left == 1) break;
    }
    if (done) atomic_fetch_add(&workers->finished, done);
}

static void sleep_until_needed(pool *workers) {
    pthread_mutex_lock(&workers->lock);
    atomic_fetch_add(&workers->sleepers, 1);
    if (!has_work(workers) && !atomic_load(&workers->closing))
        pthread_cond_wait(&workers->wake, &workers->lock);
    atomic_fetch_sub(&workers->sleepers, 1);
    pthread_mutex_unlock(&workers->lock);
}

static void wake_all(pool *workers) {
    pthread_mutex_lock(&workers->lock);
    pthread_cond_broadcast(&workers->wake);
    pthread_mutex_unlock(&workers->lock);
}

static void *run_worker(void *context) {
    pool *workers = context;
    size_t thread = atomic_fetch_add(&workers->numbered, 1) + 1;
    swap_float_mode(STANDARD_FLOAT_MODE);
    for (size_t waited = 0; !atomic_load(&workers->closing);) {
        if (has_work(workers)) {
            work(workers, thread);
            waited = 0;
        } else if (waited < SPINS_BEFORE_YIELDING + YIELDS_BEFORE_SLEEPING) {
            wait_a_moment(waited++);
        } else {
            sleep_until_needed(workers);
            waited = 0;
        }
    }
    return NULL;
}

lq_status pool_open(size_t threads, pool **opened, lq_error *error) {
    *opened = NULL;
    if (threads == 0) threads = machine_cpus();
    if (threads > POOL_MAX_THREADS)
        return fail(error, LQ_ERROR_ARGUMENT, "%zu threads is past the limit of %d", threads,
                    POOL_MAX_THREADS);
    pool *workers = aligned_alloc(CACHE_LINE, sizeof *workers);
    if (!workers) return fail_memory(error);
    memset(workers, 0, sizeof *workers);
    pthread_mutex_init(&workers->lock, NULL);
    pthread_cond_init(&workers->wake, NULL);

    // Workers inherit a mask that leaves asynchronous signals to the program's own threads.
    sigset_t blocked;
    sigset_t old;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_BLOCK, &blocked, &old);
    for (workers->threads = 1; workers->threads < threads; workers->threads++)
        if (pthread_create(&workers->ids[workers->threads], NULL, run_worker, workers) != 0) break;
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    if (workers->threads < threads) {
        pool_close(workers);
        return fail(error, LQ_ERROR_MEMORY, "can't start %zu threads", threads);
    }
    *opened = workers;
    return LQ_OK;
}

void pool_close(pool *workers) {
    if (!workers) return;
    atomic_store(&workers->closing, true);
    wake_all(workers);
    for (size_t i = 1; i < workers->threads; i++) pthread_join(workers->ids[i], NULL);
    pthread_cond_destroy(&workers->wake);
    pthread_mutex_destroy(&workers->lock);
    free(workers);
}

size_t pool_threads(const pool *workers) {
    return workers->threads;
}

void pool_run(pool *workers, size_t count, pool_task task, void *context) {
    uint64_t mode = swap_float_mode(STANDARD_FLOAT_MODE);
    if (count <= 1 || workers->threads == 1) {
        for (size_t i = 0; i < count; i++) task(context, i, 0);
    } else {
        workers->task = task;
        workers->context = context;
        workers->count = count;
        atomic_store_explicit(&workers->finished, 0, memory_order_relaxed);
        atomic_store(&workers->unclaimed, (ptrdiff_t)count);
        if (atomic_load(&workers->sleepers)) wake_all(workers);
        work(workers, 0);
        for (size_t waited = 0; atomic_load(&workers->finished) < count;) wait_a_moment(waited++);
    }
    swap_float_mode(mode);
}
