/* Python's pickle format, protocols 2 to 5, read as inert data. Where Python would import a name or
 * call it, the name and the arguments are merely noted. Values may share parts and form cycles. */
#pragma once

#include "base/arena.h"

enum { PICKLE_MAX_VALUES = 1 << 22, PICKLE_MAX_STEPS = 1 << 24 };

typedef enum pickle_type {
    PICKLE_NONE,
    PICKLE_BOOL,
    PICKLE_INTEGER,
    PICKLE_HUGE, /* an integer past 64 bits, as little-endian bytes */
    PICKLE_REAL,
    PICKLE_STRING, /* may be invalid UTF-8 */
    PICKLE_BYTES,
    PICKLE_LIST, /* or a tuple or set */
    PICKLE_DICT, /* or an OrderedDict or defaultdict; keys and values alternate */
    PICKLE_NAME, /* of a class or function, such as "argparse.Namespace" */
    PICKLE_INSTANCE,
    PICKLE_REFERENCE /* to something outside the pickle, which `arguments` identifies */
} pickle_type;

typedef struct pickle {
    pickle_type type;
    union {
        int64_t integer;
        double real;
        span text;
        struct { /* an instance has items too if its class is a container */
            struct pickle **items;
            uint32_t count;
            uint32_t capacity;
        };
    };
    const struct pickle *maker;     /* an instance's class or function; a reference's forerunner */
    const struct pickle *arguments; /* what the maker would be called with */
    const struct pickle *state;     /* NULL, or what would be set afterwards: mostly attributes */
} pickle;

typedef struct pickle_file {
    const pickle *root;
    const pickle *last_reference; /* the others follow from its `maker` */
} pickle_file;

/* Takes one pickle off the front of `*bytes`. Values live in the arena and refer to the bytes. */
lq_status pickle_parse(arena *memory, span *bytes, pickle_file *parsed, lq_error *error);

static inline bool pickle_is(const pickle *value, pickle_type type) {
    return value && value->type == type;
}

/* Each of these accepts NULL or a value of another type, and then gives NULL or empty text. */
const pickle *pickle_item(const pickle *list, size_t index);
/* A dict's value or an instance's attribute, in linear time. */
const pickle *pickle_member(const pickle *value, const char *key);
span pickle_text(const pickle *value, pickle_type type);
