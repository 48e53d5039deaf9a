#include "server/structure.h"

#include "base/request_json.h"
#include "base/size.h"

/* Each kind's member of `structured_outputs`, then its parameter in vLLM and in llama.cpp. */
static const char *const names[][3] = {
    [LQ_CONSTRAINT_JSON_SCHEMA] = {"json", "guided_json", "json_schema"},
    [LQ_CONSTRAINT_REGEX] = {"regex", "guided_regex"},
    [LQ_CONSTRAINT_CHOICES] = {"choice", "guided_choice"},
    [LQ_CONSTRAINT_GRAMMAR] = {"grammar", "guided_grammar", "grammar"},
};

#define ANY_OBJECT ((json){.type = JSON_STRING, .string = SPAN("{\"type\": \"object\"}")})

static lq_status constrain(api_request *self, parameters *body, const char *name,
                           lq_constraint_kind kind, const json *given) {
    problem *why = body->why;
    if (!given) return LQ_OK;
    if (self->constraint)
        return refuse(why, name, "%s can't go with another constraint on the answer", name);
    span source;
    lq_status status = constraint_source(kind, given, name, body->scratch, &source, &why->error);
    if (status == LQ_OK)
        status =
            lq_constraint_open(self->served->model, kind, source, &self->constraint, &why->error);
    if (status != LQ_OK) why->param = span_from(name);
    self->settings.constraint = self->constraint;
    return status;
}

static lq_status take_response_format(api_request *self, parameters *body) {
    static const char name[] = "response_format";
    const json *format = NULL;
    TRY(parameters_take_object(body, name, (const char *[]){"type", "json_schema", NULL}, &format));
    const json *type = json_get(format, "type"), *wrapper = json_get(format, "json_schema");
    span word = json_is(type, JSON_STRING) ? type->string : SPAN("");
    if (!format || span_is(word, "text")) return LQ_OK;
    if (span_is(word, "json_object"))
        return constrain(self, body, name, LQ_CONSTRAINT_JSON_SCHEMA, &ANY_OBJECT);
    if (span_is(word, "json_schema") && json_get(wrapper, "schema"))
        return constrain(self, body, name, LQ_CONSTRAINT_JSON_SCHEMA, json_get(wrapper, "schema"));
    return refuse(
        body->why, name,
        "response_format must have the type text or json_object, or json_schema with a schema");
}

static lq_status take_structured_outputs(api_request *self, parameters *body) {
    static const char name[] = "structured_outputs";
    static const char *const members[] = {"json",    "regex",       "choice",
                                          "grammar", "json_object", NULL};
    const json *given = NULL;
    TRY(parameters_take_object(body, name, members, &given));
    for (lq_constraint_kind kind = 0; kind < COUNT_OF(names); kind++)
        TRY(constrain(self, body, name, kind, json_get(given, *names[kind])));
    const json *any_object = json_get(given, "json_object");
    if (any_object && any_object->type != JSON_BOOL)
        return refuse(body->why, name, "json_object must be true or false");
    if (!any_object || !any_object->boolean) return LQ_OK;
    return constrain(self, body, name, LQ_CONSTRAINT_JSON_SCHEMA, &ANY_OBJECT);
}

lq_status structure_take(api_request *self, parameters *body) {
    TRY(take_response_format(self, body));
    TRY(take_structured_outputs(self, body));
    for (lq_constraint_kind kind = 0; kind < COUNT_OF(names); kind++) {
        for (size_t i = 1; i < COUNT_OF(*names) && names[kind][i]; i++) {
            const json *given = parameters_take(body, names[kind][i]);
            bool is_blank =
                json_is(given, JSON_STRING) && !given->string.size; // llama.cpp's "none"
            if (!is_blank) TRY(constrain(self, body, names[kind][i], kind, given));
        }
    }
    return LQ_OK;
}
