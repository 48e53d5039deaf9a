/* Command-line options, declared in tables that both the parser and --help read. */
#pragma once

#include "base/array.h"
#include "base/json.h"

typedef ARRAY(lq_text) text_list;

/* Exactly one target is set, and it decides how the value is read. A target keeps its initial
 * value unless the option is given. */
typedef struct option {
    const char *names; /* "seq-length|max-seq-length": the name, then any aliases */
    const char *value; /* "N", for the help; NULL for a switch; "a|b|c" for a choice */
    const char *help;
    const char *mistaken_for;   /* "a|b": names that are refused, with this one as the suggestion */
    const char *const *choices; /* in place of `value`, for a choice whose words are in a table */

    /* A setting of a request, by its name in base/request_fields.h, which knows its type, its
     * offset and any choices. So the command line and each row can fill a request of their own. */
    const char *field;
    bool negated; /* the switch clears that field */

    bool *sets;   /* to true */
    bool *clears; /* to false */
    const char **string;
    size_t *size;
    size_t *bytes; /* may have a unit: 512M, 2GiB */
    int64_t *integer;
    unsigned *choice; /* becomes `min` plus the index of the word, so it can be an enum */
    text_list *texts; /* one more each time that the option is given */

    double min;       /* of a number; 0 unless set */
    double max;       /* 0: no limit */
    bool names_model; /* when this is given, no positional argument is MODEL */
    bool incidental;  /* it changes no row's result, so a resumed job may change it */
} option;

struct invocation;

typedef struct option_group {
    const char *title;
    const option *options;             /* ends with a zeroed one */
    const struct option_group *brings; /* another group that a command with this one has too */
    /* If not NULL, runs before the command: checks the options together, and draws conclusions. */
    lq_status (*settle)(struct invocation *call, lq_error *error);
} option_group;

typedef struct given_option {
    const option *entry;
    const char *value; /* NULL for a switch */
} given_option;

typedef ARRAY(given_option) given_options;

/* Where the options with a `field` go. */
typedef struct request_target {
    lq_request *request;
    arena *memory; /* for its texts and lists */
} request_target;

typedef struct arguments {
    given_options given; /* the caller frees it, even after a failure */
    char **positionals;
    size_t count;
    bool model_named;
    bool help;
} arguments;

/* `groups` ends with NULL. Moves the positional arguments to the front of `words`. Every failure
 * is LQ_ERROR_ARGUMENT. */
lq_status options_parse(const option_group *const *groups, char **words, size_t count,
                        request_target target, arguments *parsed, lq_error *error);
/* The option of this name, or NULL. */
const option *option_find(const option_group *group, span name);
/* Sets an option's `field` from JSON: a boolean for a switch, and one value or an array for a
 * list. */
lq_status option_set_json(const option *entry, const json *value, request_target target,
                          lq_error *error);
/* Lists the `common` options, and then the rest by their groups' titles, but for the `unlisted`.
 * Both are first names, as "a|b", or NULL. */
void options_describe(const option_group *const *groups, const char *common, const char *unlisted,
                      buffer *out);

/* Finds the name that someone who typed `word` most likely meant. */
typedef struct suggestion {
    span word;
    span best; /* empty if nothing came close */
    size_t distance;
} suggestion;

void suggestion_consider(suggestion *search, span name);
