/* A checkpoint's tensors by name, whichever files hold them. The files are mapped, and nothing in
 * them is ever executed. Immutable once open; everything it hands out lives until it is closed. */
#pragma once

#include "base/file_watch.h"
#include "base/json.h"
#include "formats/gguf/container.h"
#include "formats/quantized/quantized.h"

enum { CHECKPOINT_MAX_SHARDS = 4096 };

typedef struct checkpoint checkpoint;

/* `path` is a weights file or a model folder. In a folder whose config names no file, safetensors
 * (one file or an index of shards) come before PyTorch files. A format that loquo does not read is
 * refused by name. */
lq_status checkpoint_open(const char *path, checkpoint **opened, lq_error *error);
/* One file's tensors as they are stored, whatever they are for. */
lq_status checkpoint_open_file(const char *path, checkpoint **opened, lq_error *error);
/* The last step of opening a model's weights: each quantized layer becomes one tensor. */
lq_status checkpoint_decode(checkpoint *weights, const quantization *settings, lq_error *error);
void checkpoint_close(checkpoint *weights);

size_t checkpoint_count(const checkpoint *weights);
const tensor *checkpoint_tensor(const checkpoint *weights, size_t index);
/* The index of the tensor with this name, or NOT_FOUND. */
size_t checkpoint_find(const checkpoint *weights, const char *name);

/* The matrices that lq_quantize saved, which are not among its tensors. */
const tensor_list *checkpoint_packed(const checkpoint *weights);

/* The metadata of a GGUF file, or of its first part. NULL for any other format. */
const gguf_file *checkpoint_gguf(const checkpoint *weights);
/* Zeroed memory for a computed tensor, or NULL. Unlike an arena's, it survives file_release. */
void *checkpoint_alloc(checkpoint *weights, size_t size);
/* Before it is shared: exchanges its tensors for these, which must name the same files. */
void checkpoint_replace(checkpoint *weights, tensor_list *tensors);
/* For a checkpoint that is not yet shared: adds a tensor, or replaces the one of its name. Its
 * `file` is one of those of `owner`, which may be `weights` and must outlive it. Tensors move. */
lq_status checkpoint_put(checkpoint *weights, const tensor *view, const checkpoint *owner,
                         lq_error *error);

/* Of the file that holds a tensor. */
const file_watch *checkpoint_watch(const checkpoint *weights, size_t index);
/* Fails if any of its files has been written to. `weights` may be NULL. */
lq_status checkpoint_check_unchanged(const checkpoint *weights, lq_error *error);

/* What a PyTorch file keeps under `key`, such as "model_config" beside its `state_dict`, as JSON in
 * the arena; with a NULL key, all that it keeps. Gives NULL if there is no such entry.
 * - A tuple or set is an array. So is a dict with keys other than strings and integers: of pairs.
 * - An instance is an object of its attributes, with "__class__" and perhaps "__args__",
 *   "__items__" and "__state__".
 * - A tensor, bytes and a value inside itself are strings such as "<tensor f32 [2, 3]>". */
lq_status checkpoint_entry(const checkpoint *weights, const char *key, arena *memory,
                           const json **entry, lq_error *error);
/* All that it keeps, for a person: long containers and strings are cut short. */
lq_status checkpoint_outline(const checkpoint *weights, arena *memory, const json **outline,
                             lq_error *error);
