/* What huggingface_hub's environment variables say. */
#pragma once

#include "base/arena.h"

typedef struct hub_settings {
    const char *cache;
    const char *endpoint; /* with no slash at its end */
    const char *token;    /* or NULL */
    const char *ca_file;  /* or NULL */
    long stall_seconds;   /* with no data for this long, an attempt has failed */
    bool offline;
    bool quiet;
} hub_settings;

lq_status hub_settings_read(arena *memory, hub_settings *settings, lq_error *error);
