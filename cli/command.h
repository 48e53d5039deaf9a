/* A command is one file, commands/NAME.c, that defines `const command NAME_command`.
 *
 * Its `run` returns a status and leaves the printing of the error to main, which exits with 2 for
 * LQ_ERROR_ARGUMENT, 1 for any other failure, and 3 if rows were skipped. */
#pragma once

#include "options/options.h"

enum { COMMAND_MAX_GROUPS = 16 };

/* For `unlisted`. */
#define OF_CLASSIFIERS "task|label-column|prefix-dir"
#define OF_DECODERS "cache-size|no-prefix-reuse|no-speculation"

/* A model or tokenizer on this machine, and which of its parts are used: see base/model_files.h. */
typedef struct located_model {
    const char *path;
    unsigned parts;
} located_model;

/* One run of a command. */
typedef struct invocation {
    arena memory; /* lasts until the command ends */
    const char *name;
    given_options given;
    lq_request request; /* as the options with a `field` left it: see request_from_options */
    ARRAY(located_model) sources; /* those located so far */
    const char *model;            /* MODEL as it was typed, or NULL: see source.h */
    buffer factory_files;         /* the paths that --config led to, each followed by a NUL */
    char *const *texts;
    size_t text_count;
    size_t skipped; /* bad rows passed over under --on-error skip */
} invocation;

typedef struct command {
    const char *usage;   /* "MODEL [TEXT...]" */
    const char *summary; /* one line, for the list of commands */
    const char *example; /* what follows "loquo NAME " */
    /* Options by their first names, as "a|b". The help begins with the first, which most people
     * need, and leaves out the second, which come with a group and don't apply here. */
    const char *common;
    const char *unlisted;
    bool model_optional;
    bool takes_no_model;
    bool takes_text;
    /* Besides stats_options, and source_options if it takes a model. */
    const option_group *groups[COMMAND_MAX_GROUPS];
    lq_status (*run)(invocation *call, lq_error *error);
} command;
