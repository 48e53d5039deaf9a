/* A scheduler for each model, all on the same threads. The one that has had the least time goes
 * next, so busy models get equal shares whatever their size. It is for one thread at a time. */
#pragma once

#include "server/service.h"

typedef struct rota_entry {
    lq_scheduler *scheduler;
    size_t batch_size;
    double seconds;
    bool busy; /* its owner sets this before each choice */
} rota_entry;

typedef struct rota {
    rota_entry *entries; /* in the catalog's order */
    size_t count;
    double now; /* the time of the one that was chosen last */
} rota;

/* Follow it with rota_close in any case. A cache size that is left to the default is divided. */
lq_status rota_open(rota *self, const catalog *models, lq_scheduler_options options,
                    lq_error *error);
void rota_close(rota *self);

/* One of those that are busy, of which there must be one. It clears their marks. */
rota_entry *rota_choose(rota *self);
/* Their states, added up. */
lq_scheduler_state rota_state(rota *self);
