#include "server/problem.h"

#include "base/json.h"
#include "base/size.h"

enum { LONGEST_PARAM = 200 };

unsigned problem_http_status(const problem *why) {
    if (why->http) return why->http;
    switch (why->error.status) {
    case LQ_ERROR_ARGUMENT:
    case LQ_ERROR_INPUT:
    case LQ_ERROR_UNSUPPORTED: return 400;
    case LQ_ERROR_MEMORY:
    case LQ_ERROR_DEVICE: return 503;
    case LQ_OK:
    case LQ_ERROR_IO:
    case LQ_ERROR_FORMAT:
    case LQ_CANCELLED: break;
    }
    return 500;
}

static span param_of(const problem *why) {
    return span_slice(why->param, 0, min_size(why->param.size, LONGEST_PARAM));
}

void problem_write_members(const problem *why, buffer *out) {
    json_write_member(out, "message", span_from(why->error.message));
    json_write_member(out, "param", param_of(why));
    json_write_member(out, "code", span_from(why->code));
}

void problem_write(const problem *why, buffer *out) {
    unsigned http = problem_http_status(why);
    const char *type = http >= 500   ? "server_error"
                       : http == 429 ? "rate_limit_error"
                                     : "invalid_request_error";
    buffer_append_string(out, "{\"error\": {");
    json_write_member(out, "message", span_from(why->error.message));
    json_write_member(out, "type", span_from(type));
    json_write_member(out, "param", param_of(why));
    json_write_member(out, "code", span_from(why->code));
    buffer_append_string(out, "}}");
}
