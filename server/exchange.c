/* A request, from its head to its end. */
#include "server/exchange.h"

#include "base/machine.h"
#include "base/size.h"
#include "server/answer.h"

#include <stdio.h>
#include <sys/random.h>
#include <time.h>

static enum MHD_Result begin(server *owner, struct MHD_Connection *connection, const char *path,
                             const char *method, void **state) {
    const union MHD_ConnectionInfo *info =
        mhd.get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD);
    exchange *self = info ? malloc(sizeof *self) : NULL;
    if (!self) return MHD_NO;
    *self = (exchange){owner, connection, info->connect_fd, route_find(span_from(path)),
                       machine_seconds()};
    *state = self;
    owner->exchanges++;
    problem why = {0};
    if (admission_check(self, method, &why) == LQ_OK) return MHD_YES;
    return respond_with_problem(self, &why);
}

static void release_body(exchange *self) {
    buffer_free(&self->body);
    self->owner->held_bytes -= self->held;
    self->held = 0;
}

/* libmicrohttpd can't answer in the middle of a body, so the rest of a refused one is dropped. */
static enum MHD_Result receive(exchange *self, span part) {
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

static lq_status write_page(const exchange *self, span path, buffer *out, problem *why) {
    const server *owner = self->owner;
    if (self->kind == ROUTE_HEALTH) {
        buffer_append_string(out, "{\"status\": \"ok\"}");
    } else if (self->kind == ROUTE_METRICS) {
        engine_metrics totals = engine_get_metrics(owner->runner);
        metrics_write(&totals, &owner->metrics, out);
    } else if (self->kind == ROUTE_MODEL) {
        span name = span_after(path, strlen(route_path(ROUTE_MODEL)));
        TRY(service_check_name(owner->served, name, why));
        answer_write_model(owner->served, owner->started, out);
    } else {
        buffer_append_string(out, "{\"object\": \"list\", \"data\": [");
        answer_write_model(owner->served, owner->started, out);
        buffer_append_string(out, "]}");
    }
    return LQ_OK;
}

/* Small enough for a client whose numbers are doubles. */
static uint64_t draw_seed(void) {
    uint32_t seed = 0;
    return getrandom(&seed, sizeof seed, 0) < 0 ? (uint64_t)time(NULL) : seed;
}

static lq_status place_order(exchange *self, order *asked, arena *scratch, buffer *out,
                             problem *why) {
    server *owner = self->owner;
    bool runs = route_runs_model(self->kind);
    if (runs && !engine_has_room(owner->runner)) return admission_refuse(owner, 429, why);
    TRY(buffer_status(&self->body, &why->error));
    TRY(order_read(asked, owner->served, self->kind, buffer_span(&self->body), draw_seed(), scratch,
                   why));
    if (!runs) {
        answer_write_tokens(asked, owner->served, out);
        return LQ_OK;
    }
    if (!array_reserve(&owner->working, owner->working.count + 1)) return fail_memory(&why->error);
    self->streams = asked->stream;
    TRY(engine_submit(owner->runner, asked, &self->work, &why->error));
    owner->working.items[owner->working.count++] = self;
    return LQ_OK;
}

static enum MHD_Result dispatch(exchange *self, span path) {
    problem why = {0};
    arena scratch = {0};
    order asked = {0};
    buffer out = {0};
    self->was_read = true;
    lq_status status = self->refusal ? admission_refuse(self->owner, self->refusal, &why)
                       : route_takes_body(self->kind)
                           ? place_order(self, &asked, &scratch, &out, &why)
                           : write_page(self, path, &out, &why);
    enum MHD_Result result = status != LQ_OK ? respond_with_problem(self, &why)
                             : self->work    ? respond_from_engine(self)
                                             : respond(self, 200, &out);
    buffer_free(&self->body); // it still counts as held, since the order holds as much
    order_free(&asked);
    arena_free(&scratch);
    return result;
}

enum MHD_Result exchange_advance(void *context, struct MHD_Connection *connection, const char *path,
                                 const char *method, const char *version, const char *upload,
                                 size_t *upload_size, void **state) {
    (void)version;
    exchange *self = *state;
    if (!self) return begin(context, connection, path, method, state);
    span part = {upload, *upload_size};
    *upload_size = 0;
    if (part.size) return receive(self, part);
    return self->work ? respond_from_engine(self) : dispatch(self, span_from(path));
}

void exchange_resume(exchange *self) {
    if (self->suspended) mhd.resume_connection(self->connection);
    self->suspended = false;
}

/* The log holds nothing that the client wrote, not even the path. */
static void record(const exchange *self, bool completed) {
    server *owner = self->owner;
    unsigned status =
        self->status && (completed || self->status != 200) ? self->status : STATUS_HUNG_UP;
    double seconds = machine_seconds() - self->begun;
    owner->metrics.requests[self->kind][status]++;
    if (self->work && status == 200) histogram_add(&owner->metrics.duration, seconds);
    if (!owner->options.log) return;
    char line[128];
    snprintf(line, sizeof line, "%u %s %.3f s", status, route_path(self->kind), seconds);
    owner->options.log(line);
}

void exchange_end(void *context, struct MHD_Connection *connection, void **state,
                  enum MHD_RequestTerminationCode reason) {
    (void)connection;
    server *owner = context;
    exchange *self = *state;
    if (!self) return;
    *state = NULL;
    bool completed = reason == MHD_REQUEST_TERMINATED_COMPLETED_OK;
    record(self, completed);
    if (completed && !self->was_read) linger_add(&owner->refused, self->socket);
    for (size_t i = 0; self->work && i < owner->working.count; i++)
        if (owner->working.items[i] == self)
            owner->working.items[i] = owner->working.items[--owner->working.count];
    engine_release(owner->runner, self->work);
    release_body(self);
    buffer_free(&self->latest.bytes);
    owner->exchanges--;
    free(self);
}
