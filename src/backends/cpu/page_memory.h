/* The memory behind the CPU's page ids. It is taken from the system as pages are first used. */
#pragma once

#include "backends/cpu/cache.h"
#include "backends/cpu/region.h"

typedef struct group_memory {
    ARRAY(char *) addresses; /* for each id */
    region unused;           /* the rest of its newest slab */
} group_memory;

typedef struct page_memory {
    const cache_layout *layout;
    pool *workers;
    group_memory *groups;
    ARRAY(region) slabs;
} page_memory;

/* Borrows the layout and the workers. It needs page_memory_close even after a failure. */
lq_status page_memory_open(page_memory *self, const cache_layout *layout, pool *workers,
                           lq_error *error);
void page_memory_close(page_memory *self);
page_storage page_memory_storage(page_memory *self);

/* One sequence's pages of one group. Valid until a sequence is next reserved. */
typedef struct page_list {
    const page_id *ids;
    char *const *addresses;
} page_list;

static inline page_list pages_of(const page_memory *memory, const sequence *owner,
                                 const cached *state) {
    return (page_list){.ids = owner->tables[state->place.group].pages.items,
                       .addresses = memory->groups[state->place.group].addresses.items};
}

static inline char *page_address(page_list pages, size_t index) {
    return pages.addresses[pages.ids[index]];
}

/* For memory that lies too far from the last for the hardware to see it coming. */
static inline void prefetch_bytes(const void *data, size_t bytes) {
    for (size_t at = 0; at < bytes; at += CACHE_LINE)
        __builtin_prefetch((const char *)data + at, 0, 2);
}
