/* The back ends that run a graph, by the name of their device. */
#pragma once

#include "backends/backend.h"
#include "base/machine.h"

typedef struct engine_options {
    const char
        *device; /* as the caller wrote it: "cpu", "cuda", "cuda:1", "auto", "auto:1" or NULL */
    lq_precision precision;
    size_t threads;            /* that load it; 0: all */
    const isa *kernels;        /* for the CPU; NULL: the set that kernels_select gives */
    const tensor_list *packed; /* for the CPU: the matrices, if cpu_save wrote them; or NULL */
} engine_options;

typedef struct backend_entry {
    const char *device; /* the name, without a number */
    /* Says why the device can't be used, if it can't. It is quick, and needs no model. */
    lq_status (*probe)(const char *device, lq_error *error);
    node_check *supports; /* NULL if it runs all that graph_verify accepts */
    /* Fills in the counts of bytes and operations, without reading a weight. */
    lq_status (*measure)(const graph *network, const engine_options *options, lq_model_info *info,
                         lq_error *error);
    /* Loads the weights. The graph, and the files that its tables lie in, must outlive the engine.
     * Fills in `kernels`, and what `measure` does. */
    lq_status (*open)(const graph *network, const engine_options *options, lq_model_info *info,
                      engine **opened, lq_error *error);
} backend_entry;

/* Whether it is "auto", or "auto:N", which asks for GPU N if there is one. NULL is neither. */
bool device_is_auto(const char *device);

/* The entry for a device that is there and supports the graph; a refusal names the cause. NULL is
 * the CPU, and "auto" the first entry that will do. */
lq_status backend_find(const char *device, const graph *network, const backend_entry **found,
                       lq_error *error);
