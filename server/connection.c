/* A request, from its head to its end. */
#include "server/connection.h"

#include "base/machine.h"
#include "base/size.h"
#include "server/response.h"

#include <stdio.h>

static enum MHD_Result begin(server *owner, struct MHD_Connection *mhd_connection, const char *path,
                             const char *method, void **state) {
    const union MHD_ConnectionInfo *info =
        mhd.get_connection_info(mhd_connection, MHD_CONNECTION_INFO_CONNECTION_FD);
    connection *self = info ? malloc(sizeof *self) : NULL;
    if (!self) return MHD_NO;
    *self = (connection){.owner = owner,
                         .mhd_connection = mhd_connection,
                         .socket = info->connect_fd,
                         .kind = route_find(span_from(path)),
                         .begun = machine_seconds()};
    *state = self;
    owner->open_requests++;
    problem why = {0};
    if (admission_check(self, method, &why) == LQ_OK) return MHD_YES;
    return respond_with_problem(self, &why);
}

static void release_body(connection *self) {
    buffer_free(&self->body);
    self->owner->held_bytes -= self->held;
    self->held = 0;
}

/* libmicrohttpd can't answer in the middle of a body, so the rest of a refused one is dropped. */
static enum MHD_Result receive(connection *self, span part) {
    server *owner = self->owner;
    size_t limit = owner->options.max_body, all = checked_multiply(limit, MOST_BODIES);
    self->received += part.size;
    if (self->received > limit)
        self->refusal = 413;
    else if (owner->held_bytes + part.size > all)
        self->refusal = 429;
    if (self->refusal) {
        release_body(self);
        return self->received > all ? MHD_NO : MHD_YES;
    }
    buffer_append(&self->body, part);
    self->held += part.size;
    owner->held_bytes += part.size;
    return MHD_YES;
}

static lq_status write_page(const connection *self, span path, buffer *out, problem *why) {
    const server *owner = self->owner;
    if (self->kind == ROUTE_HEALTH) {
        TRY(batcher_check_device(owner->batcher, &why->error));
        buffer_append_string(out, "{\"status\": \"ok\"}");
    } else if (self->kind == ROUTE_METRICS) {
        batch_metrics totals = batcher_get_metrics(owner->batcher);
        metrics_write(&totals, &owner->metrics, out);
    } else if (self->kind == ROUTE_MODEL) {
        span name = span_after(path, strlen(route_path(ROUTE_MODEL)));
        const service *served = NULL;
        TRY(catalog_find(owner->models, name, &served, why));
        response_write_model(served, owner->started, out);
    } else {
        buffer_append_string(out, "{\"object\": \"list\", \"data\": [");
        for (size_t i = 0; i < owner->models->count; i++) {
            if (i) buffer_append_string(out, ", ");
            response_write_model(&owner->models->items[i], owner->started, out);
        }
        buffer_append_string(out, "]}");
    }
    return LQ_OK;
}

/* The body still counts as held, since the job holds as much. */
static lq_status submit_body(connection *self, problem *why) {
    server *owner = self->owner;
    if (route_runs_model(self->kind) && !batcher_has_room(owner->batcher))
        return admission_refuse(owner, 429, why);
    TRY(buffer_status(&self->body, &why->error));
    if (!array_reserve(&owner->active, owner->active.count + 1)) return fail_memory(&why->error);
    TRY(batcher_submit(owner->batcher, self->kind, &self->body, &self->handle, &why->error));
    owner->active.items[owner->active.count++] = self;
    return LQ_OK;
}

static enum MHD_Result dispatch(connection *self, span path) {
    problem why = {0};
    buffer out = {0};
    self->was_read = true;
    if (self->is_preflight) return respond(self, 204, &out);
    lq_status status = self->refusal ? admission_refuse(self->owner, self->refusal, &why)
                       : route_takes_body(self->kind) ? submit_body(self, &why)
                                                      : write_page(self, path, &out, &why);
    if (status != LQ_OK) return respond_with_problem(self, &why);
    return self->handle ? respond_from_job(self) : respond(self, 200, &out);
}

enum MHD_Result connection_advance(void *context, struct MHD_Connection *mhd_connection,
                                   const char *path, const char *method, const char *version,
                                   const char *upload, size_t *upload_size, void **state) {
    (void)version;
    connection *self = *state;
    if (!self) return begin(context, mhd_connection, path, method, state);
    span part = {upload, *upload_size};
    *upload_size = 0;
    if (part.size) return receive(self, part);
    return self->handle ? respond_from_job(self) : dispatch(self, span_from(path));
}

void connection_resume(connection *self) {
    if (self->suspended) mhd.resume_connection(self->mhd_connection);
    self->suspended = false;
}

/* The log holds nothing that the client wrote, not even the path. */
static void record(const connection *self, bool completed) {
    server *owner = self->owner;
    unsigned status =
        self->status && (completed || self->status != 200) ? self->status : STATUS_HUNG_UP;
    double seconds = machine_seconds() - self->begun;
    owner->metrics.requests[self->kind][status]++;
    if (route_runs_model(self->kind) && status == 200)
        histogram_add(&owner->metrics.duration, seconds);
    if (!owner->options.log) return;
    char line[128];
    snprintf(line, sizeof line, "%u %s %.3f s", status, route_path(self->kind), seconds);
    owner->options.log(line);
}

void connection_end(void *context, struct MHD_Connection *mhd_connection, void **state,
                    enum MHD_RequestTerminationCode reason) {
    (void)mhd_connection;
    server *owner = context;
    connection *self = *state;
    if (!self) return;
    *state = NULL;
    bool completed = reason == MHD_REQUEST_TERMINATED_COMPLETED_OK;
    record(self, completed);
    if (completed && !self->was_read) linger_add(&owner->refused, self->socket);
    for (size_t i = 0; self->handle && i < owner->active.count; i++)
        if (owner->active.items[i] == self)
            owner->active.items[i] = owner->active.items[--owner->active.count];
    batcher_release(owner->batcher, self->handle);
    release_body(self);
    buffer_free(&self->output.bytes);
    owner->open_requests--;
    free(self);
}
