/* Packed matrices in a file: see formats/quantized/saved.h. A matrix is known by its tensor's name
 * and by the part of that tensor that it is, so that it is found whichever heads a graph keeps.
 * After those, a name ends with what it holds:
 *
 *     the panel format's name   bytes: the panels, and then what they spill
 *     center, balance           f32
 *     scheme                    bytes: a code_scheme
 *     order                     u32 */
#pragma once

#include "backends/cpu/matrix.h"
#include "formats/safetensors_writer.h"

/* Packs and writes one matrix at a time. The file must be at a multiple of CACHE_LINE. */
lq_status matrices_save(const kernels *set, pool *workers, const matrix *all, size_t count,
                        safetensors_writer *writer, lq_error *error);

/* Fills in a matrix that has only its source. Its data stays in the mapped file, which is checked
 * so that no kernel reads outside it. `*spilled` grows by what it has beside its panels. */
lq_status matrix_map(const tensor_list *packed, arena *memory, matrix *found, size_t *spilled,
                     lq_error *error);
