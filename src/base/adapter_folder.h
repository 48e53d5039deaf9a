/* What makes a folder a PEFT adapter, and which model it is for. */
#pragma once

#include "base/arena.h"

#define ADAPTER_CONFIG "adapter_config.json"

/* `*folder` is the adapter that `path` is, or is a file of; otherwise NULL. */
lq_status adapter_folder_of(arena *memory, const char *path, const char **folder, lq_error *error);

/* If not, its base's tokenizer serves. */
bool adapter_folder_has_tokenizer(const char *folder);

typedef struct adapter_base {
    const char *name;     /* a path if there is such a folder or file, and otherwise a hub name */
    const char *revision; /* of a hub model; may be NULL */
} adapter_base;

/* As in transformers, a folder that also holds a whole model is its own base. A relative path in
 * its config is tried from the working folder, and then from the adapter's. */
lq_status adapter_folder_base(arena *memory, const char *folder, adapter_base *base,
                              lq_error *error);
