/* The back end that runs a graph on this machine's CPUs. */
#pragma once

#include "backends/registry.h"
#include "formats/safetensors_writer.h"

extern const backend_entry cpu_entry;

/* The most that cpu_save adds to the header. */
size_t cpu_saved_header_bytes(const graph *network);
/* Writes the graph's matrices as `open` would pack them: see saved.h. */
lq_status cpu_save(const graph *network, const engine_options *options, safetensors_writer *writer,
                   lq_error *error);
