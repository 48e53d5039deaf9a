/* An adapter's weights, in the panels that the matmul reads. */
#pragma once

#include "backends/backend.h"
#include "backends/cpu/region.h"
#include "kernels/kernels.h"

/* Floats as [panel][k][width], so that a matrix of few outputs is not padded to a whole panel. */
typedef struct narrow_matrix {
    const char *data; /* NULL if there is none */
    size_t outputs, depth;
    size_t stride; /* in bytes, from one k to the next */
    float scale;   /* a power of two that its products are to be multiplied by */
} narrow_matrix;

/* See node_change. */
typedef struct packed_change {
    narrow_matrix own, down, up;
    float scale; /* with those of `down` and `up` */
    const float *vectors[NODE_WEIGHTS];
    weight table;
} packed_change;

struct engine_adapter {
    panel_format format;           /* PANEL_F32 or PANEL_F16 */
    const packed_change **changes; /* for each node; NULL if it has none */
    size_t most_rank;
    region packed;
    arena memory;
};

lq_status cpu_open_adapter(const engine *base, const change_list *changes, engine_adapter **opened,
                           lq_error *error);
void cpu_close_adapter(engine_adapter *adapter);
