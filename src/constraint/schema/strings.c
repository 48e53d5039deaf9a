#include "constraint/schema/compiler.h"

#include "constraint/regex.h"

static expr any_character(schema_compiler *self, spelling how) {
    if (!self->characters[how])
        self->characters[how] = expr_characters(self->table, 0, LAST_CODE, how);
    return self->characters[how];
}

expr any_text(schema_compiler *self, spelling how) {
    return expr_repeat(self->table, any_character(self, how), 0, UNBOUNDED);
}

static expr compile_own(schema_compiler *self, const char *pattern, spelling how) {
    expr compiled = EXPR_NOTHING;
    regex_compile(self->table, span_from(pattern), (regex_options){.how = how}, &compiled, NULL);
    return compiled;
}

/* Where no pattern looks at a string, it may have any escape but half of a surrogate pair. */
static expr free_character(schema_compiler *self, spelling how) {
    static const char pattern[] =
        "[^\"\\\\\\x00-\\x1f]|\\\\(?:[\"\\\\/bfnrt]|u(?:[0-9a-cefA-CEF][0-9a-fA-F]{3}|[dD](?:[0-7]"
        "[0-9a-fA-F]{2}|[89abAB][0-9a-fA-F]{2}\\\\u[dD][c-fC-F][0-9a-fA-F]{2})))";
    if (how != SPELL_JSON) return any_character(self, how);
    if (!self->json_character) self->json_character = compile_own(self, pattern, SPELL_UTF8);
    return self->json_character;
}

expr any_string_text(schema_compiler *self, const notation *written) {
    return expr_repeat(self->table, free_character(self, written->string_spelling), 0, UNBOUNDED);
}

expr write_text(schema_compiler *self, span text, spelling how, expr allowed) {
    buffer spelt = {0};
    if (how == SPELL_JSON) json_write_string(&spelt, text);
    if (spelt.failed) expr_fail(self->table, FAILURE_MEMORY);
    if (spelt.size && !spelt.failed) text = span_slice(buffer_span(&spelt), 1, spelt.size - 1);
    bool fits = allowed == EXPR_ANYTHING || expr_matches(self->table, allowed, text);
    expr literal = fits ? expr_literal(self->table, text) : EXPR_NOTHING;
    buffer_free(&spelt);
    return literal;
}

expr write_pattern(schema_compiler *self, const json *member, span pattern, spelling how) {
    char *key = schema_alloc(self, pattern.size + 1, 1);
    if (!key) return EXPR_NOTHING;
    key[pattern.size] = (char)how;
    span name = {memcpy(key, pattern.data, pattern.size), pattern.size + 1};
    size_t known = map_get(&self->patterns, name);
    if (known != NOT_FOUND) return (expr)known;
    expr compiled = EXPR_NOTHING;
    lq_error cause;
    if (regex_compile(self->table, pattern, (regex_options){.how = how, .searches = true},
                      &compiled, &cause) != LQ_OK)
        return schema_fail(self, member, "has '%.*s': %s", SPAN_ARGS(pattern), cause.message);
    return map_put(&self->patterns, name, compiled) ? compiled
                                                    : expr_fail(self->table, FAILURE_MEMORY);
}

static expr write_format(schema_compiler *self, const json *member, spelling how) {
    const char *pattern = format_pattern(member->string);
    if (!pattern)
        return schema_fail(self, member, "'%.*s' is not supported", SPAN_ARGS(member->string));
    return *pattern ? write_pattern(self, member, span_from(pattern), how) : EXPR_ANYTHING;
}

static expr all_but(schema_compiler *self, expr texts, spelling how) {
    return expr_both(self->table, any_text(self, how), expr_not(self->table, texts));
}

static expr write_excluded(schema_compiler *self, const fact *listing, spelling how) {
    json listed = listed_values(listing);
    expr texts = EXPR_NOTHING;
    for (size_t i = 0; i < listed.count && schema_spend(self, 1); i++) {
        const json *value = &listed.items[i];
        if (value->type == JSON_STRING)
            texts = expr_either(self->table, write_text(self, value->string, how, EXPR_ANYTHING),
                                texts);
    }
    return texts ? all_but(self, texts, how) : EXPR_ANYTHING;
}

expr write_string_text(schema_compiler *self, const outline *given) {
    expr_table *table = self->table;
    spelling how = given->written->string_spelling;
    expr text = EXPR_ANYTHING;
    for (size_t i = 0; i < given->count && schema_spend(self, 1); i++) {
        const fact *each = given->facts[i];
        expr part = EXPR_ANYTHING;
        if (each->kind == KEYWORD_FORMAT) part = write_format(self, each->value, how);
        if (each->kind == KEYWORD_PATTERN) {
            part = write_pattern(self, each->value, each->value->string, how);
            if (each->negated) part = all_but(self, part, how);
        }
        if (fact_is_listing(each) && each->negated) part = write_excluded(self, each, how);
        text = expr_both(table, text, part);
    }
    uint32_t least = 0, most = UNBOUNDED;
    outline_counts(given, KEYWORD_MIN_LENGTH, KEYWORD_MAX_LENGTH, &least, &most);
    expr allowed = given->written->string_text;
    if (least || most != UNBOUNDED || (text == EXPR_ANYTHING && allowed != EXPR_ANYTHING)) {
        expr character =
            text == EXPR_ANYTHING ? free_character(self, how) : any_character(self, how);
        text = expr_both(table, text, expr_repeat(table, character, least, most));
    }
    return expr_both(table, text, allowed);
}
