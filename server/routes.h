/* The paths that the server answers. */
#pragma once

#include "base/span.h"

typedef enum route {
    /* These take a body. All but the last two run the model. */
    ROUTE_COMPLETIONS,
    ROUTE_CHAT,
    ROUTE_RESPONSES,
    ROUTE_MESSAGES,
    ROUTE_EMBEDDINGS,
    ROUTE_CLASSIFY,
    ROUTE_TRANSLATE,
    ROUTE_COUNT_TOKENS,
    ROUTE_TOKENIZE,

    ROUTE_MODELS,
    ROUTE_MODEL, /* its path is followed by a name */
    ROUTE_HEALTH,
    ROUTE_METRICS,
    ROUTE_UNKNOWN,
    ROUTE_COUNT
} route;

route route_find(span path);
const char *route_path(route which);

static inline bool route_takes_body(route which) {
    return which <= ROUTE_TOKENIZE;
}

static inline bool route_runs_model(route which) {
    return which < ROUTE_COUNT_TOKENS;
}

static inline bool route_generates(route which) {
    return which <= ROUTE_MESSAGES;
}

static inline bool route_chats(route which) {
    return (route_generates(which) && which != ROUTE_COMPLETIONS) || which == ROUTE_COUNT_TOKENS;
}
