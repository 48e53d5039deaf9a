#include "reply/tools.h"

#include "base/size.h"
#include "constraint/schema/references.h"

#include <strings.h>

enum { MOST_SCHEMAS_READ = 256 /* for one argument */ };

static const json *unwrapped(const json *value) {
    const json *function = json_get(value, "function");
    return json_is(function, JSON_OBJECT) ? function : value;
}

lq_status tools_read(arena *memory, const json *array, tool_list *tools, lq_error *error) {
    size_t count = array->type == JSON_ARRAY ? array->count : 0;
    tool *items = arena_new(memory, tool, count);
    if (!items) return fail_memory(error);
    *tools = (tool_list){.items = items};
    for (size_t i = 0; i < count; i++) {
        const json *function = unwrapped(&array->items[i]);
        const json *name = json_get(function, "name"), *strict = json_get(function, "strict");
        if (json_is(name, JSON_STRING) && name->string.size)
            items[tools->count++] = (tool){.name = name->string,
                                           .parameters = json_get(function, "parameters"),
                                           .strict = json_is(strict, JSON_BOOL) && strict->boolean};
    }
    return LQ_OK;
}

const tool *tools_find(tool_list tools, span name) {
    for (size_t i = 0; i < tools.count; i++)
        if (span_equal(tools.items[i].name, name)) return &tools.items[i];
    return NULL;
}

/* ---- The types that a schema names, as bits (1 << json_type) ---- */

typedef struct typing {
    references references;
    size_t schemas_left;
    lq_status status;
} typing;

static unsigned type_bits(const json *name) {
    static const char *const names[] = {
        [JSON_NULL] = "null",    [JSON_BOOL] = "boolean",  [JSON_INTEGER] = "integer",
        [JSON_REAL] = "number",  [JSON_STRING] = "string", [JSON_ARRAY] = "array",
        [JSON_OBJECT] = "object"};
    for (unsigned i = 0; json_is(name, JSON_STRING) && i < COUNT_OF(names); i++)
        if (span_is(name->string, names[i])) return 1U << i;
    return 0;
}

static const json *referred(typing *self, const json *schema) {
    const json *reference = json_get(schema, "$ref"), *target = NULL;
    if (json_is(reference, JSON_STRING) &&
        references_follow(&self->references, reference, &target, NULL) == LQ_ERROR_MEMORY)
        self->status = LQ_ERROR_MEMORY;
    return target;
}

/* Those of the schema itself, or if `property` is given, of that property. */
static unsigned types_in(typing *self, const json *schema, const span *property) {
    if (!json_is(schema, JSON_OBJECT) || !self->schemas_left) return 0;
    self->schemas_left--;
    unsigned types = types_in(self, referred(self, schema), property);
    for (const json *member = schema->items; member < schema->items + schema->count; member++) {
        span key = member->key;
        bool combines = span_is(key, "anyOf") || span_is(key, "oneOf") || span_is(key, "allOf");
        for (size_t i = 0; member->type == JSON_ARRAY && i < member->count; i++) {
            if (combines) types |= types_in(self, &member->items[i], property);
            if (!property && span_is(key, "type")) types |= type_bits(&member->items[i]);
            if (!property && span_is(key, "enum")) types |= 1U << member->items[i].type;
        }
        if (property) continue;
        if (span_is(key, "type")) types |= type_bits(member);
        if (span_is(key, "const")) types |= 1U << member->type;
        if (span_is(key, "nullable") && member->type == JSON_BOOL && member->boolean)
            types |= 1U << JSON_NULL;
    }
    if (!property) return types;
    const json *own = json_member(json_get(schema, "properties"), *property);
    return types | types_in(self, own ? own : json_get(schema, "additionalProperties"), NULL);
}

/* ---- Calls ---- */

static bool is_word(span text, const char *word) {
    return text.size == strlen(word) && strncasecmp(text.data, word, text.size) == 0;
}

static bool is_finite(const json *value) {
    bool contains = value->type == JSON_ARRAY || value->type == JSON_OBJECT;
    for (size_t i = 0; contains && i < value->count; i++)
        if (!is_finite(&value->items[i])) return false;
    return value->type != JSON_REAL || isfinite(value->real);
}

/* Templates write values as JSON or as Python does. A text that is none of the types stays. */
static lq_status cast(arena *memory, unsigned types, json *value) {
    span text = span_trim(value->string);
    bool takes_digits = types >> JSON_BOOL & 1 && !(types & (1U << JSON_INTEGER | 1U << JSON_REAL));
    if (is_word(text, "true") || (takes_digits && span_is(text, "1"))) text = SPAN("true");
    if (is_word(text, "false") || (takes_digits && span_is(text, "0"))) text = SPAN("false");
    if (span_is(text, "None")) text = SPAN("null");
    const json *parsed = NULL;
    lq_status status = json_parse(memory, text, &parsed, NULL);
    if (status != LQ_OK) return status == LQ_ERROR_MEMORY ? status : LQ_OK;
    if (types >> JSON_REAL & 1) types |= 1U << JSON_INTEGER;
    if (parsed->type == JSON_REAL && parsed->real == trunc(parsed->real) &&
        types >> JSON_INTEGER & 1)
        types |= 1U << JSON_REAL;
    if (parsed->type == JSON_STRING || !(types >> parsed->type & 1) || !is_finite(parsed))
        return LQ_OK;
    span key = value->key;
    *value = *parsed;
    value->key = key;
    return LQ_OK;
}

static lq_status cast_arguments(arena *memory, const tool *called, bool untyped, json *arguments) {
    json *members = arena_copy(memory, arguments->items, arguments->count, sizeof *members);
    if (!members) return LQ_ERROR_MEMORY;
    arguments->items = members;
    typing schemas = {.references = {.root = called->parameters, .memory = memory}};
    for (size_t i = 0; i < arguments->count && schemas.status == LQ_OK; i++) {
        if (members[i].type != JSON_STRING) continue;
        schemas.schemas_left = MOST_SCHEMAS_READ;
        unsigned types = types_in(&schemas, called->parameters, &members[i].key);
        if (!types && untyped) types = ~0U;
        bool is_right = !untyped && types >> JSON_STRING & 1;
        if (schemas.status == LQ_OK && !is_right) schemas.status = cast(memory, types, &members[i]);
    }
    references_free(&schemas.references);
    return schemas.status;
}

lq_status tool_call_read(arena *memory, tool_list tools, const json *value, bool untyped,
                         lq_tool_call *call) {
    const json *function = unwrapped(value), *name = json_get(function, "name");
    const tool *called = json_is(name, JSON_STRING) ? tools_find(tools, name->string) : NULL;
    if (!called) return LQ_ERROR_FORMAT;
    const json *given = json_get(function, "arguments");
    if (!given) given = json_get(function, "parameters");
    if (json_is(given, JSON_STRING)) TRY(json_parse(memory, given->string, &given, NULL));
    json arguments = given ? *given : (json){.type = JSON_OBJECT};
    if (arguments.type != JSON_OBJECT || !is_finite(&arguments)) return LQ_ERROR_FORMAT;
    TRY(cast_arguments(memory, called, untyped, &arguments));
    call->name = called->name;
    return json_to_text(memory, &arguments, &call->arguments, NULL);
}
