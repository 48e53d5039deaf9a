/* What torch.save writes: a zip archive or the legacy container. A bare pickle is read too. */
#pragma once

#include "base/json.h"
#include "formats/tensor.h"
#include "formats/torch/pickle.h"
#include "formats/torch/zip.h"

/* By a file's first bytes. */
bool torch_recognise(span contents);
/* Appends the tensors of the state dict, and gives the saved object, which lives in the arena. Both
 * refer to `contents` and to any mappings that join the list. Errors do not name the file. */
lq_status torch_parse(arena *memory, span contents, mapping_list *mappings, tensor_list *tensors,
                      const pickle **root, lq_error *error);

/* A value as JSON in the arena: see checkpoint_entry. If `abridged`, long containers and strings
 * end in a note of how much more there is. */
lq_status torch_to_json(arena *memory, const pickle *value, bool abridged, const json **converted,
                        lq_error *error);
