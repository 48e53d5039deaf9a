/* A pair of LoRA matrices, beside the tensor that it adapts. */
#pragma once

#include "models/adapters/names.h"
#include "models/adapters/peft.h"

/* Finds a pair's tensor. One that has no name is of no concern to this model, or is a tied head. */
lq_status pair_find_tensor(const tensor_index *index, const lora_pair *pair, const char *key,
                           base_tensor *found, lq_error *error);
/* Whether a back end can add a pair to each use of this tensor. It can't to an expert's, or to one
 * that the architecture has computed with. */
bool pair_can_run(const graph *network, base_tensor target);

/* A `transposed` tensor is inputs × outputs, as a table or GPT-2's Conv1D is. */
lq_status pair_check_shape(const lora_pair *pair, const tensor *target, bool transposed,
                           lq_error *error);
/* Adds the pair to a view of the tensor, which then needs `memory` but not the adapter's file. */
lq_status pair_merge(const lora_pair *pair, tensor *target, bool transposed, arena *memory,
                     lq_error *error);
