/* Serves models over OpenAI's and Anthropic's protocols, as docs/server.md describes.
 *
 * The thread that calls server_run reads and writes every connection. Readers turn bodies into
 * requests. The batcher's thread runs the scheduler and writes the responses. They share only job
 * handles. */
#pragma once

#include "server/request.h"

enum { SERVER_MAX_CONNECTIONS = 900 }; /* select takes 1024 descriptors, and we need others */

typedef struct server server;

typedef struct server_options {
    const char *host;
    size_t port;         /* 0: any that is free */
    const char *api_key; /* NULL: none is asked for */
    const span *origins; /* of the pages that may call it, each followed by a NUL; "*" is any */
    size_t origin_count;
    size_t max_queue;
    size_t max_body;
    size_t max_connections;
    size_t idle_seconds;
    void (*log)(const char *line); /* of each request; may be NULL */
} server_options;

/* Takes the port, so that a fault there is found before a model is loaded. Clients are refused
 * until server_start. The options' strings are borrowed. */
lq_status server_open(const server_options *options, server **opened, lq_error *error);
/* Borrows `models` until the server is closed. */
lq_status server_start(server *self, const catalog *models, lq_scheduler_options scheduling,
                       lq_error *error);
/* Returns once it has been stopped. */
lq_status server_run(server *self, lq_error *error);
/* After one call the server finishes the requests that it has, and after two it abandons them.
 * Safe in a signal handler. */
void server_stop(server *self);
void server_close(server *self);

/* "http://127.0.0.1:8000" */
const char *server_url(const server *self);
bool server_is_local(const server *self);
