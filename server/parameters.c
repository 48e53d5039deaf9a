#include "server/parameters.h"

lq_status parameters_open(parameters *self, span body, arena *scratch, problem *why) {
    *self = (parameters){.scratch = scratch, .why = why};
    lq_status status = json_parse(scratch, body, &self->object, &why->error);
    if (status != LQ_OK && status != LQ_ERROR_MEMORY) status = why->error.status = LQ_ERROR_INPUT;
    TRY(in_context(&why->error, status, "the body"));
    if (self->object->type != JSON_OBJECT)
        return refuse(why, NULL, "the body must be a JSON object, not %s",
                      json_type_name(self->object->type));
    self->taken = arena_new(scratch, bool, self->object->count + 1);
    return self->taken ? LQ_OK : fail_memory(&why->error);
}

static lq_status check_taken(parameters *self, size_t index) {
    const json *member = &self->object->items[index];
    if (self->taken[index] || member->type == JSON_NULL) return LQ_OK;
    self->why->code = "unsupported_parameter";
    return refuse(self->why, member->key.data, "the parameter '%.*s' is not supported",
                  SPAN_ARGS(member->key));
}

lq_status parameters_finish(parameters *self) {
    for (size_t i = 0; i < self->object->count; i++) TRY(check_taken(self, i));
    return LQ_OK;
}

lq_status parameters_forbid(parameters *self, const char *name) {
    for (size_t i = 0; i < self->object->count; i++)
        if (span_is(self->object->items[i].key, name)) TRY(check_taken(self, i));
    return LQ_OK;
}

void parameters_blame(parameters *self) {
    const char *mark = strchr(self->why->error.message, '`');
    const json *member =
        mark ? json_member(self->object, (span){mark + 1, strcspn(mark + 1, "`")}) : NULL;
    if (member) self->why->param = member->key;
}

const json *parameters_take(parameters *self, const char *name) {
    for (size_t i = 0; i < self->object->count; i++)
        self->taken[i] |= span_is(self->object->items[i].key, name);
    return json_get(self->object, name);
}

lq_status parameters_take_typed(parameters *self, const char *name, json_type type,
                                const json **value) {
    const json *given = parameters_take(self, name);
    if (given && given->type != type)
        return refuse(self->why, name, "%s must be %s, not %s", name, json_type_name(type),
                      json_type_name(given->type));
    if (given) *value = given;
    return LQ_OK;
}

lq_status parameters_take_object(parameters *self, const char *name, const char *const *known,
                                 const json **value) {
    TRY(parameters_take_typed(self, name, JSON_OBJECT, value));
    for (size_t i = 0; *value && i < (*value)->count; i++) {
        const json *member = &(*value)->items[i];
        const char *const *key = known;
        while (*key && !span_is(member->key, *key)) key++;
        if (*key || member->type == JSON_NULL || (member->type == JSON_BOOL && !member->boolean))
            continue;
        self->why->code = "unsupported_parameter";
        return refuse(self->why, name, "%s.%.*s is not supported", name, SPAN_ARGS(member->key));
    }
    return LQ_OK;
}

lq_status parameters_take_bool(parameters *self, const char *name, bool *value) {
    const json *given = NULL;
    TRY(parameters_take_typed(self, name, JSON_BOOL, &given));
    if (given) *value = given->boolean;
    return LQ_OK;
}

lq_status parameters_take_string(parameters *self, const char *name, span *value) {
    const json *given = NULL;
    TRY(parameters_take_typed(self, name, JSON_STRING, &given));
    if (given) *value = given->string;
    return LQ_OK;
}

lq_status parameters_take_integer(parameters *self, const char *name, int64_t least, int64_t most,
                                  int64_t *value) {
    const json *given = parameters_take(self, name);
    if (!given) return LQ_OK;
    if (given->type != JSON_INTEGER || given->integer < least || given->integer > most)
        return refuse(self->why, name, "%s must be an integer from %lld to %lld", name,
                      (long long)least, (long long)most);
    *value = given->integer;
    return LQ_OK;
}
