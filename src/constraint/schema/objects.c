/* An object has the properties that its schemas name, in their order, and then any others. */
#include "constraint/schema/compiler.h"

#include "base/size.h"

enum { MOST_PATTERNS = 64 };

typedef struct property {
    span name;
    bool required;
} property;

typedef struct object_writer {
    schema_compiler *compiler;
    const outline *given;
    ARRAY(property) named;
    map places;   /* in `named` */
    expr allowed; /* keys */

    /* Of all the patternProperties, each member; and which of them a key is taken to match. */
    const json *patterns[MOST_PATTERNS];
    const fact *pattern_facts[MOST_PATTERNS];
    size_t pattern_count;
    uint64_t matched;
} object_writer;

static bool key_matches(schema_compiler *self, const fact *patterns, const json *member,
                        span name) {
    expr keys = write_pattern(self, patterns->value, member->key, SPELL_UTF8);
    return expr_matches(self->table, keys, name);
}

static bool is_additional(schema_compiler *self, const json *schema, span name) {
    if (!schema_spend(self, schema->count)) return false;
    const json *named = json_get(schema, "properties");
    const fact patterns = {.value = json_get(schema, "patternProperties")};
    if (json_is(named, JSON_OBJECT) && schema_spend(self, named->count / 2) &&
        json_member(named, name))
        return false;
    for (size_t i = 0; json_is(patterns.value, JSON_OBJECT) && i < patterns.value->count; i++)
        if (key_matches(self, &patterns, &patterns.value->items[i], name)) return false;
    return true;
}

void property_claims(schema_compiler *self, const outline *given, span name, claim_list *claims) {
    static const json never = {.type = JSON_BOOL};
    for (size_t i = 0; i < given->count && schema_spend(self, 1); i++) {
        const fact *each = given->facts[i];
        const json *value = each->value, *schema = NULL;
        if (each->kind == KEYWORD_PROPERTIES && schema_spend(self, value->count / 2))
            schema = json_member(value, name);
        if (each->kind == KEYWORD_ADDITIONAL_PROPERTIES && is_additional(self, each->schema, name))
            schema = value;
        if (each->kind == FACT_ABSENT && span_equal(value->key, name)) schema = &never;
        if (schema) claims_add(self, claims, CLAIM_SATISFIES, schema);
        if (each->kind == FACT_PROPERTY_FAILS && span_equal(value->key, name))
            claims_add(self, claims, CLAIM_FAILS, value);
        for (size_t k = 0; each->kind == KEYWORD_PATTERN_PROPERTIES && k < value->count; k++)
            if (key_matches(self, each, &value->items[k], name))
                claims_add(self, claims, CLAIM_SATISFIES, &value->items[k]);
    }
}

/* ---- The keys ---- */

static void add_name(object_writer *self, span name, bool required) {
    size_t place = map_get(&self->places, name);
    if (!schema_spend(self->compiler, 8)) return;
    if (place != NOT_FOUND)
        self->named.items[place].required |= required;
    else if (!array_push(&self->named, (property){.name = name, .required = required}) ||
             !map_put(&self->places, name, self->named.count - 1))
        expr_fail(self->compiler->table, FAILURE_MEMORY);
}

static void add_patterns(object_writer *self, const fact *patterns) {
    for (size_t i = 0; i < patterns->value->count; i++) {
        if (self->pattern_count == MOST_PATTERNS) {
            schema_fail(self->compiler, patterns->value, "has more than %d patterns",
                        MOST_PATTERNS);
            return;
        }
        self->pattern_facts[self->pattern_count] = patterns;
        self->patterns[self->pattern_count++] = &patterns->value->items[i];
    }
}

static void gather_keys(object_writer *self) {
    const outline *given = self->given;
    notation keys = *given->written;
    keys.string_spelling = keys.key_spelling;
    keys.string_text = self->allowed = keys.key_text;
    for (size_t i = 0; given->value && i < given->value->count; i++)
        add_name(self, given->value->items[i].key, true);
    for (size_t i = 0; i < given->count; i++) {
        const fact *each = given->facts[i];
        for (size_t k = 0; each->kind == KEYWORD_PROPERTIES && k < each->value->count; k++)
            add_name(self, each->value->items[k].key, false);
        if (each->kind == KEYWORD_PATTERN_PROPERTIES) add_patterns(self, each);
        if (each->kind != KEYWORD_PROPERTY_NAMES) continue;
        claim names = {.subject = each->value, .kind = CLAIM_SATISFIES};
        self->allowed = expr_both(self->compiler->table, self->allowed,
                                  write_values(self->compiler, &keys, &names, 1, true));
    }
    for (size_t i = 0; i < given->count; i++) {
        keyword kind = given->facts[i]->kind;
        if (kind == FACT_PRESENT || kind == FACT_ABSENT)
            add_name(self, given->facts[i]->value->key, kind == FACT_PRESENT);
    }
}

/* ---- Members, each from after what opens its key ---- */

static expr write_member(object_writer *self, expr key, claim_list *claims) {
    const notation *written = self->given->written;
    expr value = schema_rule(self->compiler, written->inner, claims);
    return EXPR_SEQUENCE(self->compiler->table, key, written->key_close, value,
                         written->member_close);
}

static expr write_named(object_writer *self, span name) {
    const outline *given = self->given;
    if (given->value && !schema_spend(self->compiler, given->value->count / 2)) return EXPR_NOTHING;
    const json *value = json_member(given->value, name);
    if (given->value && !value) return EXPR_NOTHING;
    claim_list claims = {0};
    property_claims(self->compiler, given, name, &claims);
    if (value) claims_add(self->compiler, &claims, CLAIM_EQUALS, value);
    return write_member(
        self, write_text(self->compiler, name, given->written->key_spelling, self->allowed),
        &claims);
}

static expr write_matching(object_writer *self, expr keys) {
    claim_list claims = {0};
    for (size_t i = 0; i < self->pattern_count; i++)
        if (self->matched >> i & 1)
            claims_add(self->compiler, &claims, CLAIM_SATISFIES, self->patterns[i]);
    for (size_t i = 0; i < self->given->count && schema_spend(self->compiler, 1); i++) {
        const fact *each = self->given->facts[i];
        bool applies = each->kind == KEYWORD_ADDITIONAL_PROPERTIES;
        for (size_t k = 0; applies && k < self->pattern_count; k++)
            applies = !(self->matched >> k & 1) || self->pattern_facts[k]->schema != each->schema;
        if (applies) claims_add(self->compiler, &claims, CLAIM_SATISFIES, each->value);
    }
    return write_member(self, expr_prune(self->compiler->table, keys), &claims);
}

/* Parts the keys by whether they match each pattern from `next` on. */
static expr write_parted(object_writer *self, expr keys, size_t next) {
    expr_table *table = self->compiler->table;
    if (!schema_spend(self->compiler, 1) || !expr_prune(table, keys)) return EXPR_NOTHING;
    if (next == self->pattern_count) return write_matching(self, keys);
    expr matching = write_pattern(self->compiler, self->pattern_facts[next]->value,
                                  self->patterns[next]->key, self->given->written->key_spelling);
    self->matched |= UINT64_C(1) << next;
    expr with = write_parted(self, expr_both(table, keys, matching), next + 1);
    self->matched &= ~(UINT64_C(1) << next);
    return expr_either(
        table, with,
        write_parted(self, expr_both(table, keys, expr_not(table, matching)), next + 1));
}

static bool is_closed(const object_writer *self) {
    for (size_t i = 0; !self->pattern_count && i < self->given->count; i++) {
        const fact *each = self->given->facts[i];
        if (each->kind == KEYWORD_ADDITIONAL_PROPERTIES && each->value->type == JSON_BOOL)
            return true;
    }
    return self->given->value != NULL;
}

static expr write_unnamed(object_writer *self) {
    if (is_closed(self)) return EXPR_NOTHING;
    expr_table *table = self->compiler->table;
    spelling how = self->given->written->key_spelling;
    expr names = EXPR_NOTHING;
    for (size_t i = 0; i < self->named.count; i++)
        names = expr_either(
            table, write_text(self->compiler, self->named.items[i].name, how, EXPR_ANYTHING),
            names);
    expr keys = expr_both(table, any_text(self->compiler, how), self->allowed);
    return write_parted(self, expr_both(table, keys, expr_not(table, names)), 0);
}

/* ---- The order ---- */

/* What may follow some number of members: a key that has been opened, and the end. */
typedef struct continuation {
    expr key, end;
} continuation;

static expr after_member(object_writer *self, continuation next) {
    const notation *written = self->given->written;
    expr_table *table = self->compiler->table;
    return expr_either(
        table, EXPR_SEQUENCE(table, written->member_gap, written->key_open, next.key), next.end);
}

/* Goes from the last property to the first, with a continuation for each count of members so far.
 * Counts from `top` up are all alike, or do not occur. */
static expr write_in_order(object_writer *self, expr unnamed, uint32_t least, uint32_t most) {
    const notation *written = self->given->written;
    expr_table *table = self->compiler->table;
    size_t top = min_size(self->named.count, most == UNBOUNDED ? least : most);
    continuation *next = schema_alloc(self->compiler, top + 1, sizeof *next);
    if (!next) return EXPR_NOTHING;
    expr end = expr_concat(table, written->padding, written->object_close);
    expr another = EXPR_SEQUENCE(table, written->member_gap, written->key_open, unnamed);
    for (uint32_t count = 0; count <= top; count++) {
        if (count >= least) next[count].end = end;
        // Unnamed keys may all be the same, and so count as one towards the least.
        if (count < most && count + 1 >= least)
            next[count].key = EXPR_SEQUENCE(
                table, unnamed,
                expr_repeat(table, another, 0, most == UNBOUNDED ? most : most - count - 1), end);
    }
    for (size_t i = self->named.count; i-- && schema_spend(self->compiler, top + 1);) {
        property each = self->named.items[i];
        expr member = write_named(self, each.name);
        for (size_t count = 0; count <= min_size(top, i); count++) {
            expr rest =
                count < most ? after_member(self, next[min_size(count + 1, top)]) : EXPR_NOTHING;
            if (each.required) next[count] = (continuation){0};
            next[count].key = expr_either(table, expr_concat(table, member, rest), next[count].key);
        }
    }
    expr members = EXPR_SEQUENCE(table, written->padding, written->key_open, next->key);
    return expr_concat(
        table, written->object_open,
        expr_either(table, members, next->end ? written->object_close : EXPR_NOTHING));
}

expr write_objects(schema_compiler *self, const outline *given) {
    object_writer writer = {.compiler = self, .given = given};
    uint32_t least = 0, most = UNBOUNDED, required = 0;
    outline_counts(given, KEYWORD_MIN_PROPERTIES, KEYWORD_MAX_PROPERTIES, &least, &most);
    gather_keys(&writer);
    for (size_t i = 0; i < writer.named.count; i++) required += writer.named.items[i].required;
    expr unnamed = write_unnamed(&writer);
    if (unnamed && least > required + 1)
        schema_fail(self, NULL,
                    "'minProperties' is not supported if it may take two additional properties");
    expr all = least > most ? EXPR_NOTHING
                            : write_in_order(&writer, unnamed, least > required ? least : 0, most);
    array_free(&writer.named);
    map_free(&writer.places);
    return all;
}
