/* A model on a card: its packed weights, and a program for each head. */
#pragma once

#include "backends/cuda/program.h"
#include "backends/cuda/tricks.h"
#include "backends/registry.h"

typedef struct cuda_engine {
    engine base;
    const graph *network;
    const gpu *card;
    unsigned tricks;
    bool exact;
    cuda_layout layout;
    device_weights weights;
    program programs[HEAD_KINDS];
    arena memory;
    buffer kernels; /* for lq_model_info */
} cuda_engine;

extern const backend cuda_backend;

/* As a backend_entry's `measure` and `open`. The card is borrowed. */
lq_status cuda_engine_measure(const graph *network, const engine_options *options,
                              lq_model_info *info, lq_error *error);
lq_status cuda_engine_open(const gpu *card, unsigned tricks, const graph *network,
                           const engine_options *options, lq_model_info *info, engine **opened,
                           lq_error *error);
void cuda_engine_close(engine *model);
