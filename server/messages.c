#include "server/messages.h"

/* Moves the buffer's contents into the scratch arena. */
static lq_status keep(fields *body, buffer *text, span *kept) {
    *kept =
        (span){text->failed ? NULL : arena_string(body->scratch, buffer_span(text)), text->size};
    buffer_free(text);
    return kept->data ? LQ_OK : fail_memory(&body->why->error);
}

static lq_status keep_json(fields *body, const json *value, span *kept) {
    buffer text = {0};
    json_write(&text, value);
    return keep(body, &text, kept);
}

static bool is_word(const json *value, const char *word) {
    return json_is(value, JSON_STRING) && span_is(value->string, word);
}

/* The tree is in the scratch arena, and nobody else reads it. */
static json *edit(const json *value) {
    return (json *)value;
}

static lq_status join_parts(fields *body, json *content, size_t index) {
    for (size_t i = 0; i < content->count; i++) {
        const json *part = &content->items[i], *type = json_get(part, "type");
        if (is_word(type, "text") && json_is(json_get(part, "text"), JSON_STRING)) continue;
        if (json_is(type, JSON_STRING) && !is_word(type, "text"))
            return refuse(body->why, "messages", "messages[%zu]: '%.*s' content is not supported",
                          index, SPAN_ARGS(type->string));
        return refuse(body->why, "messages", "messages[%zu].content[%zu] needs a type and a text",
                      index, i);
    }
    buffer joined = {0};
    for (size_t i = 0; i < content->count; i++) {
        if (i) buffer_append_byte(&joined, '\n');
        buffer_append(&joined, json_get(&content->items[i], "text")->string);
    }
    content->type = JSON_STRING;
    return keep(body, &joined, &content->string);
}

/* The protocol sends a call's arguments as JSON text, and templates take an object. */
static lq_status parse_arguments(fields *body, const json *calls) {
    for (size_t i = 0; json_is(calls, JSON_ARRAY) && i < calls->count; i++) {
        json *arguments = edit(json_get(json_get(&calls->items[i], "function"), "arguments"));
        if (!json_is(arguments, JSON_STRING)) continue;
        const json *parsed = NULL;
        lq_status status = json_parse(body->scratch, arguments->string, &parsed, NULL);
        if (status == LQ_ERROR_MEMORY) return fail_memory(&body->why->error);
        if (status != LQ_OK || parsed->type != JSON_OBJECT) continue;
        *arguments =
            (json){JSON_OBJECT, arguments->key, .items = parsed->items, .count = parsed->count};
    }
    return LQ_OK;
}

static lq_status adapt_message(fields *body, const json *message, size_t index) {
    const json *role = json_get(message, "role"), *content = json_get(message, "content");
    const json *calls = json_get(message, "tool_calls");
    if (!json_is(role, JSON_STRING))
        return refuse(body->why, "messages", "messages[%zu] must be an object with a role", index);
    if (is_word(role, "developer")) edit(role)->string = SPAN("system");
    TRY(parse_arguments(body, calls));
    if (json_is(content, JSON_ARRAY)) return join_parts(body, edit(content), index);
    if (json_is(content, JSON_STRING)) return LQ_OK;
    if (content || !calls)
        return refuse(body->why, "messages",
                      "messages[%zu].content must be a string or an array of text parts", index);
    json *null = edit(json_member(message, SPAN("content")));
    if (null) *null = (json){JSON_STRING, null->key, .string = SPAN("")};
    return LQ_OK;
}

/* The request's variables come after the server's, and so win. */
static lq_status add_variables(fields *body, const json *added, span *variables) {
    const json *own = &(json){JSON_OBJECT};
    if (variables->data) TRY(json_parse(body->scratch, *variables, &own, &body->why->error));
    size_t count = own->count + added->count;
    json *members = arena_new(body->scratch, json, count + 1);
    if (!members) return fail_memory(&body->why->error);
    for (size_t i = 0; i < count; i++)
        members[i] = i < own->count ? own->items[i] : added->items[i - own->count];
    return keep_json(body, &(json){JSON_OBJECT, .items = members, .count = count}, variables);
}

lq_status messages_take(fields *body, lq_chat *chat) {
    const json *messages = NULL, *tools = NULL, *variables = NULL;
    TRY(fields_take_typed(body, "messages", JSON_ARRAY, &messages));
    TRY(fields_take_typed(body, "tools", JSON_ARRAY, &tools));
    TRY(fields_take_typed(body, "chat_template_kwargs", JSON_OBJECT, &variables));
    TRY(fields_take_bool(body, "add_generation_prompt", &chat->add_generation_prompt));
    if (!messages) return refuse(body->why, "messages", "the parameter 'messages' is missing");
    for (size_t i = 0; i < messages->count; i++) TRY(adapt_message(body, &messages->items[i], i));
    if (tools && tools->count) TRY(keep_json(body, tools, &chat->tools));
    if (variables) TRY(add_variables(body, variables, &chat->variables));
    return keep_json(body, messages, &chat->messages);
}
