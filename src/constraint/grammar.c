#include "constraint/grammar.h"

#include "base/utf8.h"
#include "constraint/gbnf.h"
#include "constraint/regex.h"
#include "constraint/schema/schema.h"

static void destroy(cached *shared) {
    expr_table_free(&((grammar *)shared)->table);
    free(shared);
}

lq_status grammar_begin(const grammar *base, grammar **begun, lq_error *error) {
    grammar *self = *begun = calloc(1, sizeof *self);
    if (!self) return fail_memory(error);
    cached_init(&self->shared, destroy);
    if (base)
        expr_table_copy(&self->table, &base->table, MOST_STATES_COMPILED, MOST_WORK);
    else
        expr_table_init(&self->table, MOST_STATES_COMPILED, MOST_WORK);
    return expr_status(&self->table, error);
}

lq_status grammar_finish(grammar *self, expr root, lq_error *error) {
    expr_table *table = &self->table;
    expr_settle(table);
    self->root = expr_prune(table, root);
    expr_edges(table, self->root);
    TRY(expr_status(table, error));
    self->shared.bytes = expr_table_bytes(table);
    if (expr_is_void(table, self->root)) return fail(error, LQ_ERROR_INPUT, "nothing satisfies it");
    return LQ_OK;
}

static lq_status read_choices(expr_table *table, const json *choices, expr *root, lq_error *error) {
    for (size_t i = 0; choices->type == JSON_ARRAY && i < choices->count; i++) {
        TRY(json_expect(&choices->items[i], JSON_STRING, "each", error));
        *root = expr_either(table, expr_literal(table, choices->items[i].string), *root);
    }
    return json_expect(choices, JSON_ARRAY, "they", error);
}

static lq_status read_source(expr_table *table, lq_constraint_kind kind, span source, arena *memory,
                             expr *root, lq_error *error) {
    if (source.size > LONGEST_CONSTRAINT)
        return fail(error, LQ_ERROR_INPUT, "it is past the limit of %d MiB",
                    LONGEST_CONSTRAINT >> 20);
    TRY(utf8_check(source, LQ_ERROR_INPUT, error));
    if (kind == LQ_CONSTRAINT_REGEX)
        return regex_compile(table, source, (regex_options){.how = SPELL_UTF8}, root, error);
    if (kind == LQ_CONSTRAINT_GRAMMAR) return gbnf_compile(table, source, root, error);
    const json *parsed = NULL;
    TRY(json_parse(memory, source, &parsed, error));
    if (kind == LQ_CONSTRAINT_CHOICES) return read_choices(table, parsed, root, error);
    notation written;
    notation_of_json(table, &written);
    return schema_compile(table, parsed, &written, root, error);
}

lq_status grammar_compile(lq_constraint_kind kind, span source, grammar **compiled,
                          lq_error *error) {
    static const char *const names[] = {[LQ_CONSTRAINT_JSON_SCHEMA] = "the JSON schema",
                                        [LQ_CONSTRAINT_REGEX] = "the regular expression",
                                        [LQ_CONSTRAINT_CHOICES] = "the choices",
                                        [LQ_CONSTRAINT_GRAMMAR] = "the grammar"};
    arena memory = {0};
    expr root = EXPR_NOTHING;
    lq_status status = grammar_begin(NULL, compiled, error);
    if (status == LQ_OK)
        status = read_source(&(*compiled)->table, kind, source, &memory, &root, error);
    if (status == LQ_OK) status = grammar_finish(*compiled, root, error);
    arena_free(&memory);
    if (status == LQ_OK) return LQ_OK;
    grammar_release(*compiled);
    *compiled = NULL;
    if (status == LQ_ERROR_MEMORY) return status;
    if (error) error->status = LQ_ERROR_INPUT;
    return in_context(error, LQ_ERROR_INPUT, "%s", names[kind]);
}
