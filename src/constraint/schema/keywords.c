/* The keywords of drafts 4 to 2020-12 that constrain a value. As those drafts say, any other member
 * of a schema is an annotation. */
#include "constraint/schema/compiler.h"

#include "base/size.h"

typedef enum value_form {
    FORM_ANY,
    FORM_BOOLEAN,
    FORM_NUMBER,
    FORM_BOUND, /* a number, or as in draft 4 a boolean beside one */
    FORM_COUNT,
    FORM_STRING,
    FORM_ARRAY,
    FORM_NAMES,
    FORM_OBJECT,
    FORM_SCHEMA,
    FORM_ITEMS /* a schema, or as before 2020 an array of them */
} value_form;

#define NAME(literal) \
    { literal, sizeof(literal) - 1 }

static const struct {
    span name;
    keyword kind;
    unsigned types;
    value_form form;
} keywords[] = {
    {NAME("type"), KEYWORD_TYPE, TYPE_ANY, FORM_ANY},
    {NAME("properties"), KEYWORD_PROPERTIES, TYPE_OBJECT, FORM_OBJECT},
    {NAME("required"), KEYWORD_REQUIRED, TYPE_OBJECT, FORM_NAMES},
    {NAME("$ref"), KEYWORD_REF, TYPE_ANY, FORM_STRING},
    {NAME("const"), KEYWORD_CONST, TYPE_ANY, FORM_ANY},
    {NAME("enum"), KEYWORD_ENUM, TYPE_ANY, FORM_ARRAY},
    {NAME("allOf"), KEYWORD_ALL_OF, TYPE_ANY, FORM_ARRAY},
    {NAME("anyOf"), KEYWORD_ANY_OF, TYPE_ANY, FORM_ARRAY},
    {NAME("oneOf"), KEYWORD_ONE_OF, TYPE_ANY, FORM_ARRAY},
    {NAME("not"), KEYWORD_NOT, TYPE_ANY, FORM_SCHEMA},
    {NAME("if"), KEYWORD_IF, TYPE_ANY, FORM_SCHEMA},
    {NAME("minimum"), KEYWORD_MINIMUM, TYPE_NUMBER, FORM_NUMBER},
    {NAME("maximum"), KEYWORD_MAXIMUM, TYPE_NUMBER, FORM_NUMBER},
    {NAME("exclusiveMinimum"), KEYWORD_EXCLUSIVE_MINIMUM, TYPE_NUMBER, FORM_BOUND},
    {NAME("exclusiveMaximum"), KEYWORD_EXCLUSIVE_MAXIMUM, TYPE_NUMBER, FORM_BOUND},
    {NAME("multipleOf"), KEYWORD_MULTIPLE_OF, TYPE_NUMBER, FORM_NUMBER},
    {NAME("minLength"), KEYWORD_MIN_LENGTH, TYPE_STRING, FORM_COUNT},
    {NAME("maxLength"), KEYWORD_MAX_LENGTH, TYPE_STRING, FORM_COUNT},
    {NAME("pattern"), KEYWORD_PATTERN, TYPE_STRING, FORM_STRING},
    {NAME("format"), KEYWORD_FORMAT, TYPE_STRING, FORM_STRING},
    {NAME("minItems"), KEYWORD_MIN_ITEMS, TYPE_ARRAY, FORM_COUNT},
    {NAME("maxItems"), KEYWORD_MAX_ITEMS, TYPE_ARRAY, FORM_COUNT},
    {NAME("uniqueItems"), KEYWORD_UNIQUE_ITEMS, TYPE_ARRAY, FORM_BOOLEAN},
    {NAME("prefixItems"), KEYWORD_PREFIX_ITEMS, TYPE_ARRAY, FORM_ARRAY},
    {NAME("items"), KEYWORD_ITEMS, TYPE_ARRAY, FORM_ITEMS},
    {NAME("additionalItems"), KEYWORD_ADDITIONAL_ITEMS, TYPE_ARRAY, FORM_SCHEMA},
    {NAME("minProperties"), KEYWORD_MIN_PROPERTIES, TYPE_OBJECT, FORM_COUNT},
    {NAME("maxProperties"), KEYWORD_MAX_PROPERTIES, TYPE_OBJECT, FORM_COUNT},
    {NAME("patternProperties"), KEYWORD_PATTERN_PROPERTIES, TYPE_OBJECT, FORM_OBJECT},
    {NAME("additionalProperties"), KEYWORD_ADDITIONAL_PROPERTIES, TYPE_OBJECT, FORM_SCHEMA},
    {NAME("propertyNames"), KEYWORD_PROPERTY_NAMES, TYPE_OBJECT, FORM_SCHEMA},
    {NAME("dependencies"), KEYWORD_DEPENDENCIES, TYPE_OBJECT, FORM_OBJECT},
    {NAME("dependentRequired"), KEYWORD_DEPENDENCIES, TYPE_OBJECT, FORM_OBJECT},
    {NAME("dependentSchemas"), KEYWORD_DEPENDENCIES, TYPE_OBJECT, FORM_OBJECT},
    {NAME("contains"), KEYWORD_UNSUPPORTED, TYPE_ARRAY, FORM_ANY},
    {NAME("unevaluatedItems"), KEYWORD_UNSUPPORTED, TYPE_ARRAY, FORM_SCHEMA},
    {NAME("unevaluatedProperties"), KEYWORD_UNSUPPORTED, TYPE_OBJECT, FORM_SCHEMA},
    {NAME("$dynamicRef"), KEYWORD_UNSUPPORTED, TYPE_ANY, FORM_ANY},
    {NAME("$recursiveRef"), KEYWORD_UNSUPPORTED, TYPE_ANY, FORM_ANY},
    {NAME("divisibleBy"), KEYWORD_UNSUPPORTED, TYPE_NUMBER, FORM_ANY},
    {NAME("disallow"), KEYWORD_UNSUPPORTED, TYPE_ANY, FORM_ANY},
    {NAME("extends"), KEYWORD_UNSUPPORTED, TYPE_ANY, FORM_ANY},
};

static bool is_schema(const json *value) {
    return value->type == JSON_OBJECT || value->type == JSON_BOOL;
}

static bool is_finite_number(const json *value) {
    return json_is_number(value) && isfinite(json_number(value));
}

static bool holds_names(const json *value) {
    for (size_t i = 0; value->type == JSON_ARRAY && i < value->count; i++)
        if (value->items[i].type != JSON_STRING) return false;
    return value->type == JSON_ARRAY;
}

/* What the value should have been, or NULL if it is. */
static const char *unmet_form(value_form form, const json *value) {
    switch (form) {
    case FORM_ANY: break;
    case FORM_BOOLEAN: return value->type == JSON_BOOL ? NULL : "true or false";
    case FORM_NUMBER: return is_finite_number(value) ? NULL : "a number";
    case FORM_BOUND: return is_finite_number(value) || value->type == JSON_BOOL ? NULL : "a number";
    case FORM_COUNT:
        return type_bit(value) == TYPE_INTEGER && json_number(value) >= 0
                   ? NULL
                   : "a whole number that is not negative";
    case FORM_STRING: return value->type == JSON_STRING ? NULL : "a string";
    case FORM_ARRAY: return value->type == JSON_ARRAY ? NULL : "an array";
    case FORM_NAMES: return holds_names(value) ? NULL : "an array of names";
    case FORM_OBJECT: return value->type == JSON_OBJECT ? NULL : "an object";
    case FORM_SCHEMA: return is_schema(value) ? NULL : "a schema";
    case FORM_ITEMS: return is_schema(value) || value->type == JSON_ARRAY ? NULL : "a schema";
    }
    return NULL;
}

static bool follow_reference(schema_compiler *self, fact *read) {
    const json *member = read->value;
    lq_status status = references_follow(&self->references, member, &read->value, self->error);
    self->status = in_context(self->error, status, "'$ref'");
    size_t work = self->references.work;
    self->references.work = 0;
    return schema_spend(self, work / 2);
}

/* Rewrites the forms of older drafts as today's. */
static bool modernize(schema_compiler *self, fact *read) {
    const json *value = read->value;
    bool is_true = value->type == JSON_BOOL && value->boolean;
    bool allows_all = is_true || (value->type == JSON_OBJECT && !value->count);
    switch (read->kind) {
    case KEYWORD_REF: return follow_reference(self, read);
    case KEYWORD_EXCLUSIVE_MINIMUM:
    case KEYWORD_EXCLUSIVE_MAXIMUM:
        if (value->type != JSON_BOOL) return true;
        read->value =
            json_get(read->schema, read->kind == KEYWORD_EXCLUSIVE_MINIMUM ? "minimum" : "maximum");
        return is_true && is_finite_number(read->value);
    case KEYWORD_UNIQUE_ITEMS: return is_true;
    case KEYWORD_ITEMS:
        if (value->type == JSON_ARRAY) read->kind = KEYWORD_PREFIX_ITEMS;
        return !allows_all;
    case KEYWORD_ADDITIONAL_ITEMS:
        return !allows_all && json_is(json_get(read->schema, "items"), JSON_ARRAY);
    case KEYWORD_ADDITIONAL_PROPERTIES:
    case KEYWORD_PROPERTY_NAMES: return !allows_all;
    case KEYWORD_IF: return json_get(read->schema, "then") || json_get(read->schema, "else");
    default: return true;
    }
}

bool keyword_read(schema_compiler *self, const json *schema, const json *member, fact *read) {
    if (!schema_spend(self, 8)) return false;
    for (size_t i = 0; i < COUNT_OF(keywords); i++) {
        if (!span_equal(member->key, keywords[i].name)) continue;
        const char *wanted = unmet_form(keywords[i].form, member);
        if (wanted) return schema_fail(self, member, "must be %s", wanted);
        *read = (fact){.kind = keywords[i].kind,
                       .types = keywords[i].types,
                       .value = member,
                       .schema = schema};
        return modernize(self, read);
    }
    return false;
}

unsigned types_named(schema_compiler *self, const json *member) {
    static const struct {
        const char *name;
        unsigned types;
    } known[] = {{"string", TYPE_STRING},   {"object", TYPE_OBJECT}, {"array", TYPE_ARRAY},
                 {"integer", TYPE_INTEGER}, {"number", TYPE_NUMBER}, {"boolean", TYPE_BOOLEAN},
                 {"null", TYPE_NULL}};
    bool listed = member->type == JSON_ARRAY;
    unsigned types = 0;
    for (size_t i = 0; i < (listed ? member->count : 1) && schema_spend(self, 2); i++) {
        const json *name = listed ? &member->items[i] : member;
        if (name->type != JSON_STRING) return schema_fail(self, member, "must hold names of types");
        size_t k = 0;
        while (k < COUNT_OF(known) && !span_is(name->string, known[k].name)) k++;
        if (k == COUNT_OF(known))
            return schema_fail(self, member, "has the unknown type '%.*s'",
                               SPAN_ARGS(name->string));
        types |= known[k].types;
    }
    return types;
}

unsigned type_bit(const json *value) {
    switch (value->type) {
    case JSON_NULL: return TYPE_NULL;
    case JSON_BOOL: return TYPE_BOOLEAN;
    case JSON_INTEGER: return TYPE_INTEGER;
    case JSON_REAL:
        return !isfinite(value->real)              ? 0
               : value->real == trunc(value->real) ? TYPE_INTEGER
                                                   : TYPE_FRACTION;
    case JSON_STRING: return TYPE_STRING;
    case JSON_ARRAY: return TYPE_ARRAY;
    case JSON_OBJECT: break;
    }
    return TYPE_OBJECT;
}

bool values_equal(schema_compiler *self, const json *a, const json *b) {
    if (!b || !schema_spend(self, 1) || type_bit(a) != type_bit(b)) return false;
    if (a->type == JSON_INTEGER && b->type == JSON_INTEGER) return a->integer == b->integer;
    if (json_is_number(a)) return json_number(a) == json_number(b);
    if (a->type == JSON_STRING)
        return schema_spend(self, a->string.size / 32) && span_equal(a->string, b->string);
    if (a->type == JSON_NULL || a->type == JSON_BOOL) return !a->type || a->boolean == b->boolean;
    for (size_t i = 0; a->count == b->count && i < a->count; i++) {
        const json *other = a->type == JSON_ARRAY ? &b->items[i] : json_member(b, a->items[i].key);
        if (!schema_spend(self, a->type == JSON_ARRAY ? 0 : b->count) ||
            !values_equal(self, &a->items[i], other))
            return false;
    }
    return a->count == b->count;
}

bool fact_lists(schema_compiler *self, const fact *listing, const json *value) {
    json listed = listed_values(listing);
    for (size_t i = 0; i < listed.count && schema_spend(self, 1); i++)
        if (values_equal(self, &listed.items[i], value)) return true;
    return false;
}
