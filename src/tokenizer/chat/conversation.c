/* Parses and checks an lq_chat. */
#include "tokenizer/chat/conversation.h"

#include "base/utf8.h"

/* An absent text gives null. Data sets often hold their tools as JSON inside a JSON string. */
static lq_status parse_json(arena *memory, span text, const char *name, const json **parsed,
                            lq_error *error) {
    if (!text.data) return LQ_OK;
    TRY(json_parse(memory, text, parsed, error));
    if (strcmp(name, "tools") != 0 || (*parsed)->type != JSON_STRING) return LQ_OK;
    return json_parse(memory, (*parsed)->string, parsed, error);
}

static lq_status parse_part(arena *memory, span text, const char *name, json_type type, json *part,
                            lq_error *error) {
    const json *parsed = &(json){.type = JSON_NULL};
    lq_status status = parse_json(memory, text, name, &parsed, error);
    in_context(error, status, "%s", name);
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
    if (message_has_role(&messages->items[0], "system")) return LQ_OK;
    TRY(in_context(error, utf8_check(content, LQ_ERROR_INPUT, error), "the system message"));
    json *members = arena_new(memory, json, 2);
    json *items = arena_new(memory, json, messages->count + 1);
    if (!members || !items) return fail_memory(error);
    members[0] = (json){.type = JSON_STRING, .key = SPAN("role"), .string = SPAN("system")};
    members[1] = (json){.type = JSON_STRING, .key = SPAN("content"), .string = content};
    items[0] = (json){.type = JSON_OBJECT, .items = members, .count = 2};
    memcpy(items + 1, messages->items, messages->count * sizeof *items);
    messages->items = items;
    messages->count++;
    return LQ_OK;
}

lq_status conversation_read_tools(arena *memory, span text, json *tools, lq_error *error) {
    TRY(parse_part(memory, text, "tools", JSON_ARRAY, tools, error));
    return check_objects(tools, error);
}

lq_status conversation_read(arena *memory, const lq_chat *chat, bool normalize, conversation *read,
                            lq_error *error) {
    *read = (conversation){.options = LQ_CHAT_INIT};
    lq_chat *options = &read->options;
    TRY(options_merge(options, chat, error));
    TRY(parse_part(memory, options->messages, "messages", JSON_ARRAY, &read->messages, error));
    TRY(conversation_read_tools(memory, options->tools, &read->tools, error));
    if (read->messages.type == JSON_NULL || !read->messages.count)
        return fail(error, LQ_ERROR_INPUT, "messages must hold at least one message");
    TRY(check_objects(&read->messages, error));
    if (normalize) TRY(conversation_normalize(memory, read, error));
    if (options->system.data)
        TRY(add_system_message(memory, options->system, &read->messages, error));
    return parse_part(memory, options->variables, "variables", JSON_OBJECT, &read->variables,
                      error);
}
