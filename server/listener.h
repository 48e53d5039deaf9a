/* The socket that clients connect to. */
#pragma once

#include "base/error.h"

typedef struct listener {
    int descriptor; /* -1 once it is closed */
    bool is_local;  /* on a loopback address */
    char url[96];
} listener;

/* Follow it with listener_close in any case. */
lq_status listener_bind(listener *self, const char *host, size_t port, lq_error *error);
lq_status listener_listen(listener *self, lq_error *error);
void listener_close(listener *self);
