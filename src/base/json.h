/* JSON as an immutable tree in an arena, parsed as Python's json module would: NaN and Infinity are
 * numbers, members keep their order, and the last of two equal keys wins. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"

enum { JSON_MAX_DEPTH = 128, JSON_MAX_VALUES = 6000000, JSON_MAX_FILE = 256 << 20 };

typedef enum json_type {
    JSON_NULL,
    JSON_BOOL,
    JSON_INTEGER, /* fits int64_t */
    JSON_REAL,    /* any other number */
    JSON_STRING,
    JSON_ARRAY,
    JSON_OBJECT
} json_type;

typedef struct json {
    json_type type;
    span key; /* of an object's member; followed by a NUL */
    union {
        bool boolean;
        int64_t integer;
        struct {
            double real;
            const char *spelling; /* as written, which keeps a huge integer whole; may be NULL */
        };
        span string; /* valid UTF-8, followed by a NUL */
        struct {     /* an array's items or an object's members */
            const struct json *items;
            size_t count;
        };
    };
} json;

/* The tree lives in the arena and does not refer to `text`. Bad JSON is LQ_ERROR_FORMAT. */
lq_status json_parse(arena *memory, span text, const json **root, lq_error *error);
/* The same for a file, whose path then begins any error. */
lq_status json_load(arena *memory, const char *path, const json **root, lq_error *error);
/* Loads `name` in `folder`, which must hold an object. Gives NULL if there is no such file. */
lq_status json_load_optional(arena *memory, const char *folder, const char *name, const json **root,
                             lq_error *error);

/* An object's member, in linear time. NULL if it is absent, or `object` is NULL or no object. */
const json *json_member(const json *object, span key);
/* The same, but a null member counts as absent too. */
const json *json_get(const json *object, const char *key);

static inline bool json_is(const json *value, json_type type) {
    return value && value->type == type;
}

static inline bool json_is_number(const json *value) {
    return json_is(value, JSON_INTEGER) || json_is(value, JSON_REAL);
}

static inline double json_number(const json *number) {
    return number->type == JSON_INTEGER ? (double)number->integer : number->real;
}

/* "a string", "an object", ... for messages. */
const char *json_type_name(json_type type);
/* Fails with LQ_ERROR_FORMAT, naming `what`, unless the value is there and has this type. */
lq_status json_expect(const json *value, json_type type, const char *what, lq_error *error);

/* Optional members. An absent or null one leaves `*value` alone; another type fails by name. */
lq_status json_read_bool(const json *object, const char *key, bool *value, lq_error *error);
lq_status json_read_integer(const json *object, const char *key, int64_t *value, lq_error *error);
lq_status json_read_number(const json *object, const char *key, double *value, lq_error *error);
lq_status json_read_string(const json *object, const char *key, span *value, lq_error *error);

/* Writers, spaced as Python's json.dumps, with non-ASCII text left as it is. */
void json_write(buffer *out, const json *value);
void json_write_string(buffer *out, span text); /* invalid UTF-8 becomes U+FFFD */
void json_write_double(buffer *out, double value);
void json_write_float(buffer *out, float value);
void json_write_floats(buffer *out, const float *values, size_t count);
void json_write_ids(buffer *out, const int32_t *ids, size_t count);
/* Writes a value into the arena, followed by a NUL. */
lq_status json_to_text(arena *memory, const json *value, span *text, lq_error *error);
/* Begins a member of the object being written: a comma unless it is the first, and the key. */
void json_write_key(buffer *out, const char *key);
void json_write_span_key(buffer *out, span key);
/* The same, and then a string, or null if its data is NULL. */
void json_write_member(buffer *out, const char *key, span text);
