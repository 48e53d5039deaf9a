/* Gathers keywords into shapes, and makes their choices. */
#include "constraint/schema/compiler.h"

enum { DEEPEST = 200 };

static const fact *link_fact(schema_compiler *self, const fact *earlier, fact added) {
    fact *made = schema_alloc(self, 1, sizeof *made);
    if (!made) return earlier;
    *made = added;
    made->earlier = earlier;
    return made;
}

void shape_add_fact(schema_compiler *self, shape *to, fact added) {
    if (to->types & added.types) to->facts = link_fact(self, to->facts, added);
}

static void add_choice(schema_compiler *self, shape *to, keyword kind, const json *value,
                       const json *schema) {
    to->choices =
        link_fact(self, to->choices, (fact){.kind = kind, .value = value, .schema = schema});
    to->open_choices++;
}

void shape_add_name(schema_compiler *self, shape *to, keyword kind, span name) {
    json *named = schema_alloc(self, 1, sizeof *named);
    if (!named) return;
    named->key = name;
    shape_add_fact(self, to, (fact){.kind = kind, .types = TYPE_OBJECT, .value = named});
}

static void add_names(schema_compiler *self, shape *to, const json *names) {
    for (size_t i = 0; to->types & TYPE_OBJECT && i < names->count; i++) {
        if (names->items[i].type == JSON_STRING)
            shape_add_name(self, to, FACT_PRESENT, names->items[i].string);
        else
            schema_fail(self, names, "must be an array of names");
    }
}

static void add_keyword(schema_compiler *self, shape *to, fact read) {
    const json *value = read.value;
    switch (read.kind) {
    case KEYWORD_TYPE: to->types &= types_named(self, value); break;
    case KEYWORD_REQUIRED: add_names(self, to, value); break;
    case KEYWORD_REF: shape_add_claim(self, to, CLAIM_SATISFIES, value); break;
    case KEYWORD_NOT: shape_add_claim(self, to, CLAIM_FAILS, value); break;
    case KEYWORD_ALL_OF:
        for (size_t i = 0; i < value->count; i++)
            shape_add_claim(self, to, CLAIM_SATISFIES, &value->items[i]);
        break;
    case KEYWORD_ANY_OF:
    case KEYWORD_ONE_OF:
    case KEYWORD_IF: add_choice(self, to, read.kind, value, read.schema); break;
    case KEYWORD_DEPENDENCIES:
        for (size_t i = 0; i < value->count; i++)
            add_choice(self, to, read.kind, &value->items[i], read.schema);
        break;
    default: shape_add_fact(self, to, read);
    }
}

static bool descend(schema_compiler *self) {
    if (self->depth == DEEPEST)
        schema_fail(self, NULL,
                    "it refers to itself with no array or object between, or one value has more "
                    "than %d choices and references",
                    DEEPEST);
    if (!schema_spend(self, 4)) return false;
    self->depth++;
    return true;
}

void shape_add_claim(schema_compiler *self, shape *to, claim_kind kind, const json *subject) {
    if (kind == CLAIM_EQUALS) {
        shape_add_fact(self, to,
                       (fact){.kind = KEYWORD_CONST, .types = TYPE_ANY, .value = subject});
    } else if (subject->type == JSON_BOOL) {
        if (subject->boolean == (kind == CLAIM_FAILS)) to->types = 0;
    } else if (subject->type != JSON_OBJECT) {
        schema_fail(self, NULL, "a schema must be an object, not %s",
                    json_type_name(subject->type));
    } else if (kind == CLAIM_FAILS) {
        add_choice(self, to, KEYWORD_NOT, subject, NULL);
    } else if (descend(self)) {
        fact read;
        for (size_t i = 0; i < subject->count; i++)
            if (keyword_read(self, subject, &subject->items[i], &read)) add_keyword(self, to, read);
        self->depth--;
    }
}

static void resolve_alternatives(schema_compiler *self, shape given, const fact *choice,
                                 shape_visitor *visitor) {
    const json *all = choice->value->items;
    size_t count = choice->value->count;
    bool excludes = choice->kind == KEYWORD_ONE_OF && !visitor->probes;
    for (size_t i = 0; i < count && schema_spend(self, 1); i++) {
        shape way = given;
        shape_add_claim(self, &way, CLAIM_SATISFIES, &all[i]);
        for (size_t other = 0; excludes && way.types && other < count; other++)
            if (other != i) shape_add_claim(self, &way, CLAIM_FAILS, &all[other]);
        shape_resolve(self, way, visitor);
    }
}

static void resolve_condition(schema_compiler *self, shape given, const fact *choice,
                              shape_visitor *visitor) {
    for (int holds = 0; holds < 2; holds++) {
        const json *consequence = json_get(choice->schema, holds ? "then" : "else");
        shape way = given;
        shape_add_claim(self, &way, holds ? CLAIM_SATISFIES : CLAIM_FAILS, choice->value);
        if (consequence) shape_add_claim(self, &way, CLAIM_SATISFIES, consequence);
        shape_resolve(self, way, visitor);
    }
}

static void resolve_dependency(schema_compiler *self, shape given, const json *member,
                               shape_visitor *visitor) {
    shape without = given, with = given;
    shape_add_name(self, &without, FACT_ABSENT, member->key);
    shape_resolve(self, without, visitor);
    with.types &= TYPE_OBJECT;
    shape_add_name(self, &with, FACT_PRESENT, member->key);
    if (member->type == JSON_ARRAY)
        add_names(self, &with, member);
    else
        shape_add_claim(self, &with, CLAIM_SATISFIES, member);
    shape_resolve(self, with, visitor);
}

/* The oldest first, which keeps properties in the order in which they were written. */
static const fact *take_choice(schema_compiler *self, shape *given) {
    if (!given->open_choices || !schema_spend(self, given->open_choices)) return NULL;
    const fact *choice = given->choices;
    for (size_t later = --given->open_choices; later; later--) choice = choice->earlier;
    return choice;
}

/* Most alternatives of a oneOf can be seen to exclude each other, and then negate nothing. */
static void resolve_choices(schema_compiler *self, shape given, shape_visitor *visitor) {
    for (const fact *choice; given.types && (choice = take_choice(self, &given));) {
        if (choice->kind == KEYWORD_ANY_OF || choice->kind == KEYWORD_ONE_OF) {
            resolve_alternatives(self, given, choice, visitor);
            return;
        }
        if (visitor->probes) continue;
        if (choice->kind == KEYWORD_NOT) {
            shape overlap = given;
            overlap.types = shape_overlap(self, given, choice->value);
            if (overlap.types) shape_resolve_failing(self, overlap, choice->value, visitor);
            given.types &= ~overlap.types;
            continue;
        }
        if (choice->kind == KEYWORD_IF)
            resolve_condition(self, given, choice, visitor);
        else
            resolve_dependency(self, given, choice->value, visitor);
        return;
    }
    if (given.types && schema_spend(self, 1)) visitor->visit(self, visitor, given);
}

void shape_resolve(schema_compiler *self, shape given, shape_visitor *visitor) {
    if (!given.types || !descend(self)) return;
    resolve_choices(self, given, visitor);
    self->depth--;
}

bool shape_outline(schema_compiler *self, shape whole, outline *made) {
    *made = (outline){.types = whole.types};
    for (const fact *each = whole.facts; each; each = each->earlier) made->count++;
    made->facts = schema_alloc(self, made->count, sizeof *made->facts);
    if (!made->facts) return false;
    size_t place = made->count;
    for (const fact *each = whole.facts; each; each = each->earlier) made->facts[--place] = each;
    return true;
}

bool outline_admits(schema_compiler *self, const outline *given, const fact *but,
                    const json *value) {
    for (size_t i = 0; i < given->count && schema_spend(self, 1); i++) {
        const fact *each = given->facts[i];
        if (each != but && fact_is_listing(each) && fact_lists(self, each, value) == each->negated)
            return false;
    }
    return (type_bit(value) & given->types) != 0;
}
