#include "backends/cuda/replay.h"

enum { MOST_REPLAYS = 256 }; /* one for each number of rows in a default batch */

static void add_size(buffer *sizes, size_t size) {
    buffer_append(sizes, (span){.data = (const char *)&size, .size = sizeof size});
}

static void list_sizes(const cuda_pass *run, buffer *sizes) {
    sizes->size = 0;
    add_size(sizes, run->tokens);
    add_size(sizes, run->outputs);
    add_size(sizes, (size_t)(run->code - run->model->programs));
    add_size(sizes, run->most_keys);
    add_size(sizes, (size_t)run->reduction.capacity);
    add_size(sizes, (size_t)run->runs.count);
    add_size(sizes, (size_t)run->runs.segments);
    for (size_t i = 0; i < run->code->sharings.count; i++) {
        add_size(sizes, run->blocks[i].queries);
        add_size(sizes, run->blocks[i].count);
    }
    for (size_t i = 0; i < run->segment_count; i++) add_size(sizes, (size_t)run->segments[i].count);
}

static void forget(replay *entry, gpu_stream *stream) {
    if (entry->recorded) gpu_graph_free(stream, entry->recorded);
    buffer_free(&entry->sizes);
}

replay *replay_find(replay_cache *self, const cuda_pass *run) {
    list_sizes(run, &self->sizes);
    if (self->sizes.failed) {
        buffer_free(&self->sizes);
        return NULL;
    }
    size_t oldest = 0;
    for (size_t i = 0; i < self->replays.count; i++) {
        replay *entry = &self->replays.items[i];
        if (entry->last_used < self->replays.items[oldest].last_used) oldest = i;
        if (!span_equal(buffer_span(&entry->sizes), buffer_span(&self->sizes))) continue;
        entry->steps++;
        entry->last_used = ++self->clock;
        return entry;
    }
    if (self->replays.count < MOST_REPLAYS) {
        if (!array_push(&self->replays, (replay){0})) return NULL;
        oldest = self->replays.count - 1;
    }
    replay *entry = &self->replays.items[oldest];
    forget(entry, run->stream);
    *entry = (replay){.sizes = self->sizes, .last_used = ++self->clock};
    self->sizes = (buffer){0};
    return entry;
}

void replay_clear(replay_cache *self, gpu_stream *stream) {
    for (size_t i = 0; i < self->replays.count; i++) forget(&self->replays.items[i], stream);
    array_free(&self->replays);
    buffer_free(&self->sizes);
}
