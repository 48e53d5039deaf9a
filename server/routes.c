#include "server/routes.h"

static const char *const paths[ROUTE_COUNT] = {
    [ROUTE_COMPLETIONS] = "/v1/completions",
    [ROUTE_CHAT] = "/v1/chat/completions",
    [ROUTE_RESPONSES] = "/v1/responses",
    [ROUTE_MESSAGES] = "/v1/messages",
    [ROUTE_EMBEDDINGS] = "/v1/embeddings",
    [ROUTE_CLASSIFY] = "/classify",
    [ROUTE_TRANSLATE] = "/translate",
    [ROUTE_COUNT_TOKENS] = "/v1/messages/count_tokens",
    [ROUTE_TOKENIZE] = "/tokenize",
    [ROUTE_MODELS] = "/v1/models",
    [ROUTE_MODEL] = "/v1/models/",
    [ROUTE_HEALTH] = "/health",
    [ROUTE_METRICS] = "/metrics",
    [ROUTE_UNKNOWN] = "unknown",
};

route route_find(span path) {
    path.size -= span_ends_with(path, SPAN("/"));
    if (span_starts_with(path, span_from(paths[ROUTE_MODEL]))) return ROUTE_MODEL;
    route which = 0;
    while (which < ROUTE_UNKNOWN && !span_is(path, paths[which])) which++;
    return which;
}

const char *route_path(route which) {
    return paths[which];
}
