#include "constraint/schema/compiler.h"

#include <stdarg.h>
#include <stdio.h>

enum { DEEPEST_INDENT = 32 };

void notation_of_json(expr_table *table, notation *made) {
    expr space = expr_string(table, " "), quote = expr_string(table, "\"");
    expr blank = expr_either(table, space, expr_string(table, "\t"));
    expr line =
        expr_concat(table, expr_string(table, "\n"), expr_repeat(table, blank, 0, DEEPEST_INDENT));
    expr gap = expr_optional(table, expr_either(table, space, line));
    expr comma = expr_concat(table, expr_string(table, ","), gap);
    *made = (notation){
        .key_spelling = SPELL_JSON,
        .string_spelling = SPELL_JSON,
        .key_text = EXPR_ANYTHING,
        .string_text = EXPR_ANYTHING,
        .quote = quote,
        .object_open = expr_string(table, "{"),
        .key_open = quote,
        .key_close =
            EXPR_SEQUENCE(table, quote, expr_string(table, ":"), expr_optional(table, space)),
        .member_close = EXPR_EMPTY,
        .member_gap = comma,
        .object_close = expr_string(table, "}"),
        .comma = comma,
        .padding = gap,
        .inner = made,
    };
}

expr schema_fail(schema_compiler *self, const json *member, const char *format, ...) {
    if (!schema_spend(self, 0)) return EXPR_NOTHING;
    char cause[sizeof self->error->message];
    va_list values;
    va_start(values, format);
    vsnprintf(cause, sizeof cause, format, values);
    va_end(values);
    self->status = member && member->key.size ? fail(self->error, LQ_ERROR_INPUT, "'%.*s' %s",
                                                     SPAN_ARGS(member->key), cause)
                                              : fail(self->error, LQ_ERROR_INPUT, "%s", cause);
    return EXPR_NOTHING;
}

bool schema_spend(schema_compiler *self, size_t work) {
    return self->status == LQ_OK && expr_spend(self->table, work);
}

void *schema_alloc(schema_compiler *self, size_t count, size_t size) {
    if (!schema_spend(self, count * size / 2)) return NULL; // which bounds the memory too
    void *items = arena_alloc(&self->memory, count, size);
    if (!items) expr_fail(self->table, FAILURE_MEMORY);
    return items;
}

void claims_add(schema_compiler *self, claim_list *claims, claim_kind kind, const json *subject) {
    bool is_trivial = subject->type == JSON_BOOL     ? subject->boolean
                      : subject->type == JSON_OBJECT ? subject->count == 0
                                                     : false;
    if ((kind == CLAIM_SATISFIES && is_trivial) || !schema_spend(self, claims->count)) return;
    for (size_t i = 0; i < claims->count; i++)
        if (claims->items[i].subject == subject && claims->items[i].kind == kind) return;
    if (!array_push(claims, (claim){.subject = subject, .kind = kind}))
        expr_fail(self->table, FAILURE_MEMORY);
}

/* All references to one schema then share one rule. */
static void skip_references(schema_compiler *self, claim *made) {
    const json *schema = made->subject;
    if (made->kind == CLAIM_EQUALS || schema->type != JSON_OBJECT) return;
    const json *reference = json_get(schema, "$ref");
    fact other;
    for (size_t i = 0; reference && i < schema->count && schema_spend(self, 4); i++)
        if (&schema->items[i] != reference && keyword_read(self, schema, &schema->items[i], &other))
            return;
    if (reference && keyword_read(self, schema, reference, &other)) made->subject = other.value;
}

static expr find_rule(schema_compiler *self, const notation *written, const claim_list *claims) {
    claim *key = schema_alloc(self, claims->count + 1, sizeof *key);
    if (!key) return EXPR_NOTHING;
    key->kind = (uintptr_t)written;
    for (size_t i = 0; i < claims->count; i++) {
        claim *each = &key[i + 1];
        *each = claims->items[i];
        skip_references(self, each);
        if (each->kind == CLAIM_SATISFIES && each->subject->type == JSON_BOOL &&
            !each->subject->boolean)
            return EXPR_NOTHING;
    }
    span bytes = {(const char *)key, (claims->count + 1) * sizeof *key};
    size_t known = map_get(&self->rules, bytes);
    if (known != NOT_FOUND) return (expr)known;
    pending_rule added = {.rule = expr_rule(self->table),
                          .written = written,
                          .claims = key + 1,
                          .count = claims->count};
    if (map_put(&self->rules, bytes, added.rule) && array_push(&self->pending, added))
        return added.rule;
    return expr_fail(self->table, FAILURE_MEMORY);
}

expr schema_rule(schema_compiler *self, const notation *written, claim_list *claims) {
    expr rule = find_rule(self, written, claims);
    array_free(claims);
    return rule;
}

static lq_status define_rules(schema_compiler *self) {
    for (size_t i = 0; i < self->pending.count && schema_spend(self, 1); i++) {
        pending_rule next = self->pending.items[i];
        expr_define(self->table, next.rule,
                    write_values(self, next.written, next.claims, next.count, false));
        span name = next.count ? next.claims->subject->key : SPAN("");
        if (self->status != LQ_OK && i && name.size)
            return in_context(self->error, self->status, "in '%.*s'", SPAN_ARGS(name));
    }
    return self->status != LQ_OK ? self->status : expr_status(self->table, self->error);
}

lq_status schema_compile(expr_table *table, const json *schema, const notation *written,
                         expr *compiled, lq_error *error) {
    schema_compiler self = {.table = table, .error = error};
    self.references = (references){.root = schema, .memory = &self.memory};
    claim_list claims = {0};
    claims_add(&self, &claims, CLAIM_SATISFIES, schema);
    *compiled = schema_rule(&self, written, &claims);
    lq_status status = define_rules(&self);
    references_free(&self.references);
    map_free(&self.rules);
    map_free(&self.patterns);
    array_free(&self.pending);
    arena_free(&self.memory);
    return status;
}
