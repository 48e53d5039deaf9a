#include "server/listener.h"

#include "base/file.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <unistd.h>

static int bind_to(const struct addrinfo *address) {
    int descriptor = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0) return -1;
    // Connections inherit the last two: an event leaves at once, and a vanished client is noticed.
    const int on = 1;
    setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(descriptor, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
    if (bind(descriptor, address->ai_addr, address->ai_addrlen) == 0) return descriptor;
    int cause = errno;
    close(descriptor);
    errno = cause;
    return -1;
}

static lq_status describe(listener *self, lq_error *error) {
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    char host[64], port[8];
    if (getsockname(self->descriptor, (struct sockaddr *)&address, &size) != 0 ||
        getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return fail_errno(error, "the listening socket");
    snprintf(self->url, sizeof self->url, strchr(host, ':') ? "http://[%s]:%s" : "http://%s:%s",
             host, port);
    self->is_local = strncmp(host, "127.", 4) == 0 || strcmp(host, "::1") == 0;
    return LQ_OK;
}

lq_status listener_bind(listener *self, const char *host, size_t port, lq_error *error) {
    self->descriptor = -1;
    char service[24];
    snprintf(service, sizeof service, "%zu", port);
    const struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found = NULL;
    int failure = getaddrinfo(host, service, &hints, &found);
    if (failure) return fail(error, LQ_ERROR_IO, "--host %s: %s", host, gai_strerror(failure));
    for (const struct addrinfo *each = found; each && self->descriptor < 0; each = each->ai_next)
        self->descriptor = bind_to(each);
    int cause = errno;
    freeaddrinfo(found);
    if (self->descriptor >= 0) return describe(self, error);
    return fail(error, LQ_ERROR_IO, "can't listen on %s, port %zu: %s: choose another %s", host,
                port, strerror(cause), cause == EADDRNOTAVAIL ? "--host" : "--port");
}

lq_status listener_listen(listener *self, lq_error *error) {
    return listen(self->descriptor, SOMAXCONN) == 0 ? LQ_OK : fail_errno(error, self->url);
}

void listener_close(listener *self) {
    if (self->descriptor >= 0) close(self->descriptor);
    self->descriptor = -1;
}
