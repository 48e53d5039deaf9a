/* The loop that waits for connections, for the batcher and for the signal to stop. */
#include "server/connection.h"

#include "base/file.h"
#include "base/size.h"

#include <errno.h>
#include <limits.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

enum { SPARE_DESCRIPTORS = FD_SETSIZE - SERVER_MAX_CONNECTIONS, LINGER_TICK_MS = 1000 };

static lq_status fit_descriptors(size_t *connections, lq_error *error) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return fail_errno(error, "getrlimit");
    if (limit.rlim_cur <= SPARE_DESCRIPTORS)
        return fail(error, LQ_ERROR_IO, "the limit on open files is too low: raise `ulimit -n`");
    *connections = min_size(*connections, limit.rlim_cur - SPARE_DESCRIPTORS);
    return LQ_OK;
}

static lq_status prepare(server *self, lq_error *error) {
    TRY(mhd_load(error));
    TRY(fit_descriptors(&self->options.max_connections, error));
    self->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (self->wake < 0) return fail_errno(error, "eventfd");
    return listener_bind(&self->listening, self->options.host, self->options.port, error);
}

lq_status server_open(const server_options *options, server **opened, lq_error *error) {
    *opened = NULL;
    server *self = calloc(1, sizeof *self);
    if (!self) return fail_memory(error);
    self->options = *options;
    self->wake = self->listening.descriptor = -1;
    lq_status status = prepare(self, error);
    if (status == LQ_OK)
        *opened = self;
    else
        server_close(self);
    return status;
}

lq_status server_start(server *self, const catalog *models, lq_scheduler_options scheduling,
                       lq_error *error) {
    const server_options *options = &self->options;
    self->models = models;
    self->started = time(NULL);
    TRY(batcher_open(models, scheduling, options->max_queue, self->wake, &self->batcher, error));
    TRY(listener_listen(&self->listening, error));
    // Not its epoll mode, which is edge-triggered and misses a close that comes with data.
    // clang-format off
    self->daemon = mhd.start_daemon(
        MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, connection_advance, self,
        MHD_OPTION_LISTEN_SOCKET, self->listening.descriptor,
        MHD_OPTION_NOTIFY_COMPLETED, connection_end, self,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)options->max_connections,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)options->idle_seconds,
        MHD_OPTION_END);
    // clang-format on
    return self->daemon ? LQ_OK : fail(error, LQ_ERROR_IO, "libmicrohttpd could not start");
}

static int longest_wait(server *self) {
    MHD_UNSIGNED_LONG_LONG milliseconds = INT_MAX;
    mhd.get_timeout(self->daemon, &milliseconds);
    return (int)min_size(milliseconds, self->refused.count ? LINGER_TICK_MS : INT_MAX);
}

static void watch(server *self, int descriptor, int events) {
    self->watched.items[self->watched.count++] =
        (struct pollfd){.fd = descriptor, .events = (short)events};
}

static void watch_connections(server *self) {
    fd_set reading = {0}, writing = {0}, failing = {0};
    int last = -1;
    size_t open =
        mhd.get_daemon_info(self->daemon, MHD_DAEMON_INFO_CURRENT_CONNECTIONS)->num_connections;
    mhd.get_fdset2(self->daemon, &reading, &writing, &failing, &last, FD_SETSIZE);
    for (int each = 0; each <= last; each++) {
        int events = FD_ISSET(each, &reading) * POLLIN | FD_ISSET(each, &writing) * POLLOUT;
        bool waits = each == self->listening.descriptor && open >= self->options.max_connections;
        if (events && !waits) watch(self, each, events);
    }
}

/* Lets libmicrohttpd act on the watched descriptors from `first`. */
static lq_status run_connections(server *self, size_t first, lq_error *error) {
    fd_set readable = {0}, writable = {0}, failed = {0};
    for (size_t i = first; i < self->watched.count; i++) {
        struct pollfd each = self->watched.items[i];
        if (each.revents && each.events & POLLIN && each.revents != POLLOUT)
            FD_SET(each.fd, &readable);
        if (each.revents && each.events & POLLOUT && each.revents != POLLIN)
            FD_SET(each.fd, &writable);
    }
    if (mhd.run_from_select(self->daemon, &readable, &writable, &failed) == MHD_YES) return LQ_OK;
    return fail(error, LQ_ERROR_IO, "libmicrohttpd failed");
}

static lq_status handle_events(server *self, lq_error *error) {
    size_t active = self->active.count;
    if (!array_reserve(&self->watched, active + 1 + self->refused.count + FD_SETSIZE))
        return fail_memory(error);
    self->watched.count = 0;
    // libmicrohttpd does not watch a suspended connection, so we watch for a hang-up.
    for (size_t i = 0; i < active; i++) {
        const connection *each = self->active.items[i];
        watch(self, each->suspended ? each->socket : -1, POLLRDHUP);
    }
    watch(self, self->wake, POLLIN);
    for (size_t i = 0; i < self->refused.count; i++) watch(self, self->refused.sockets[i], POLLIN);
    size_t own = self->watched.count;
    watch_connections(self);
    struct pollfd *watched = self->watched.items;
    if (poll(watched, self->watched.count, longest_wait(self)) < 0 && errno != EINTR)
        return fail_errno(error, "poll");

    eventfd_t wakes = 0;
    if (watched[active].revents) eventfd_read(self->wake, &wakes);
    for (size_t i = 0; i < active; i++) {
        connection *each = self->active.items[i];
        each->hung_up |= watched[i].revents != 0;
        if (each->hung_up || batcher_has_output(self->batcher, each->handle))
            connection_resume(each);
    }
    linger_tend(&self->refused);
    return run_connections(self, own, error);
}

static void stop_listening(server *self) {
    if (self->daemon && self->listening.descriptor >= 0) mhd.quiesce_daemon(self->daemon);
    listener_close(&self->listening);
}

lq_status server_run(server *self, lq_error *error) {
    while (!self->stops) TRY(handle_events(self, error));
    stop_listening(self);
    while (self->stops == 1 && self->open_requests) TRY(handle_events(self, error));
    return LQ_OK;
}

void server_stop(server *self) {
    int saved = errno;
    self->stops++;
    eventfd_write(self->wake, 1);
    errno = saved;
}

void server_close(server *self) {
    if (!self) return;
    stop_listening(self);
    if (self->daemon) {
        for (size_t i = 0; i < self->active.count; i++) {
            self->active.items[i]->hung_up = true;
            connection_resume(self->active.items[i]);
        }
        mhd.stop_daemon(self->daemon);
    }
    batcher_close(self->batcher);
    linger_close_all(&self->refused);
    if (self->wake >= 0) close(self->wake);
    array_free(&self->active);
    array_free(&self->watched);
    free(self);
}

const char *server_url(const server *self) {
    return self->listening.url;
}

bool server_is_local(const server *self) {
    return self->listening.is_local;
}
