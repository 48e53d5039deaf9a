/* A conversation as text or as ids. */
#include "tokenizer/chat/template.h"

#include "base/size.h"
#include "base/utf8.h"

/* An absent text gives null. */
static lq_status parse_part(arena *memory, span text, const char *name, json_type type, json *part,
                            lq_error *error) {
    const json *parsed = &(json){JSON_NULL};
    lq_status status = LQ_OK;
    if (text.data) status = in_context(error, json_parse(memory, text, &parsed, error), "%s", name);
    if (status == LQ_OK && parsed->type != JSON_NULL)
        status = json_expect(parsed, type, name, error);
    if (status != LQ_OK && status != LQ_ERROR_MEMORY) {
        if (error) error->status = LQ_ERROR_INPUT;
        return LQ_ERROR_INPUT;
    }
    TRY(status);
    *part = *parsed;
    part->key = span_from(name);
    return LQ_OK;
}

static lq_status check_objects(const json *list, lq_error *error) {
    for (size_t i = 0; list->type == JSON_ARRAY && i < list->count; i++)
        if (list->items[i].type != JSON_OBJECT)
            return fail(error, LQ_ERROR_INPUT, "%s[%zu] must be an object, not %s", list->key.data,
                        i, json_type_name(list->items[i].type));
    return LQ_OK;
}

static lq_status add_system_message(arena *memory, span content, json *messages, lq_error *error) {
    const json *role = json_get(&messages->items[0], "role");
    if (json_is(role, JSON_STRING) && span_is(role->string, "system")) return LQ_OK;
    TRY(in_context(error, utf8_check(content, LQ_ERROR_INPUT, error), "the system message"));
    json *members = arena_new(memory, json, 2);
    json *items = arena_new(memory, json, messages->count + 1);
    if (!members || !items) return fail_memory(error);
    members[0] = (json){JSON_STRING, SPAN("role"), .string = SPAN("system")};
    members[1] = (json){JSON_STRING, SPAN("content"), .string = content};
    items[0] = (json){JSON_OBJECT, .items = members, .count = 2};
    memcpy(items + 1, messages->items, messages->count++ * sizeof *items);
    messages->items = items;
    return LQ_OK;
}

static lq_status read_conversation(arena *memory, const lq_chat *chat, json *messages, json *tools,
                                   lq_error *error) {
    TRY(parse_part(memory, chat->messages, "messages", JSON_ARRAY, messages, error));
    TRY(parse_part(memory, chat->tools, "tools", JSON_ARRAY, tools, error));
    if (messages->type == JSON_NULL || !messages->count)
        return fail(error, LQ_ERROR_INPUT, "messages must hold at least one message");
    TRY(check_objects(messages, error));
    TRY(check_objects(tools, error));
    return chat->system.data ? add_system_message(memory, chat->system, messages, error) : LQ_OK;
}

static json *append_members(json *next, const json *members, size_t count) {
    for (size_t i = 0; i < count; i++) *next++ = members[i];
    return next;
}

static lq_status render(const lq_chat_template *chat_template, const lq_chat *chat, arena *memory,
                        buffer *out, lq_error *error) {
    json messages, tools, extra;
    TRY(read_conversation(memory, chat, &messages, &tools, error));
    TRY(parse_part(memory, chat->variables, "variables", JSON_OBJECT, &extra, error));
    if (chat->plain_text && !(guard_mark(chat_template, memory, &messages) &&
                              guard_mark(chat_template, memory, &tools)))
        return fail_memory(error);
    const named_template *chosen = NULL;
    TRY(chat_choose(chat_template, chat->template_name, tools.type != JSON_NULL, &chosen, error));

    // The caller's variables may replace special tokens and `documents`, but not the conversation.
    const json documents = {JSON_NULL, SPAN("documents")};
    const json conversation[] = {
        messages,
        tools,
        {JSON_BOOL, SPAN("add_generation_prompt"), .boolean = chat->add_generation_prompt}};
    size_t count = chat_template->tokens.count + 1 + extra.count + COUNT_OF(conversation);
    json *variables = arena_new(memory, json, count);
    if (!variables) return fail_memory(error);
    json *next =
        append_members(variables, chat_template->tokens.items, chat_template->tokens.count);
    next = append_members(next, &documents, 1);
    next = append_members(next, extra.items, extra.count);
    append_members(next, conversation, COUNT_OF(conversation));
    const json all = {JSON_OBJECT, .items = variables, .count = count};
    return in_context(error, jinja_render(chosen->compiled, &all, out, error), "%s",
                      chosen->origin);
}

/* `guards` receives the offsets inside the users' special-token strings, under plain_text. */
static lq_status render_guarded(const lq_chat_template *chat_template, const lq_chat *given,
                                buffer *out, offset_list *guards, lq_error *error) {
    lq_chat chat = LQ_CHAT_INIT;
    TRY(options_merge(&chat, given, error));
    chat.plain_text &= guards != NULL;
    arena memory = {0};
    lq_status status = render(chat_template, &chat, &memory, out, error);
    arena_free(&memory);
    TRY(status);
    if (chat.plain_text && !guard_unmark(out, guards)) return fail_memory(error);
    buffer_string(out);
    return buffer_status(out, error);
}

lq_status lq_chat_render(const lq_chat_template *chat_template, const lq_chat *chat, char **text,
                         size_t *size, lq_error *error) {
    buffer out = {0};
    lq_status status = render_guarded(chat_template, chat, &out, NULL, error);
    if (status != LQ_OK) buffer_free(&out);
    *text = out.data;
    *size = out.size;
    return status;
}

lq_status lq_chat_encode(const lq_chat_template *chat_template, const lq_chat *chat, int32_t **ids,
                         size_t *count, lq_error *error) {
    if (!chat_template->tokenizer)
        return fail(error, LQ_ERROR_ARGUMENT, "encoding a chat needs a tokenizer");
    buffer text = {0};
    offset_list guards = {0};
    id_list list = {0};
    lq_status status = render_guarded(chat_template, chat, &text, &guards, error);
    if (status == LQ_OK)
        status = tokenizer_encode_guarded(chat_template->tokenizer, buffer_span(&text),
                                          guards.items, guards.count, &list, error);
    if (status != LQ_OK) array_free(&list);
    buffer_free(&text);
    array_free(&guards);
    *ids = list.items;
    *count = list.count;
    return status;
}
