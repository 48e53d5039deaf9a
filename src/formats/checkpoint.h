/* A checkpoint's tensors by name, whichever files hold them. The files are mapped, and nothing in
 * them is ever executed. Immutable once open; everything it hands out lives until it is closed. */
#pragma once

#include "base/json.h"
#include "formats/tensor.h"

enum { CHECKPOINT_MAX_SHARDS = 4096 };

typedef struct checkpoint checkpoint;

/* `path` is a weights file or a model folder. In a folder, safetensors (one file or an index of
 * shards) come before PyTorch files. A format that loquo does not read is refused by name. */
lq_status checkpoint_open(const char *path, checkpoint **opened, lq_error *error);
void checkpoint_close(checkpoint *weights);

size_t checkpoint_count(const checkpoint *weights);
const tensor *checkpoint_tensor(const checkpoint *weights, size_t index);
/* The index of the tensor with this name, or NOT_FOUND. */
size_t checkpoint_find(const checkpoint *weights, const char *name);

/* What a training checkpoint keeps under `key` beside its `state_dict`, such as "model_config", as
 * JSON in the arena. Gives NULL if there is no such entry. */
lq_status checkpoint_entry(const checkpoint *weights, const char *key, arena *memory,
                           const json **entry, lq_error *error);
