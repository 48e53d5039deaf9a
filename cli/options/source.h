/* Turns MODEL into a path on this machine. */
#pragma once

#include "command.h"

#include "base/model_files.h"

/* --model, --revision, --subfolder, --tokenizer-path and --prefix-dir */
extern const option_group source_options;
extern struct source_settings {
    const char *model;
    const char *revision;
    const char *subfolder;
    const char *tokenizer;
    const char *prefix_dir;
    bool refresh;          /* ask the hub for its latest files, even if the cache has some */
    bool any_architecture; /* a hub model's weights are of use even if loquo can't run them */
} source_settings;

/* Locates MODEL, which is a path or else a hub name, at --revision. The path lives in
 * `call->memory`. If it is an adapter, its base is fetched too. */
lq_status locate_model(invocation *call, unsigned parts, const char **path, lq_error *error);
/* Likewise for an adapter's weights and any other parts, without its base. */
lq_status locate_adapter(invocation *call, const char *name, unsigned parts, const char **path,
                         lq_error *error);
/* Likewise for a draft model. No result depends on it, so it is not among the call's sources. */
lq_status locate_draft(invocation *call, const char *name, unsigned parts, const char **path,
                       lq_error *error);
/* Locates --tokenizer-path if it was given, and otherwise MODEL's tokenizer. */
lq_status locate_tokenizer(invocation *call, const char **path, lq_error *error);
