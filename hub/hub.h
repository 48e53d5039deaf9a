/* Models by their Hugging Face Hub name, for the command and the Python module. Any thread may call
 * these, and they print nothing. */
#pragma once

#include "loquo.h"

/* Either call may be NULL. Both come on the caller's thread. */
typedef struct hub_listener {
    void *user;
    /* Comes several times a second while the network is used. `file` is NULL if there is nothing to
     * show. If it gives false, the call ends with LQ_CANCELLED. */
    bool (*progress)(void *user, const char *file, size_t done, size_t size);
    void (*notice)(void *user, const char *text);
} hub_listener;

/* Which token is sent, unless one is given. */
typedef enum hub_login {
    HUB_LOGIN_IF_ALLOWED, /* the stored one, unless HF_HUB_DISABLE_IMPLICIT_TOKEN is set */
    HUB_LOGIN_REQUIRED,
    HUB_LOGIN_NEVER
} hub_login;

/* All but the name may be zero. */
typedef struct hub_request {
    const char *name;     /* "owner/name", perhaps with a GGUF variant after a colon */
    const char *revision; /* NULL: main */
    const char *subfolder;
    bool tokenizer; /* the parts that are wanted; configs come with either */
    bool weights;
    bool adapter; /* an adapter's weights, and not those of any model beside it */
    bool runs;    /* refuse, before fetching its weights, a model that can't be opened */
    bool refresh; /* follow the revision to its latest commit, even if the cache has another */

    /* These overrule the environment. */
    const char *cache;
    const char *token;
    hub_login login;
    bool offline;

    hub_listener listener;
} hub_request;

/* Whether it could be a model's name, rather than a path that doesn't exist. */
bool hub_is_name(const char *name);
/* Downloads whatever the cache lacks. The caller frees the model's `*path` with lq_free. */
lq_status hub_locate(const hub_request *request, char **path, lq_error *error);
/* If `path` is an adapter, does the same for the model that it names, with the request's parts and
 * settings. `*base` is NULL if it is none, or if only a tokenizer is wanted and it has its own. */
lq_status hub_locate_base(const hub_request *request, const char *path, char **base,
                          lq_error *error);
