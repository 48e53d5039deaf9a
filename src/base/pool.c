#include "base/pool.h"

#include "base/machine.h"
#include "base/size.h"
#include "base/topology.h"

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

enum {
    CACHE_LINE = 64,
    SPINS_BEFORE_YIELDING = 1000,
    YIELDS_BEFORE_SLEEPING = 2000,
    WAITS_WITHOUT_YIELDING = 50, /* once the CPU has turned out to be in demand */
    NEIGHBOURS = 4,              /* that a thread steals from, in its own node */
    SPINS_BEFORE_SWEEPING = 300, /* after which the caller steals from all */
    SQUAD = 8,                   /* threads that count their finished shares together */
    CLAIM_BITS = 12,
    MOST_CLAIMS = (1 << CLAIM_BITS) - 1,
    NUMBER_SHIFT = 2 * CLAIM_BITS,
};
_Static_assert(MOST_CLAIMS *POOL_MAX_THREADS < 1 << NUMBER_SHIFT, "a loop's shares fit its word");

/* The flag shares a word with the count, so whoever changes one sees the other. Two words would
 * need a load to wait for the store before it, which qemu does not do for Arm on x86. */
#define CALLER_SLEEPS (UINT64_C(1) << 63)

/* A loop is cut into shares, which are single tasks unless it has very many. Each thread has a
 * range of them, from which others may steal. A cache line can take a quarter of a microsecond to
 * change cores, so the caller announces a loop in one, and writes to no thread's seat. */
typedef struct seat {
    /* The number of the latest loop to claim here, and its claims from the back and from the front.
     */
    alignas(2 * CACHE_LINE) _Atomic uint64_t claims;
    alignas(2 * CACHE_LINE) atomic_size_t squad_finished; /* in the first seat of each squad */
    alignas(2 * CACHE_LINE) pool *owner;
    size_t node_first, node_threads;
    pthread_t id;
} seat;

/* A loop ends when its tasks are done, not when every thread has turned up, so a worker that the
 * system has put aside holds nobody up. The fields beside `loop` are read only after a successful
 * claim, while the loop can't end. */
struct pool {
    alignas(2 * CACHE_LINE) _Atomic uint64_t loop; /* its number, and below that its shares */
    pool_task task;
    void *context;
    size_t count;
    alignas(2 * CACHE_LINE) _Atomic uint64_t finished; /* shares so far, and CALLER_SLEEPS */
    alignas(2 * CACHE_LINE) uint64_t started;
    size_t caller_backoff;
    pool_tally tally;
    alignas(2 * CACHE_LINE) atomic_size_t sleepers;
    atomic_bool closing;
    bool pinned;
    size_t threads;
    size_t running; /* threads */
    pthread_mutex_t lock;
    pthread_cond_t wake;
    pthread_cond_t done;
    seat seats[];
};

static atomic_bool some_pool_is_pinned;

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

/* False once it is time to sleep. A yield costs nothing on an idle CPU, and saves waking up. On a
 * busy one it costs a whole time slice, so the next `*backoff` waits go straight to sleep. */
static bool wait_a_moment(size_t waited, size_t *backoff) {
    const double lost_slice = 500e-6;
    if (waited < SPINS_BEFORE_YIELDING) {
        relax();
        return true;
    }
    if (*backoff) {
        --*backoff;
        return false;
    }
    double before = machine_seconds();
    sched_yield();
    if (machine_seconds() - before > lost_slice) *backoff = WAITS_WITHOUT_YIELDING;
    return waited < SPINS_BEFORE_YIELDING + YIELDS_BEFORE_SLEEPING;
}

static void wake_all(pool *workers, pthread_cond_t *reason) {
    pthread_mutex_lock(&workers->lock);
    pthread_cond_broadcast(reason);
    pthread_mutex_unlock(&workers->lock);
}

static size_t shares_of(uint64_t loop) {
    return loop % (1 << NUMBER_SHIFT);
}

/* A few shares are spread over all the threads, and the first is the caller's. */
static size_t first_share(const pool *workers, uint64_t loop, size_t thread) {
    return divide_up(shares_of(loop) * min_size(thread, workers->threads), workers->threads);
}

/* The owner takes shares from the front, and thieves from the back. False if none is left. */
static bool claim(pool *workers, uint64_t loop, seat *from, bool is_owner, size_t size,
                  size_t *place) {
    for (uint64_t seen = atomic_load(&from->claims);;) {
        uint64_t claims = seen;
        if (claims >> NUMBER_SHIFT != loop >> NUMBER_SHIFT) {
            // While the loop lasts, such a seat is behind it. It can't end until this one changes.
            if (atomic_load(&workers->loop) != loop) return false;
            claims = loop - shares_of(loop);
        }
        size_t front = claims & MOST_CLAIMS, back = claims >> CLAIM_BITS & MOST_CLAIMS;
        if (front + back >= size) return false;
        *place = is_owner ? front : size - 1 - back;
        if (atomic_compare_exchange_weak(&from->claims, &seen,
                                         claims + (is_owner ? 1 : 1 << CLAIM_BITS)))
            return true;
    }
}

/* Only a squad's last report reaches the counter that the caller watches. */
static void report_finished(pool *workers, uint64_t loop, size_t owner, size_t done) {
    if (workers->threads > SQUAD) {
        size_t first = owner / SQUAD * SQUAD;
        size_t all = first_share(workers, loop, first + SQUAD) - first_share(workers, loop, first);
        atomic_size_t *so_far = &workers->seats[first].squad_finished;
        if (atomic_fetch_add(so_far, done) + done < all) return;
        atomic_store_explicit(so_far, 0, memory_order_relaxed);
        done = all;
    }
    if (atomic_fetch_add(&workers->finished, done) & CALLER_SLEEPS)
        wake_all(workers, &workers->done);
}

/* False if the owner has no range in this loop. */
static bool work_through(pool *workers, uint64_t loop, size_t owner, size_t thread) {
    size_t first = first_share(workers, loop, owner), done = 0;
    size_t size = first_share(workers, loop, owner + 1) - first;
    for (size_t place = 0;
         done < size && claim(workers, loop, &workers->seats[owner], owner == thread, size, &place);
         done++) {
        size_t index = first + place, end = index + 1, count = workers->count;
        if (count > shares_of(loop)) {
            size_t each = divide_up(count, shares_of(loop));
            index *= each;
            end = min_size(count, index + each);
        }
        for (; index < end; index++) workers->task(workers->context, index, thread);
    }
    if (done) report_finished(workers, loop, owner, done);
    return size > 0;
}

static bool take_part(pool *workers, uint64_t loop, size_t thread) {
    const seat *own = &workers->seats[thread];
    if (!work_through(workers, loop, thread, thread)) return false;
    for (size_t turn = 1; turn <= NEIGHBOURS && turn < own->node_threads; turn++)
        work_through(workers, loop,
                     own->node_first + (thread - own->node_first + turn) % own->node_threads,
                     thread);
    return true;
}

static void sleep_until_needed(pool *workers, uint64_t seen) {
    pthread_mutex_lock(&workers->lock);
    atomic_fetch_add(&workers->sleepers, 1);
    if (atomic_load(&workers->loop) == seen && !atomic_load(&workers->closing))
        pthread_cond_wait(&workers->wake, &workers->lock);
    atomic_fetch_sub(&workers->sleepers, 1);
    pthread_mutex_unlock(&workers->lock);
}

static void *run_worker(void *context) {
    pool *workers = ((seat *)context)->owner;
    size_t thread = (size_t)((seat *)context - workers->seats);
    swap_float_mode(STANDARD_FLOAT_MODE);
    uint64_t seen = 0;
    for (size_t waited = 0, backoff = 0; !atomic_load(&workers->closing);) {
        uint64_t loop = atomic_load(&workers->loop);
        if (loop != seen) {
            seen = loop;
            if (take_part(workers, loop, thread)) waited = 0;
        } else if (!wait_a_moment(waited++, &backoff)) {
            sleep_until_needed(workers, seen);
            waited = 0;
        }
    }
    return NULL;
}

static void seat_threads(pool *workers, const topology *machine) {
    size_t threads = workers->threads;
    for (size_t first = 0, end = 0; first < threads; first = end) {
        while (end < threads &&
               (!machine || machine->node_of[topology_core(machine, end, threads)] ==
                                machine->node_of[topology_core(machine, first, threads)]))
            end++;
        for (size_t i = first; i < end; i++)
            workers->seats[i] =
                (seat){.owner = workers, .node_first = first, .node_threads = end - first};
    }
}

/* The caller's own thread is left as it is, and finds the first core free. */
static void pin_workers(const pool *workers, const topology *machine) {
    for (size_t thread = 1; thread < workers->threads; thread++) {
        cpu_set_t own;
        CPU_ZERO(&own);
        for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++)
            if (machine->core_of[cpu] == (short)topology_core(machine, thread, workers->threads))
                CPU_SET(cpu, &own);
        pthread_setaffinity_np(workers->seats[thread].id, sizeof own, &own);
    }
}

/* `machine` is NULL unless the workers are to be pinned. */
static lq_status open_pool(size_t threads, const topology *machine, pool **opened,
                           lq_error *error) {
    *opened = NULL;
    if (threads == 0) threads = machine_cpus();
    if (threads > POOL_MAX_THREADS)
        return fail(error, LQ_ERROR_ARGUMENT, "%zu threads is past the limit of %d", threads,
                    POOL_MAX_THREADS);
    pool *workers = aligned_alloc(alignof(pool), sizeof(pool) + threads * sizeof(seat));
    if (!workers) return fail_memory(error);
    memset(workers, 0, sizeof *workers);
    workers->threads = threads;
    workers->pinned = machine && !atomic_exchange(&some_pool_is_pinned, true);
    seat_threads(workers, workers->pinned ? machine : NULL);
    pthread_mutex_init(&workers->lock, NULL);
    pthread_cond_init(&workers->wake, NULL);
    pthread_cond_init(&workers->done, NULL);

    // Workers inherit a mask that leaves asynchronous signals to the program's own threads.
    sigset_t blocked;
    sigset_t old;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_BLOCK, &blocked, &old);
    for (workers->running = 1; workers->running < threads; workers->running++) {
        seat *next = &workers->seats[workers->running];
        if (pthread_create(&next->id, NULL, run_worker, next) != 0) break;
    }
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    if (workers->running < threads) {
        pool_close(workers);
        return fail(error, LQ_ERROR_MEMORY, "can't start %zu threads", threads);
    }
    if (machine && workers->pinned) pin_workers(workers, machine);
    *opened = workers;
    return LQ_OK;
}

lq_status pool_open(size_t threads, pool **opened, lq_error *error) {
    return open_pool(threads, NULL, opened, error);
}

lq_status pool_open_on_cores(size_t threads, pool **opened, lq_error *error) {
    topology machine;
    if (!topology_of_machine(&machine)) return pool_open(threads, opened, error);
    threads = topology_threads(&machine, threads);
    return open_pool(threads, topology_pins(&machine, threads) ? &machine : NULL, opened, error);
}

void pool_close(pool *workers) {
    if (!workers) return;
    atomic_store(&workers->closing, true);
    wake_all(workers, &workers->wake);
    for (size_t i = 1; i < workers->running; i++) pthread_join(workers->seats[i].id, NULL);
    if (workers->pinned) atomic_store(&some_pool_is_pinned, false);
    pthread_cond_destroy(&workers->wake);
    pthread_cond_destroy(&workers->done);
    pthread_mutex_destroy(&workers->lock);
    free(workers);
}

size_t pool_threads(const pool *workers) {
    return workers->threads;
}

static bool all_finished(pool *workers) {
    return (atomic_load(&workers->finished) & ~CALLER_SLEEPS) == workers->started;
}

static void sleep_until_finished(pool *workers) {
    pthread_mutex_lock(&workers->lock);
    atomic_fetch_or(&workers->finished, CALLER_SLEEPS);
    while (!all_finished(workers)) pthread_cond_wait(&workers->done, &workers->lock);
    atomic_fetch_and(&workers->finished, ~CALLER_SLEEPS);
    pthread_mutex_unlock(&workers->lock);
}

static void share_out(pool *workers, size_t count, pool_task task, void *context) {
    size_t shares = min_size(count, MOST_CLAIMS * workers->threads);
    uint64_t number =
        (atomic_load_explicit(&workers->loop, memory_order_relaxed) >> NUMBER_SHIFT) + 1;
    uint64_t loop = number << NUMBER_SHIFT | shares;
    workers->started += shares;
    workers->task = task;
    workers->context = context;
    workers->count = count;
    atomic_store_explicit(&workers->loop, loop, memory_order_release);
    // A worker that falls asleep just now is missed, which costs only its help with this loop.
    if (atomic_load_explicit(&workers->sleepers, memory_order_relaxed))
        wake_all(workers, &workers->wake);
    take_part(workers, loop, 0);
    for (size_t waited = 0; !all_finished(workers); waited++) {
        for (size_t owner = 1; waited == SPINS_BEFORE_SWEEPING && owner < workers->threads; owner++)
            work_through(workers, loop, owner, 0);
        if (!wait_a_moment(waited, &workers->caller_backoff)) sleep_until_finished(workers);
    }
}

void pool_run(pool *workers, size_t count, pool_task task, void *context) {
    uint64_t mode = swap_float_mode(STANDARD_FLOAT_MODE);
    pool_tally *tally = workers->tally.counts && count > 1 ? &workers->tally : NULL;
    double start = tally ? machine_seconds() : 0;
    if (count <= 1 || workers->threads == 1) {
        for (size_t i = 0; i < count; i++) task(context, i, 0);
    } else {
        share_out(workers, count, task, context);
    }
    if (tally) {
        tally->seconds += machine_seconds() - start;
        tally->loops++;
        tally->narrowest = min_size(tally->narrowest, count);
    }
    swap_float_mode(mode);
}

pool_tally *pool_get_tally(pool *workers) {
    return &workers->tally;
}
