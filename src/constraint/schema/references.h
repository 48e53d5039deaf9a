/* What each `$ref` of a schema refers to. Nothing is fetched: a reference leads to a place in the
 * same document, by a JSON Pointer, an `$id` or an `$anchor`. */
#pragma once

#include "base/array.h"
#include "base/json.h"
#include "base/map.h"

/* Set `root` and `memory`, and zero the rest. */
typedef struct references {
    const json *root;
    arena *memory;
    size_t work; /* bytes copied and members read; its owner may reset this */
    bool indexed;
    map resources; /* schemas by their URI, which for an anchor has a fragment */
    map bases;     /* for each `$ref` member, by its address: the URI that it is relative to */
    map targets;   /* likewise, for those that have been followed: where they led */
} references;

/* `member` is a `$ref` with a string. One that leads nowhere is LQ_ERROR_INPUT, and gives NULL. */
lq_status references_follow(references *self, const json *member, const json **target,
                            lq_error *error);
void references_free(references *self);
