/* An answer is free reasoning, and then content that meets the constraint, or calls whose arguments
 * meet their tools' schemas. */
#include "reply/plan.h"

#include "constraint/regex.h"
#include "constraint/schema/schema.h"

typedef struct builder {
    const reply_plan *plan;
    const call_syntax *syntax;
    expr_table *table;
    notation plain, arguments, bare;
    lq_status status;
    lq_error *error;
} builder;

static expr compile(builder *self, span source) {
    expr compiled = EXPR_NOTHING;
    regex_options options = {.how = SPELL_UTF8, .dot_all = true};
    if (!source.size) return EXPR_EMPTY;
    if (self->status == LQ_OK)
        self->status = in_context(
            self->error, regex_compile(self->table, source, options, &compiled, self->error),
            "the delimiter '%.*s'", SPAN_ARGS(source));
    return expr_prune(self->table, compiled);
}

static expr piece(builder *self, const char *source) {
    return compile(self, span_from(source));
}

/* Each argument stands between tags: a string as it is, and any other value as JSON. */
static void use_tags(builder *self) {
    const call_syntax *syntax = self->syntax;
    self->bare = self->plain;
    self->bare.string_spelling = SPELL_UTF8;
    self->bare.string_text = expr_without(self->table, piece(self, syntax->forbidden));
    self->bare.quote = EXPR_EMPTY;
    self->arguments = (notation){.key_text = piece(self, "[^<>\\n]+"),
                                 .object_open = EXPR_EMPTY,
                                 .key_open = piece(self, syntax->before_key),
                                 .key_close = piece(self, syntax->after_key),
                                 .member_close = piece(self, syntax->after_value),
                                 .member_gap = EXPR_EMPTY,
                                 .object_close = EXPR_EMPTY,
                                 .padding = EXPR_EMPTY,
                                 .inner = &self->bare};
}

static void use_quotes(builder *self) {
    notation *bare = &self->bare;
    *bare = self->plain;
    bare->key_spelling = bare->string_spelling = SPELL_UTF8;
    bare->key_text =
        piece(self, "[^\\s\\x00\"<{}\\[\\],:](?:[^\\x00\"<{}\\[\\],:]*[^\\s\\x00\"<{}\\[\\],:])?");
    bare->quote = piece(self, self->syntax->quote);
    bare->string_text = expr_without(self->table, bare->quote);
    bare->key_open = bare->padding = EXPR_EMPTY;
    bare->key_close = expr_string(self->table, ":");
    bare->comma = bare->member_gap = expr_string(self->table, ",");
    bare->inner = bare;
    self->arguments = *bare;
}

static void choose_notation(builder *self) {
    notation_of_json(self->table, &self->plain);
    self->arguments = self->plain;
    if (self->syntax->before_key) use_tags(self);
    if (self->syntax->quote) use_quotes(self);
    self->arguments.objects_only = true;
}

static void blame(builder *self, const tool *called, lq_status status) {
    self->status = in_context(self->error, status, "the parameters of the tool '%.*s'",
                              SPAN_ARGS(called->name));
}

static expr write_arguments(builder *self, const tool *called) {
    static const json anything = {.type = JSON_BOOL, .boolean = true};
    const json closed = {.type = JSON_BOOL, .key = SPAN("additionalProperties")};
    const json no_parameters = {.type = JSON_OBJECT, .items = &closed, .count = 1};
    const json *schema = called->parameters ? called->parameters : &no_parameters;
    if (!called->strict && !self->plan->needs_call) schema = &anything;
    expr arguments = EXPR_NOTHING;
    if (self->status == LQ_OK)
        blame(self, called,
              schema_compile(self->table, schema, &self->arguments, &arguments, self->error));
    return arguments;
}

/* A name and its arguments, for any of the tools. */
static expr write_any_tool(builder *self) {
    expr_table *table = self->table;
    tool_list tools = self->plan->tools;
    expr *all = calloc(tools.count, sizeof *all);
    if (!all) return expr_fail(table, FAILURE_MEMORY);
    for (size_t i = 0; i < tools.count; i++) all[i] = write_arguments(self, &tools.items[i]);
    expr_settle(table);
    expr after_name = piece(self, self->syntax->after_name), any = EXPR_NOTHING;
    for (size_t i = 0; i < tools.count && self->status == LQ_OK && !table->failure; i++) {
        const tool *each = &tools.items[i];
        if (expr_is_void(table, all[i]))
            blame(self, each, fail(self->error, LQ_ERROR_INPUT, "no object satisfies them"));
        any = expr_either(
            table, EXPR_SEQUENCE(table, expr_literal(table, each->name), after_name, all[i]), any);
    }
    free(all);
    return any;
}

static expr write_calls(builder *self) {
    expr_table *table = self->table;
    const call_syntax *syntax = self->syntax;
    choose_notation(self);
    expr any = write_any_tool(self);
    expr call = EXPR_SEQUENCE(table, piece(self, syntax->before_name), any,
                              piece(self, syntax->after_arguments));
    uint32_t more = syntax->separator && !self->plan->single_call ? UNBOUNDED : 0;
    return EXPR_SEQUENCE(
        table, piece(self, syntax->opening), call,
        expr_repeat(table, expr_concat(table, piece(self, syntax->separator), call), 0, more),
        piece(self, syntax->closing));
}

static expr text_without(builder *self, span source) {
    return expr_prune(self->table, expr_without(self->table, compile(self, source)));
}

static expr write_body(builder *self, answer_stage stage) {
    const reply_plan *plan = self->plan;
    expr_table *table = self->table;
    expr calls = plan->tools.count ? write_calls(self) : EXPR_NOTHING;
    if (!plan->needs_call && !plan->constraint) {
        span trigger = self->syntax->trigger ? span_from(self->syntax->trigger)
                                             : format_field(plan->format, ROLE_CALLS)->open.source;
        return expr_concat(table, text_without(self, trigger), expr_optional(table, calls));
    }
    if (calls) calls = expr_concat(table, piece(self, self->syntax->lead), calls);
    if (plan->needs_call) return calls;
    const reply_field *content =
        stage == ANSWER_CONTENT ? NULL : format_field(plan->format, ROLE_CONTENT);
    expr opener = content ? compile(self, content->open.source) : EXPR_EMPTY;
    return expr_either(table, expr_concat(table, opener, plan->constraint->root),
                       stage == ANSWER_CONTENT ? EXPR_NOTHING : calls);
}

static expr write_reasoning(builder *self, answer_stage stage) {
    const reply_field *field = format_field(self->plan->format, ROLE_REASONING);
    if (!field || !field->close.regex || stage > ANSWER_REASONING) return EXPR_EMPTY;
    expr rest = expr_concat(self->table, text_without(self, field->close.source),
                            compile(self, field->close.source));
    if (stage == ANSWER_REASONING) return rest;
    return expr_optional(self->table,
                         expr_concat(self->table, compile(self, field->open.source), rest));
}

lq_status answer_grammar(const reply_plan *plan, answer_stage stage, grammar **made,
                         lq_error *error) {
    TRY(grammar_begin(plan->constraint, made, error));
    builder self = {
        .plan = plan, .syntax = plan->format->syntax, .table = &(*made)->table, .error = error};
    expr reasoning = write_reasoning(&self, stage), body = write_body(&self, stage);
    TRY(self.status);
    return in_context(error, grammar_finish(*made, expr_concat(self.table, reasoning, body), error),
                      "the answer's grammar");
}
