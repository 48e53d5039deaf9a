/* What the files of the connections' thread share: the server, and each connection's state. */
#pragma once

#include "base/array.h"
#include "server/batcher.h"
#include "server/linger.h"
#include "server/listener.h"
#include "server/mhd.h"
#include "server/server.h"

#include <poll.h>
#include <stdatomic.h>

/* The bodies of all unfinished requests may add up to this many of the largest. */
enum { MOST_BODIES = 32 };

/* A connection, for the length of one request and its response. */
typedef struct connection {
    server *owner;
    struct MHD_Connection *mhd_connection;
    int socket;
    route kind;
    double begun;
    const char *origin; /* the one of the server's that its page has, or NULL */
    bool is_preflight;  /* a browser asks whether that page may send a request */

    buffer body;
    size_t received;  /* bytes of it, counting any that were dropped */
    size_t held;      /* and those that count against the server's limit */
    unsigned refusal; /* the HTTP status that refuses it once it has arrived, or 0 */
    bool was_read;

    job_handle *handle; /* while it has one, it is among the server's `active` */
    job_output output;
    size_t sent; /* of those bytes */
    bool suspended;
    bool hung_up;
    unsigned status; /* of the response, once that is queued */
} connection;

struct server {
    server_options options;
    const catalog *models;
    int64_t started;
    listener listening;
    int wake; /* an eventfd */
    atomic_uint stops;
    struct MHD_Daemon *daemon;
    batcher *batcher;

    size_t open_requests;
    ARRAY(connection *) active;
    size_t held_bytes;
    lingering_sockets refused;
    ARRAY(struct pollfd) watched;
    http_metrics metrics;
};

/* ---- connection.c: libmicrohttpd's callbacks, whose context is the server ---- */

enum MHD_Result connection_advance(void *context, struct MHD_Connection *mhd_connection,
                                   const char *path, const char *method, const char *version,
                                   const char *upload, size_t *upload_size, void **state);
void connection_end(void *context, struct MHD_Connection *mhd_connection, void **state,
                    enum MHD_RequestTerminationCode reason);
void connection_resume(connection *self);

/* ---- admission.c: which requests are accepted ---- */

/* A request's header, or NULL. */
const char *connection_header(const connection *self, const char *name);
/* Judges a request by its head, before any of its body is read. */
lq_status admission_check(connection *self, const char *method, problem *why);
/* The problem behind one of the statuses 413, 429 and 503. */
lq_status admission_refuse(const server *owner, unsigned status, problem *why);

/* ---- respond.c. MHD_NO closes the connection. ---- */

/* Takes over the bytes. */
enum MHD_Result respond(connection *self, unsigned status, buffer *bytes);
enum MHD_Result respond_with_problem(connection *self, const problem *why);
/* Passes on the job's output, or suspends the connection until there is some. */
enum MHD_Result respond_from_job(connection *self);
