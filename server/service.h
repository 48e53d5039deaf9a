/* What is being served. Every thread reads it, and none changes it. */
#pragma once

#include "server/problem.h"

/* One model, or one with an adapter, which is then in its `defaults`. */
typedef struct service {
    const lq_model *model;
    const struct service *base; /* of an adapter, with whose rows its own run; otherwise NULL */
    const char *name;
    const char *alias;                     /* another name that a request may use, or NULL */
    const lq_chat_template *chat_template; /* may be NULL */
    lq_chat chat;                          /* what a conversation starts from */
    lq_request defaults;                   /* and each row */
    bool separates_reasoning;              /* even for a request that does not ask */
} service;

typedef struct catalog {
    const service *items;
    size_t count;         /* at least 1 */
    size_t adapter_count; /* the last of them */
    speller spell_option; /* names the server's own options in errors */
    /* Tells whoever runs the server, from any thread, and each time that it applies. May be NULL.
     */
    void (*note_foreign_ids)(const char *notice);
} catalog;

static inline size_t catalog_model_count(const catalog *self) {
    return self->count - self->adapter_count;
}

/* Refuses a name that no model has. */
lq_status catalog_find(const catalog *self, span name, const service **found, problem *why);
/* The most tokens in one row, or 0 if there is no limit. */
size_t service_context(const service *served);
