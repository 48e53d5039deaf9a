/* One graph, loaded on a device. Immutable once open, and any thread may run it. */
#pragma once

#include "backends/onnx/circuit.h"
#include "backends/onnxruntime/device.h"

/* A tensor's type. A size that varies is negative. */
typedef struct layout {
    element type;
    size_t rank;
    int64_t sizes[MOST_AXES];
} layout;

typedef struct port {
    const char *name;
    layout declared;
} port;

typedef struct port_list {
    port *items;
    size_t count;
} port_list;

/* A zeroed one is closed. */
typedef struct program {
    const device *place;
    const char *name; /* for messages */
    ort_session *session;
    port_list inputs, outputs;
    arena memory;
} program;

/* Loads the file `name`, or `contents` if that has data. Close it even after a failure. */
lq_status program_open(const device *place, const char *name, span contents, program *opened,
                       lq_error *error);
void program_close(program *self);

/* The index of the port, or NOT_FOUND. */
size_t port_find(port_list ports, const char *name);

/* Both arrays have an item for each port. The caller releases the outputs, which are in the host's
 * memory unless they are part of a cache. */
lq_status program_run(const program *self, ort_value *const *inputs, ort_value **outputs,
                      lq_error *error);

/* A tensor of zeros in the host's memory. `data` may be NULL. */
lq_status tensor_create(layout wanted, ort_value **created, void **data, lq_error *error);
/* Fails unless one of the program's outputs has this layout. `data` is NULL for one on a device. */
lq_status program_read(const program *self, ort_value *output, layout expected, void **data,
                       lq_error *error);
/* Releases those that are not NULL, and clears them. */
void release_values(ort_value **values, size_t count);
