/* How a value can fail a schema, which `not`, `oneOf` and `if` need. */
#include "constraint/schema/compiler.h"

enum { DEEPEST_PROBE = 3 };

/* ---- Seeing cheaply that a shape has no value ---- */

typedef struct probe {
    shape_visitor visitor;
    size_t depth;
    unsigned types; /* that may have a value */
} probe;

static unsigned possible_types(schema_compiler *self, shape given, size_t depth);

static unsigned listed_types(schema_compiler *self, const outline *given) {
    for (size_t i = 0; i < given->count; i++) {
        const fact *listing = given->facts[i];
        if (!fact_is_listing(listing) || listing->negated) continue;
        json listed = listed_values(listing);
        unsigned types = 0;
        for (size_t k = 0; k < listed.count && schema_spend(self, 1); k++) {
            const json *value = &listed.items[k];
            if (type_bit(value) & ~types && outline_admits(self, given, listing, value))
                types |= type_bit(value);
        }
        return types;
    }
    return TYPE_ANY;
}

static bool may_have_property(schema_compiler *self, const outline *given, span name,
                              size_t depth) {
    claim_list claims = {0};
    shape value = {.types = TYPE_ANY};
    property_claims(self, given, name, &claims);
    for (size_t i = 0; i < claims.count; i++)
        shape_add_claim(self, &value, claims.items[i].kind, claims.items[i].subject);
    // One claim alone is seldom impossible, and may be large.
    bool compares = claims.count > 1;
    array_free(&claims);
    return value.types && (!compares || possible_types(self, value, depth + 1));
}

static void visit_probed(schema_compiler *self, shape_visitor *visitor, shape whole) {
    probe *asked = (probe *)visitor;
    outline given;
    if (!(whole.types & ~asked->types) || !shape_outline(self, whole, &given)) return;
    unsigned types = whole.types & listed_types(self, &given);
    for (size_t i = 0; asked->depth < DEEPEST_PROBE && types & TYPE_OBJECT && i < given.count; i++)
        if (given.facts[i]->kind == FACT_PRESENT &&
            !may_have_property(self, &given, given.facts[i]->value->key, asked->depth))
            types &= ~TYPE_OBJECT;
    asked->types |= types;
}

static unsigned possible_types(schema_compiler *self, shape given, size_t depth) {
    probe asked = {.visitor = {.visit = visit_probed, .probes = true}, .depth = depth};
    shape_resolve(self, given, &asked.visitor);
    return asked.types;
}

unsigned shape_overlap(schema_compiler *self, shape given, const json *schema) {
    given.open_choices = 0;
    shape_add_claim(self, &given, CLAIM_SATISFIES, schema);
    return possible_types(self, given, 0);
}

/* ---- A value fails a schema if it fails any one keyword ---- */

static void resolve_with(schema_compiler *self, shape way, claim first, claim second,
                         shape_visitor *visitor) {
    shape_add_claim(self, &way, first.kind, first.subject);
    if (second.subject) shape_add_claim(self, &way, second.kind, second.subject);
    shape_resolve(self, way, visitor);
}

static claim satisfies(const json *schema) {
    return (claim){.subject = schema, .kind = CLAIM_SATISFIES};
}

static claim fails(const json *schema) {
    return (claim){.subject = schema, .kind = CLAIM_FAILS};
}

static void fail_alternatives(schema_compiler *self, shape given, fact read,
                              shape_visitor *visitor) {
    const json *all = read.value->items;
    size_t count = read.value->count;
    shape none = given;
    for (size_t i = 0; i < count; i++) shape_add_claim(self, &none, CLAIM_FAILS, &all[i]);
    shape_resolve(self, none, visitor);
    for (size_t i = 0; read.kind == KEYWORD_ONE_OF && i < count && schema_spend(self, i); i++) {
        shape first = given;
        shape_add_claim(self, &first, CLAIM_SATISFIES, &all[i]);
        for (size_t k = 0; k < i; k++)
            if (shape_overlap(self, first, &all[k]))
                resolve_with(self, first, satisfies(&all[k]), (claim){0}, visitor);
    }
}

static void fail_each_member(schema_compiler *self, shape given, fact read,
                             shape_visitor *visitor) {
    for (size_t i = 0; i < read.value->count && schema_spend(self, 1); i++) {
        const json *member = &read.value->items[i];
        shape way = given;
        if (read.kind == KEYWORD_ALL_OF) {
            shape_add_claim(self, &way, CLAIM_FAILS, member);
        } else if (read.kind == KEYWORD_REQUIRED) {
            shape_add_name(self, &way, FACT_ABSENT, member->string);
        } else {
            shape_add_name(self, &way, FACT_PRESENT, member->key);
            shape_add_fact(
                self, &way,
                (fact){.kind = FACT_PROPERTY_FAILS, .types = TYPE_OBJECT, .value = member});
        }
        if (read.kind == KEYWORD_ALL_OF || possible_types(self, way, DEEPEST_PROBE - 1))
            shape_resolve(self, way, visitor);
    }
}

static void fail_keyword(schema_compiler *self, shape given, fact read, shape_visitor *visitor) {
    given.types &= read.kind == KEYWORD_TYPE ? ~types_named(self, read.value) : read.types;
    if (!given.types) return;
    const json *then = json_get(read.schema, "then"), *otherwise = json_get(read.schema, "else");
    switch (read.kind) {
    case KEYWORD_TYPE: shape_resolve(self, given, visitor); break;
    case KEYWORD_REF: resolve_with(self, given, fails(read.value), (claim){0}, visitor); break;
    case KEYWORD_NOT: resolve_with(self, given, satisfies(read.value), (claim){0}, visitor); break;
    case KEYWORD_IF:
        if (then) resolve_with(self, given, satisfies(read.value), fails(then), visitor);
        if (otherwise) resolve_with(self, given, fails(read.value), fails(otherwise), visitor);
        break;
    case KEYWORD_ANY_OF:
    case KEYWORD_ONE_OF: fail_alternatives(self, given, read, visitor); break;
    case KEYWORD_ALL_OF:
    case KEYWORD_REQUIRED:
    case KEYWORD_PROPERTIES: fail_each_member(self, given, read, visitor); break;
    case KEYWORD_CONST:
    case KEYWORD_ENUM:
    case KEYWORD_MINIMUM:
    case KEYWORD_MAXIMUM:
    case KEYWORD_EXCLUSIVE_MINIMUM:
    case KEYWORD_EXCLUSIVE_MAXIMUM:
    case KEYWORD_MULTIPLE_OF:
    case KEYWORD_MIN_LENGTH:
    case KEYWORD_MAX_LENGTH:
    case KEYWORD_PATTERN:
    case KEYWORD_MIN_ITEMS:
    case KEYWORD_MAX_ITEMS:
    case KEYWORD_MIN_PROPERTIES:
    case KEYWORD_MAX_PROPERTIES:
        read.negated = true;
        shape_add_fact(self, &given, read);
        shape_resolve(self, given, visitor);
        break;
    default:
        schema_fail(self, read.value,
                    "is not supported under 'not' or 'if', or in a 'oneOf' whose alternatives may "
                    "overlap: try 'anyOf'");
    }
}

void shape_resolve_failing(schema_compiler *self, shape given, const json *schema,
                           shape_visitor *visitor) {
    fact read;
    for (size_t i = 0; i < schema->count && schema_spend(self, schema->count); i++)
        if (keyword_read(self, schema, &schema->items[i], &read))
            fail_keyword(self, given, read, visitor);
}
