#include "server/rota.h"

#include <stdlib.h>

static lq_status open_one(const service *served, lq_scheduler_options options, size_t sharers,
                          lq_scheduler **opened, lq_error *error) {
    TRY(lq_scheduler_open(served->model, &options, opened, error));
    if (options.cache_size || sharers == 1) return LQ_OK;
    options.cache_size = lq_scheduler_get_state(*opened)->cache_size / sharers;
    lq_scheduler_close(*opened);
    return lq_scheduler_open(served->model, &options, opened, error);
}

lq_status rota_open(rota *self, const catalog *models, lq_scheduler_options options,
                    lq_error *error) {
    size_t count = catalog_model_count(models);
    *self = (rota){.entries = calloc(count, sizeof *self->entries)};
    if (!self->entries) return fail_memory(error);
    for (; self->count < count; self->count++) {
        rota_entry *entry = &self->entries[self->count];
        TRY(open_one(&models->items[self->count], options, count, &entry->scheduler, error));
        entry->batch_size = lq_scheduler_get_state(entry->scheduler)->batch_size;
        options.shares_threads = self->entries->scheduler;
    }
    return LQ_OK;
}

void rota_close(rota *self) {
    while (self->count) lq_scheduler_close(self->entries[--self->count].scheduler);
    free(self->entries);
}

/* Being idle earns no credit. */
rota_entry *rota_choose(rota *self) {
    rota_entry *chosen = NULL;
    for (rota_entry *each = self->entries; each < self->entries + self->count; each++) {
        each->seconds = fmax(each->seconds, self->now);
        if (each->busy && (!chosen || each->seconds < chosen->seconds)) chosen = each;
        each->busy = false;
    }
    if (chosen) self->now = chosen->seconds;
    return chosen;
}

lq_scheduler_state rota_state(rota *self) {
    lq_scheduler_state all = {0};
    for (size_t i = 0; i < self->count; i++) {
        const lq_scheduler_state *each = lq_scheduler_get_state(self->entries[i].scheduler);
        all.waiting += each->waiting;
        all.running += each->running;
        all.cache_used += each->cache_used;
        all.cache_size += each->cache_size;
        all.batch_size += each->batch_size;
    }
    return all;
}
