#include "base/json.h"

const json *json_member(const json *object, span key) {
    if (!json_is(object, JSON_OBJECT)) return NULL;
    for (size_t i = object->count; i-- > 0;)
        if (span_equal(object->items[i].key, key)) return &object->items[i];
    return NULL;
}

const json *json_get(const json *object, const char *key) {
    const json *member = json_member(object, span_from(key));
    return json_is(member, JSON_NULL) ? NULL : member;
}

const char *json_type_name(json_type type) {
    static const char *const names[] = {"null",     "true or false", "an integer", "a number",
                                        "a string", "a list",        "an object"};
    return names[type];
}

lq_status json_expect(const json *value, json_type type, const char *what, lq_error *error) {
    if (!value) return fail(error, LQ_ERROR_FORMAT, "%s is missing", what);
    if (value->type == type || (type == JSON_REAL && value->type == JSON_INTEGER)) return LQ_OK;
    return fail(error, LQ_ERROR_FORMAT, "%s must be %s, not %s", what, json_type_name(type),
                json_type_name(value->type));
}

lq_status json_read_bool(const json *object, const char *key, bool *value, lq_error *error) {
    const json *member = json_get(object, key);
    if (!member) return LQ_OK;
    TRY(json_expect(member, JSON_BOOL, key, error));
    *value = member->boolean;
    return LQ_OK;
}

lq_status json_read_integer(const json *object, const char *key, int64_t *value, lq_error *error) {
    const json *member = json_get(object, key);
    if (!member) return LQ_OK;
    bool whole = member->type == JSON_REAL && fabs(member->real) < 0x1p53 &&
                 member->real == floor(member->real);
    if (!whole) TRY(json_expect(member, JSON_INTEGER, key, error));
    *value = whole ? (int64_t)member->real : member->integer;
    return LQ_OK;
}

lq_status json_read_number(const json *object, const char *key, double *value, lq_error *error) {
    const json *member = json_get(object, key);
    if (!member) return LQ_OK;
    TRY(json_expect(member, JSON_REAL, key, error));
    *value = json_number(member);
    return LQ_OK;
}

lq_status json_read_string(const json *object, const char *key, span *value, lq_error *error) {
    const json *member = json_get(object, key);
    if (!member) return LQ_OK;
    TRY(json_expect(member, JSON_STRING, key, error));
    *value = member->string;
    return LQ_OK;
}
