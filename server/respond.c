#include "server/connection.h"

#include "base/size.h"
#include "server/response.h"

enum { STREAM_BLOCK = 16 << 10 };

static enum MHD_Result queue(connection *self, unsigned status, const char *type,
                             struct MHD_Response *response) {
    if (!response) return MHD_NO;
    const char *asked =
        self->is_preflight ? connection_header(self, "Access-Control-Request-Headers") : NULL;
    const struct {
        bool applies;
        const char *name, *value;
    } headers[] = {
        {true, "Content-Type", type},
        {true, "X-Content-Type-Options", "nosniff"},
        {true, "Cache-Control", "no-store"},
        {self->output.streams, "X-Accel-Buffering", "no"}, // or nginx would hold the events back
        {status == 401, "WWW-Authenticate", "Bearer"},
        {status == 405, "Allow", route_takes_body(self->kind) ? "POST" : "GET, HEAD"},
        {status == 429 || status == 503, "Retry-After", "1"},
        {self->owner->options.origin_count > 0, "Vary", "Origin"},
        {self->origin != NULL, "Access-Control-Allow-Origin", self->origin},
        {self->origin != NULL, "Access-Control-Expose-Headers", "Retry-After"},
        {self->is_preflight, "Access-Control-Allow-Methods", "GET, HEAD, POST"},
        {self->is_preflight, "Access-Control-Max-Age", "600"},
        {asked && *asked, "Access-Control-Allow-Headers", asked},
        {self->owner->stops > 0, "Connection", "close"},
    };
    bool complete = true;
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        if (headers[i].applies)
            complete &= mhd.add_response_header(response, headers[i].name, headers[i].value);
    enum MHD_Result result =
        complete ? mhd.queue_response(self->mhd_connection, status, response) : MHD_NO;
    mhd.destroy_response(response);
    self->status = status;
    return result;
}

enum MHD_Result respond(connection *self, unsigned status, buffer *bytes) {
    if (status != 204 && !span_ends_with(buffer_span(bytes), SPAN("\n")))
        buffer_append_byte(bytes, '\n');
    struct MHD_Response *response =
        bytes->failed
            ? NULL
            : mhd.create_response_from_buffer(bytes->size, bytes->data, MHD_RESPMEM_MUST_FREE);
    if (!response) buffer_free(bytes);
    *bytes = (buffer){0};
    bool is_text = self->kind == ROUTE_METRICS && status == 200;
    return queue(self, status, is_text ? "text/plain; version=0.0.4" : "application/json",
                 response);
}

enum MHD_Result respond_with_problem(connection *self, const problem *why) {
    buffer bytes = {0};
    problem respelled = *why;
    error_respell(&respelled.error, self->owner->models->spell_option);
    response_writer_for(self->kind)->write_problem(&respelled, &bytes);
    return respond(self, problem_http_status(why), &bytes);
}

static void suspend(connection *self) {
    mhd.suspend_connection(self->mhd_connection);
    self->suspended = true;
}

static ssize_t read_events(void *context, uint64_t position, char *block, size_t size) {
    (void)position;
    connection *self = context;
    job_output *output = &self->output;
    if (self->hung_up) return MHD_CONTENT_READER_END_WITH_ERROR;
    if (self->sent == output->bytes.size) {
        if (output->done) return MHD_CONTENT_READER_END_OF_STREAM;
        batcher_collect(self->owner->batcher, self->handle, output);
        self->sent = 0;
    }
    if (output->bytes.failed) return MHD_CONTENT_READER_END_WITH_ERROR;
    size = min_size(size, output->bytes.size - self->sent);
    if (size)
        memcpy(block, output->bytes.data + self->sent, size);
    else
        suspend(self);
    self->sent += size;
    return (ssize_t)size;
}

enum MHD_Result respond_from_job(connection *self) {
    if (self->hung_up) return MHD_NO;
    job_output *output = &self->output;
    batcher_collect(self->owner->batcher, self->handle, output);
    if (!output->status) {
        suspend(self);
        return MHD_YES;
    }
    if (!output->streams) return respond(self, output->status, &output->bytes);
    return queue(
        self, 200, "text/event-stream; charset=utf-8",
        mhd.create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK, read_events, self, NULL));
}
