#include "server/connection.h"

#include "base/number.h"

#include <nettle/memops.h>
#include <nettle/sha2.h>
#include <strings.h>

const char *connection_header(const connection *self, const char *name) {
    return mhd.lookup_connection_value(self->mhd_connection, MHD_HEADER_KIND, name);
}

/* Digests are compared, so that the time tells nothing of the key, not even its length. */
static bool same_secret(span a, span b) {
    uint8_t digests[2][SHA256_DIGEST_SIZE];
    for (size_t i = 0; i < 2; i++) {
        span secret = i ? b : a;
        struct sha256_ctx hash;
        sha256_init(&hash);
        sha256_update(&hash, secret.size, (const uint8_t *)secret.data);
        sha256_digest(&hash, SHA256_DIGEST_SIZE, digests[i]);
    }
    return memeql_sec(digests[0], digests[1], SHA256_DIGEST_SIZE);
}

static bool has_key(const connection *self, span key) {
    static const char scheme[] = "Bearer ";
    const char *bearer = connection_header(self, "Authorization"),
               *bare = connection_header(self, "x-api-key");
    if (bare && same_secret(span_trim(span_from(bare)), key)) return true;
    return bearer && strncasecmp(bearer, scheme, strlen(scheme)) == 0 &&
           same_secret(span_trim(span_from(bearer + strlen(scheme))), key);
}

static const char *find_origin(const connection *self) {
    const server_options *options = &self->owner->options;
    const char *given = connection_header(self, "Origin");
    for (size_t i = 0; given && i < options->origin_count; i++)
        if (span_is(options->origins[i], "*") || strcasecmp(options->origins[i].data, given) == 0)
            return options->origins[i].data;
    return NULL;
}

static lq_status check_caller(const connection *self, problem *why) {
    const char *key = self->owner->options.api_key;
    if (self->kind == ROUTE_HEALTH) return LQ_OK;
    // Otherwise any page that the user visits could reach a server on the user's machine.
    if (!key && connection_header(self, "Origin") && !self->origin)
        return refuse_with(why, 403, "origin_not_allowed",
                           "a server without --api-key takes no requests from web pages, but for "
                           "those that --cors names");
    if (!key || has_key(self, span_from(key))) return LQ_OK;
    bool tried = connection_header(self, "Authorization") || connection_header(self, "x-api-key");
    return refuse_with(why, 401, "invalid_api_key", "%s",
                       tried ? "the API key is wrong"
                             : "the API key is missing: send 'Authorization: Bearer KEY'");
}

lq_status admission_refuse(const server *owner, unsigned status, problem *why) {
    if (status == 413)
        return refuse_with(why, status, "request_too_large",
                           "the body is past the limit of %zu bytes", owner->options.max_body);
    if (status == 429)
        return refuse_with(why, status, "queue_full", "the queue is full: try again shortly");
    return refuse_with(why, status, "shutting_down", "the server is shutting down");
}

static lq_status refuse_path(problem *why) {
    buffer known = {0};
    for (route each = 0; each < ROUTE_UNKNOWN; each++)
        buffer_printf(&known, "%s%s %s%s", each ? ", " : "",
                      route_takes_body(each) ? "POST" : "GET", route_path(each),
                      each == ROUTE_MODEL ? "NAME" : "");
    lq_status status = refuse_with(
        why, 404, "unknown_url", "there is no such path: the routes are %s", buffer_string(&known));
    buffer_free(&known);
    return status;
}

lq_status admission_check(connection *self, const char *method, problem *why) {
    const server *owner = self->owner;
    self->origin = find_origin(self);
    self->is_preflight = self->origin && strcmp(method, "OPTIONS") == 0;
    if (self->is_preflight) return LQ_OK; // a browser sends no key with it
    TRY(check_caller(self, why));
    if (owner->stops) return admission_refuse(owner, 503, why);
    if (self->kind == ROUTE_UNKNOWN) return refuse_path(why);
    bool posts = route_takes_body(self->kind);
    if (posts ? strcmp(method, "POST") != 0
              : strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        return refuse_with(why, 405, "method_not_allowed", "%s takes %s", route_path(self->kind),
                           posts ? "POST" : "GET");
    const char *encoding = connection_header(self, "Content-Encoding");
    if (encoding && strcasecmp(encoding, "identity") != 0)
        return refuse_with(why, 415, "unsupported_encoding", "the body must not be compressed");
    const char *length = connection_header(self, "Content-Length");
    double size = 0;
    if (length && parse_double(span_from(length), &size) && size > (double)owner->options.max_body)
        return admission_refuse(owner, 413, why);
    return LQ_OK;
}
