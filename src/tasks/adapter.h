/* An adapter that is ready for a model's engine. */
#pragma once

#include "tasks/model.h"

#include <stdatomic.h>

struct lq_adapter {
    const lq_model *model;
    engine_adapter *loaded;
    /* From 1, and never given to another, since what it computed stays cached after it is closed.
     */
    uint64_t serial;
    arena memory; /* of its tables */
    atomic_size_t references;
};

lq_status refuse_adapter_on_export(lq_error *error);
/* Readies the pairs of the model's own adapter, which its spec has left to be run. */
lq_status model_load_adapter(lq_model *model, lq_error *error);
/* Gives a new reference to the adapter that a request gets, or NULL. */
lq_status adapter_for_request(const lq_model *model, const lq_request *request,
                              lq_adapter **adapter, lq_error *error);

static inline uint64_t adapter_serial(const lq_adapter *adapter) {
    return adapter ? adapter->serial : 0;
}
