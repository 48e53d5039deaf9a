/* The thread that runs the scheduler. These calls are for one other thread. */
#pragma once

#include "server/metrics.h"
#include "server/order.h"

typedef struct engine engine;
/* An order's place in the engine, and the box that its answer arrives in. */
typedef struct ticket ticket;

/* Writes to the eventfd `wake` whenever a ticket has news. */
lq_status engine_open(const service *served, lq_scheduler_options options, size_t max_queue,
                      int wake, engine **opened, lq_error *error);
/* Release every ticket first. */
void engine_close(engine *self);
engine_metrics engine_get_metrics(engine *self);

bool engine_has_room(engine *self);
/* Takes over the order's memory, unless it fails. */
lq_status engine_submit(engine *self, order *asked, ticket **issued, lq_error *error);
/* Gives the ticket up. If its work is unfinished, that ends before the next step. */
void engine_release(engine *self, ticket *held);

typedef struct delivery {
    unsigned status; /* of HTTP; 0 until it is known */
    bool done;
    buffer bytes;
} delivery;

/* Whether engine_collect would give anything new. */
bool engine_has_news(engine *self, const ticket *held);
/* Replaces `*latest`, freeing its bytes, with what has arrived since the last call. */
void engine_collect(engine *self, ticket *held, delivery *latest);
