/* The GLUE tasks, and SQuAD's questions: how their files are laid out, and how they are scored. */
#pragma once

#include "base/error.h"
#include "base/span.h"

typedef enum column_role { COLUMN_TEXT, COLUMN_PAIR, COLUMN_LABEL, COLUMN_ROLES } column_role;

enum { GLUE_MOST_CLASSES = 3 };

typedef struct glue_task {
    const char *name;
    const char *headings[COLUMN_ROLES]; /* NULL where there is no such column */
    size_t width;                       /* of its dev.tsv */
    size_t columns[COLUMN_ROLES];       /* their places there */
    size_t class_count;                 /* 1 for regression */
    const char *classes[GLUE_MOST_CLASSES];
    bool headless;
    bool f1;
    bool matthews;
} glue_task;

/* Ends with a NULL name. Of two tasks whose headings both fit a header, the first is meant. */
extern const glue_task glue_tasks[];

/* Ignores case and punctuation. A NULL name gives NULL. */
lq_status glue_find(const char *name, const glue_task **task, lq_error *error);
/* Whether two names are equal, apart from ASCII case, spaces, hyphens and underscores. */
bool names_match(span a, span b);
