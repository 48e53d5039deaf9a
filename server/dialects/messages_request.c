/* Anthropic's Messages. */
#include "server/dialects/dialect.h"

static lq_status add_answer_block(chat_body *body, const json *given, span type) {
    span text, name;
    if (span_is(type, "redacted_thinking")) return LQ_OK;
    if (span_is(type, "tool_use")) {
        TRY(chat_body_need_string(body, given, "id", "messages", &text));
        TRY(chat_body_need_string(body, given, "name", "messages", &name));
        chat_body_add_call(body, text, name, json_get(given, "input"));
        return LQ_OK;
    }
    bool thinks = span_is(type, "thinking");
    if (!thinks && !span_is(type, "text"))
        return refuse(body->given->why, "messages", "'%.*s' content is not supported",
                      SPAN_ARGS(type));
    TRY(chat_body_need_string(body, given, thinks ? "thinking" : "text", "messages", &text));
    chat_body_add_text(body, thinks ? &body->reasoning : &body->content, text);
    return LQ_OK;
}

/* Each tool's result is a message of its own, and the other blocks follow as one. */
static lq_status add_blocks(chat_body *body, span role, const json *blocks) {
    json *others = arena_new(body->given->scratch, json, blocks->count);
    size_t count = 0;
    if (!others) return fail_memory(&body->given->why->error);
    for (const json *given = blocks->items; given < blocks->items + blocks->count; given++) {
        span type;
        TRY(chat_body_need_string(body, given, "type", "messages", &type));
        if (span_is(role, "assistant"))
            TRY(add_answer_block(body, given, type));
        else if (span_is(type, "tool_result"))
            chat_body_add_message(body, SPAN("tool"), json_get(given, "content"),
                                  json_get(given, "tool_use_id"));
        else
            others[count++] = *given;
    }
    if (count)
        chat_body_add_message(body, role,
                              &(json){.type = JSON_ARRAY, .items = others, .count = count}, NULL);
    return LQ_OK;
}

static lq_status rewrite_messages(chat_body *body) {
    const json *messages = NULL, *system = parameters_take(body->given, "system");
    TRY(parameters_take_typed(body->given, "messages", JSON_ARRAY, &messages));
    if (!messages)
        return refuse(body->given->why, "messages", "the parameter 'messages' is missing");
    if (system) chat_body_add_message(body, SPAN("system"), system, NULL);
    for (size_t i = 0; i < messages->count; i++) {
        const json *content = json_get(&messages->items[i], "content");
        span role;
        TRY(chat_body_need_string(body, &messages->items[i], "role", "messages", &role));
        if (json_is(content, JSON_ARRAY))
            TRY(add_blocks(body, role, content));
        else if (json_is(content, JSON_STRING) && span_is(role, "assistant"))
            chat_body_add_text(body, &body->content, content->string);
        else
            chat_body_add_message(body, role, content, NULL);
    }
    if (body->has_answer)
        chat_body_put(body, "continue_final_message", &(json){.type = JSON_BOOL, .boolean = true});
    return LQ_OK;
}

static lq_status rewrite_tools(chat_body *body) {
    static const char *const members[] = {"type", "name", "disable_parallel_tool_use", NULL};
    const json *tools = NULL, *choice = NULL;
    TRY(parameters_take_typed(body->given, "tools", JSON_ARRAY, &tools));
    TRY(chat_body_put_tools(body, tools, "custom", "input_schema"));
    TRY(parameters_take_object(body->given, "tool_choice", members, &choice));
    if (!choice) return LQ_OK;
    span type;
    const json *single = json_get(choice, "disable_parallel_tool_use");
    TRY(chat_body_need_string(body, choice, "type", "tool_choice", &type));
    if (span_is(type, "tool"))
        chat_body_put_named_tool(body, json_get(choice, "name"));
    else
        json_write_member(&body->out, "tool_choice",
                          span_is(type, "any") ? SPAN("required") : type);
    if (json_is(single, JSON_BOOL))
        chat_body_put(body, "parallel_tool_calls",
                      &(json){.type = JSON_BOOL, .boolean = !single->boolean});
    return LQ_OK;
}

/* A budget for thinking is a hint in this protocol, and no template takes one. */
static lq_status rewrite_output(chat_body *body) {
    static const char *const members[] = {"type", "budget_tokens", "display", NULL};
    const json *thinking = NULL, *output = NULL;
    TRY(parameters_take_object(body->given, "thinking", members, &thinking));
    TRY(parameters_take_object(body->given, "output_config",
                               (const char *[]){"effort", "format", NULL}, &output));
    chat_body_put_format(body, parameters_take(body->given, "output_format"));
    chat_body_put_format(body, json_get(output, "format"));
    span type = {0};
    if (thinking) TRY(chat_body_need_string(body, thinking, "type", "thinking", &type));
    if (span_is(type, "disabled"))
        json_write_member(&body->out, "reasoning_effort", SPAN("none"));
    else if (json_get(output, "effort"))
        chat_body_put(body, "reasoning_effort", json_get(output, "effort"));
    else if (thinking)
        json_write_member(&body->out, "reasoning_effort", SPAN("medium"));
    return LQ_OK;
}

lq_status messages_rewrite(api_request *request, chat_body *body) {
    (void)request;
    parameters_take(body->given, "cache_control"); // every prefix is cached
    chat_body_put(body, "stop", parameters_take(body->given, "stop_sequences"));
    TRY(rewrite_messages(body));
    TRY(rewrite_tools(body));
    return rewrite_output(body);
}
