#include "reply/plan.h"

#include "base/unicode.h"
#include "reply/parser.h"

typedef struct planner {
    const reply_request *request;
    compile_cache *cache;
    reply_plan *plan;
    lq_chat chat;
    buffer key; /* in the cache: the format's, and then with more the grammar's */
    lq_error *error;
} planner;

static bool insists(const planner *self) {
    return self->chat.tool_name || self->chat.tool_choice >= LQ_TOOL_CHOICE_AUTO;
}

static lq_status choose_tools(planner *self, const json *offered) {
    reply_plan *plan = self->plan;
    const lq_chat *chat = &self->chat;
    if (chat->tool_choice > LQ_TOOL_CHOICE_REQUIRED)
        return fail(self->error, LQ_ERROR_ARGUMENT, "unknown tool_choice %d",
                    (int)chat->tool_choice);
    if (chat->tool_choice == LQ_TOOL_CHOICE_NONE && !chat->tool_name) return LQ_OK;
    TRY(tools_read(&plan->memory, offered, &plan->tools, self->error));
    plan->needs_call = chat->tool_name || chat->tool_choice == LQ_TOOL_CHOICE_REQUIRED;
    plan->single_call = chat->tool_name || !chat->parallel_tool_calls;
    if (insists(self) && offered->type == JSON_ARRAY && plan->tools.count < offered->count)
        return fail(self->error, LQ_ERROR_INPUT,
                    "each of the tools must be a function with a name");
    if (plan->needs_call && !plan->tools.count)
        return fail(self->error, LQ_ERROR_INPUT,
                    "`tool_choice` asks for a call, and there are no tools");
    if (!chat->tool_name) return LQ_OK;
    plan->tools =
        (tool_list){.items = tools_find(plan->tools, span_from(chat->tool_name)), .count = 1};
    if (plan->tools.items) return LQ_OK;
    return fail(self->error, LQ_ERROR_INPUT, "`tool_choice` names '%s', which is none of the tools",
                chat->tool_name);
}

static lq_status find_format(planner *self, span source, const json *own) {
    const call_syntax *syntax = NULL;
    buffer *key = &self->key;
    key->size = 0;
    format_recognize(source, key, &syntax);
    if (own) {
        key->size = 0;
        json_write(key, own);
    }
    size_t size = key->size;
    buffer_printf(key, "%p", (const void *)syntax);
    TRY(buffer_status(key, self->error));
    self->plan->format = (const reply_format *)compile_cache_get(self->cache, buffer_span(key));
    if (self->plan->format) return LQ_OK;
    reply_format *format = NULL;
    TRY(format_open((span){key->data, size}, syntax, own != NULL,
                    self->request->chat_template->tokenizer, &format, self->error));
    self->plan->format = format;
    compile_cache_put(self->cache, buffer_span(key), &format->shared);
    return LQ_OK;
}

/* A request that asks for nothing gets its answer, whatever is wrong with the format. */
static lq_status choose_format(planner *self, bool has_tools) {
    const lq_chat_template *chat_template = self->request->chat_template;
    const lq_tokenizer *tokenizer = chat_template->tokenizer;
    const json *own = tokenizer ? json_get(tokenizer_config(tokenizer), "response_template") : NULL;
    const named_template *chosen = NULL;
    reply_plan *plan = self->plan;
    TRY(chat_choose(chat_template, self->chat.template_name, has_tools, &chosen, self->error));
    lq_status status = find_format(self, chosen->source, own);
    if (status == LQ_ERROR_FORMAT && !insists(self) && !plan->constraint)
        status = find_format(self, chosen->source, NULL);
    if (status == LQ_ERROR_FORMAT)
        return fail(self->error, LQ_ERROR_UNSUPPORTED, "tokenizer_config.json: %s",
                    self->error->message);
    TRY(status);
    if (!plan->tools.count || format_field(plan->format, ROLE_CALLS)) return LQ_OK;
    plan->tools.count = 0;
    if (!insists(self)) return LQ_OK;
    return fail(
        self->error, LQ_ERROR_UNSUPPORTED,
        "the tools can't be called, since the model's format for tool calls is unknown: its "
        "chat template is of no known "
        "family, and no response_template describes it; with `tool_choice` none, a call "
        "comes back as text");
}

/* One of known.c may meet a template whose anchor it lacks. The prompt's end still shows whether
 * the reasoning has been opened, or a message has begun. */
static span unanchored_prefix(const planner *self, span prompt) {
    if (self->plan->format->is_own) return prompt;
    span trimmed = unicode_strip_right(prompt), opener = SPAN("<think>");
    size_t start = trimmed.size;
    if (span_ends_with(trimmed, opener)) return span_after(prompt, start - opener.size);
    if (!self->chat.continue_final_message || !start) return SPAN("");
    unicode_previous(trimmed, &start);
    return span_after(prompt, start);
}

static lq_status find_prefix(planner *self) {
    reply_plan *plan = self->plan;
    span prompt = self->request->prompt;
    search anchors = {.sought = plan->format->anchor.regex, .text = prompt};
    span prefix = unanchored_prefix(self, prompt);
    while (search_next(&anchors)) prefix = span_after(prompt, anchors.end);
    TRY(search_end(&anchors, self->error));
    plan->prompt_hash = span_hash(prompt);
    plan->prefix = (span){arena_string(&plan->memory, prefix), prefix.size};
    return plan->prefix.data ? LQ_OK : fail_memory(self->error);
}

static lq_status find_stage(const reply_plan *plan, answer_stage *stage, lq_error *error) {
    reply_parser parser;
    lq_status status = reply_parser_open(&parser, plan, error);
    *stage = reply_parser_stage(&parser);
    reply_parser_close(&parser);
    return status;
}

static lq_status find_grammar(planner *self) {
    reply_plan *plan = self->plan;
    bool shapes_calls = plan->needs_call;
    for (size_t i = 0; i < plan->tools.count; i++) shapes_calls |= plan->tools.items[i].strict;
    if (!shapes_calls && !plan->constraint) return LQ_OK;
    if (plan->tools.count && !plan->format->syntax)
        return fail(
            self->error, LQ_ERROR_UNSUPPORTED,
            "the model's tool calls can be read but not constrained, since its chat template "
            "is of no known family: use `tool_choice` auto, without strict or a constraint");
    answer_stage stage = ANSWER_OPENING;
    TRY(find_stage(plan, &stage, self->error));
    buffer *key = &self->key;
    buffer_printf(key, " %d %d %d %zu ", (int)stage, plan->needs_call, plan->single_call,
                  plan->tools.count);
    for (const tool *each = plan->tools.items; each < plan->tools.items + plan->tools.count;
         each++) {
        json_write_string(key, each->name);
        buffer_append_byte(key, each->strict ? '!' : ' ');
        if (each->parameters) json_write(key, each->parameters);
    }
    buffer_append_byte(key, '\n');
    buffer_append(key, self->request->constraint_key);
    TRY(buffer_status(key, self->error));
    plan->rules = (const grammar *)compile_cache_get(self->cache, buffer_span(key));
    if (plan->rules) return LQ_OK;
    grammar *made = NULL;
    lq_status status = answer_grammar(plan, stage, &made, self->error);
    plan->rules = made;
    if (status == LQ_OK) compile_cache_put(self->cache, buffer_span(key), &made->shared);
    return status;
}

static lq_status fill(planner *self) {
    json tools;
    TRY(options_merge(&self->chat, self->request->chat, self->error));
    TRY(conversation_read_tools(&self->plan->memory, self->chat.tools, &tools, self->error));
    TRY(choose_tools(self, &tools));
    TRY(choose_format(self, tools.type == JSON_ARRAY && tools.count));
    TRY(find_prefix(self));
    return find_grammar(self);
}

static void destroy(cached *shared) {
    reply_plan *self = (reply_plan *)shared;
    if (self->format) cached_release(&self->format->shared);
    grammar_release(self->constraint);
    grammar_release(self->rules);
    arena_free(&self->memory);
    free(self);
}

lq_status plan_open(const reply_request *request, compile_cache *cache, const reply_plan **opened,
                    lq_error *error) {
    *opened = NULL;
    reply_plan *plan = calloc(1, sizeof *plan);
    if (!plan) return fail_memory(error);
    cached_init(&plan->shared, destroy);
    plan->constraint = request->constraint;
    if (plan->constraint) cached_retain(&plan->constraint->shared);
    lq_error cause;
    planner self = {
        .request = request, .cache = cache, .plan = plan, .chat = LQ_CHAT_INIT, .error = &cause};
    lq_status status = fill(&self);
    buffer_free(&self.key);
    if (status == LQ_OK) {
        *opened = plan;
        return LQ_OK;
    }
    destroy(&plan->shared);
    return fail(error, status, "%s", cause.message);
}
