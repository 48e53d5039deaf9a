/* Opens MODEL, and any further ones, to answer requests in the server's protocols. */
#pragma once

#include "options/prompter.h"

#include "server/service.h"

/* --served-name, --adapter and --separate-reasoning */
extern const option_group service_options;

/* Zeroed at first. */
typedef struct open_catalog {
    catalog models;
    service *services;
    prompter *prompts;
    const char **adapter_paths;
} open_catalog;

/* Reads the options, which needs no model. */
lq_status catalog_prepare(invocation *call, open_catalog *self, lq_error *error);
/* The call's texts name the further models. Follow it with catalog_close in any case. */
lq_status catalog_open(invocation *call, open_catalog *self, lq_error *error);
void catalog_close(open_catalog *self);
