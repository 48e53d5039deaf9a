/* What the files of the connections' thread share: the server, and one request with its answer. */
#pragma once

#include "base/array.h"
#include "server/engine.h"
#include "server/linger.h"
#include "server/listener.h"
#include "server/mhd.h"
#include "server/server.h"

#include <poll.h>
#include <stdatomic.h>

/* The bodies of all unfinished requests may add up to this many of the largest. */
enum { MOST_BODIES = 32 };

typedef struct exchange {
    server *owner;
    struct MHD_Connection *connection;
    int socket;
    route kind;
    double begun;

    buffer body;
    size_t received;  /* bytes of it, counting any that were dropped */
    size_t held;      /* and those that count against the server's limit */
    unsigned refusal; /* the HTTP status that it earned while it arrived, or 0 */
    bool was_read;

    ticket *work; /* while it has one, it is among the server's `working` */
    delivery latest;
    size_t sent; /* of those bytes */
    bool streams;
    bool suspended;
    bool hung_up;
    unsigned status; /* of the response, once that is queued */
} exchange;

struct server {
    server_options options;
    const service *served;
    int64_t started;
    listener door;
    int wake; /* an eventfd */
    atomic_uint stops;
    struct MHD_Daemon *daemon;
    engine *runner;

    size_t exchanges;
    ARRAY(exchange *) working;
    size_t held_bytes;
    lingerers refused;
    ARRAY(struct pollfd) watched;
    http_metrics metrics;
};

/* ---- exchange.c: libmicrohttpd's callbacks, whose context is the server ---- */

enum MHD_Result exchange_advance(void *context, struct MHD_Connection *connection, const char *path,
                                 const char *method, const char *version, const char *upload,
                                 size_t *upload_size, void **state);
void exchange_end(void *context, struct MHD_Connection *connection, void **state,
                  enum MHD_RequestTerminationCode reason);
void exchange_resume(exchange *self);

/* ---- admission.c: who gets in ---- */

/* Judges a request by its head, before any of its body is read. */
lq_status admission_check(const exchange *self, const char *method, problem *why);
/* The problem behind one of the statuses 413, 429 and 503. */
lq_status admission_refuse(const server *owner, unsigned status, problem *why);

/* ---- respond.c. MHD_NO closes the connection. ---- */

/* Takes over the bytes. */
enum MHD_Result respond(exchange *self, unsigned status, buffer *bytes);
enum MHD_Result respond_with_problem(exchange *self, const problem *why);
/* Passes on what the engine has delivered, or suspends the connection until it does. */
enum MHD_Result respond_from_engine(exchange *self);
