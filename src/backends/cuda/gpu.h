/* A GPU and its streams, over NVIDIA's driver, which is loaded at the first call.
 *
 * A gpu is immutable and may be shared between threads. A stream is used by one thread at a time,
 * which may change from call to call. Calls on a stream return no status: the first failure is
 * kept, later calls do nothing, and gpu_wait reports it. Addresses on the device are plain
 * pointers, which the host never follows. */
#pragma once

#include "base/error.h"
#include "base/size.h"

typedef struct gpu_info {
    char name[96];
    int major, minor;   /* its compute capability */
    int driver_version; /* 1000 · major + 10 · minor, of the CUDA release */
    size_t processors;
    size_t shared_limit; /* the most shared memory that one block can have */
    size_t l2_bytes;
    size_t memory;
} gpu_info;

typedef struct gpu gpu;

/* These two work in a build without kernels, and on a card that gpu_open would refuse. */
lq_status gpu_count(size_t *count, lq_error *error);
lq_status gpu_describe(size_t index, gpu_info *info, lq_error *error);
/* Says why gpu_open would refuse such a card, if it would. */
lq_status gpu_check_support(const gpu_info *info, lq_error *error);

/* Loads the embedded kernels. A build without them, no driver, an old driver, no such card and a
 * card older than Ampere each get a message of their own. */
lq_status gpu_open(size_t index, gpu **opened, lq_error *error);
/* Close its streams first. */
void gpu_close(gpu *card);
const gpu_info *gpu_get_info(const gpu *card);
/* Differs between builds whose kernels differ. */
uint64_t gpu_kernels_hash(void);
/* Whether the card runs the kernels that use Hopper's own instructions, and overlapped launches. */
bool gpu_is_hopper(const gpu *card);
size_t gpu_free_memory(const gpu *card);

/* NULL if there is no room. New memory holds anything. Both kinds are aligned to 256 bytes.
 * Nothing that a stream has yet to do may use memory that is freed. */
void *gpu_allocate(const gpu *card, size_t bytes);
void gpu_free(const gpu *card, void *memory);
/* The host's memory, which the card can copy to and from while the host goes on. */
void *gpu_allocate_pinned(const gpu *card, size_t bytes);
void gpu_free_pinned(const gpu *card, void *memory);

typedef struct gpu_stream gpu_stream;

/* With `overlaps`, a kernel that directly follows another may start before that one ends (NVIDIA's
 * programmatic dependent launch). So every kernel calls wait_for_previous: see kernels/ptx.cuh. */
lq_status gpu_stream_open(const gpu *card, bool overlaps, gpu_stream **opened, lq_error *error);
/* Waits for its work first. */
void gpu_stream_close(gpu_stream *stream);
const gpu *gpu_of(const gpu_stream *stream);

/* Waits for all the stream's work. A fault in a kernel is LQ_ERROR_DEVICE, and lasts for good.
 * After any other failure has been reported, the stream is usable again. */
lq_status gpu_wait(gpu_stream *stream, lq_error *error);

/* Pageable memory may be reused as soon as gpu_upload returns. Pinned memory is read or written
 * when the stream gets there, and is all that gpu_download and a graph may use. */
void gpu_upload(gpu_stream *stream, void *to, const void *from, size_t bytes);
void gpu_download(gpu_stream *stream, void *to, const void *from, size_t bytes);
void gpu_copy(gpu_stream *stream, void *to, const void *from, size_t bytes);
void gpu_fill(gpu_stream *stream, void *to, unsigned char byte, size_t bytes);

/* A `y` or `z` of 0 counts as 1. They are at most 65,535, so rows go along `x`. */
typedef struct gpu_grid {
    size_t x, y, z;
    size_t threads;
    size_t shared; /* bytes of dynamic shared memory, up to the card's shared_limit */
} gpu_grid;

/* Rows × blocks of `most` threads. A row that needs fewer has one block, of whole warps. */
static inline gpu_grid gpu_row_grid(size_t rows, size_t threads_in_row, size_t most) {
    return (gpu_grid){.x = rows,
                      .y = divide_up(threads_in_row, most),
                      .threads = min_size(round_up(threads_in_row, 32), most)};
}

/* Every kernel takes one struct, which is copied. Does nothing if `x` is 0. */
void gpu_launch(gpu_stream *stream, const char *kernel, gpu_grid grid, const void *arguments);

typedef struct gpu_graph gpu_graph;

/* Launches and copies between these two are recorded, and not run. Allocate nothing meanwhile. The
 * second gives NULL if the graph could not be made, which leaves the stream usable. */
void gpu_capture_begin(gpu_stream *stream);
gpu_graph *gpu_capture_end(gpu_stream *stream);
void gpu_graph_launch(gpu_stream *stream, const gpu_graph *recorded);
void gpu_graph_free(gpu_stream *stream, gpu_graph *recorded);

/* The card's own time for the work between the two calls. The second waits for it, and gives 0
 * if the stream has failed. */
void gpu_timer_start(gpu_stream *stream);
double gpu_timer_seconds(gpu_stream *stream);
