/* OpenAI's Responses. Nothing is stored, so a request brings its whole conversation. */
#include "server/dialects/dialect.h"

#include "base/size.h"

static lq_status add_texts(chat_body *body, const json *content, buffer *part) {
    if (json_is(content, JSON_STRING)) chat_body_add_text(body, part, content->string);
    for (size_t i = 0; json_is(content, JSON_ARRAY) && i < content->count; i++) {
        const json *each = &content->items[i];
        span text;
        TRY(chat_body_need_string(body, each, json_get(each, "refusal") ? "refusal" : "text",
                                  "input", &text));
        chat_body_add_text(body, part, text);
    }
    return LQ_OK;
}

static lq_status add_item(chat_body *body, const json *item) {
    span type = SPAN("message"), role, id, name;
    const json *content = json_get(item, "content");
    if (json_get(item, "type")) TRY(chat_body_need_string(body, item, "type", "input", &type));
    if (span_is(type, "message")) {
        TRY(chat_body_need_string(body, item, "role", "input", &role));
        if (span_is(role, "assistant")) return add_texts(body, content, &body->content);
        chat_body_add_message(body, role, content, NULL);
        return LQ_OK;
    }
    if (span_is(type, "reasoning"))
        return add_texts(body, content ? content : json_get(item, "summary"), &body->reasoning);
    if (!span_is(type, "function_call") && !span_is(type, "function_call_output"))
        return refuse(body->given->why, "input", "an item of the type '%.*s' is not supported",
                      SPAN_ARGS(type));
    TRY(chat_body_need_string(body, item, "call_id", "input", &id));
    if (span_is(type, "function_call_output")) {
        chat_body_add_message(body, SPAN("tool"), json_get(item, "output"),
                              json_get(item, "call_id"));
        return LQ_OK;
    }
    TRY(chat_body_need_string(body, item, "name", "input", &name));
    chat_body_add_call(body, id, name, json_get(item, "arguments"));
    return LQ_OK;
}

static lq_status rewrite_input(chat_body *body) {
    const json *instructions = NULL, *input = parameters_take(body->given, "input");
    TRY(parameters_take_typed(body->given, "instructions", JSON_STRING, &instructions));
    if (instructions) chat_body_add_message(body, SPAN("system"), instructions, NULL);
    if (json_is(input, JSON_STRING))
        chat_body_add_message(body, SPAN("user"), input, NULL);
    else if (!json_is(input, JSON_ARRAY))
        return refuse(body->given->why, "input", "input must be a string or an array of items");
    for (size_t i = 0; input->type == JSON_ARRAY && i < input->count; i++)
        TRY(add_item(body, &input->items[i]));
    return LQ_OK;
}

static lq_status rewrite_tools(chat_body *body) {
    const json *tools = NULL, *choice = parameters_take(body->given, "tool_choice");
    TRY(parameters_take_typed(body->given, "tools", JSON_ARRAY, &tools));
    if (json_get(choice, "name"))
        chat_body_put_named_tool(body, json_get(choice, "name"));
    else
        chat_body_put(body, "tool_choice", choice);
    return chat_body_put_tools(body, tools, "function", "parameters");
}

/* The reasoning comes whole and in the clear, whatever summary or encryption is asked for. */
static lq_status rewrite_settings(chat_body *body) {
    parameters *given = body->given;
    const json *text = NULL, *reasoning = NULL, *included = NULL;
    span truncation = {0};
    TRY(parameters_take_object(given, "text", (const char *[]){"format", "verbosity", NULL},
                               &text));
    TRY(parameters_take_object(given, "reasoning",
                               (const char *[]){"effort", "summary", "generate_summary", NULL},
                               &reasoning));
    TRY(parameters_take_typed(given, "include", JSON_ARRAY, &included));
    TRY(parameters_take_string(given, "truncation", &truncation));
    for (size_t i = 0; included && i < included->count; i++)
        if (included->items[i].type != JSON_STRING ||
            !span_is(included->items[i].string, "reasoning.encrypted_content"))
            return refuse(given->why, "include", "include[%zu] is not supported", i);
    if (truncation.data && !span_is(truncation, "auto") && !span_is(truncation, "disabled"))
        return refuse(given->why, "truncation", "truncation must be auto or disabled");
    if (truncation.data)
        json_write_member(&body->out, "overflow",
                          span_is(truncation, "auto") ? SPAN("truncate") : SPAN("error"));
    chat_body_put_format(body, json_get(text, "format"));
    chat_body_put(body, "verbosity", json_get(text, "verbosity"));
    chat_body_put(body, "reasoning_effort", json_get(reasoning, "effort"));
    chat_body_put(body, "max_tokens", parameters_take(given, "max_output_tokens"));
    return LQ_OK;
}

static void repeat_member(buffer *out, const json *object, const char *key, const char *if_absent) {
    json_write_key(out, key);
    if (json_get(object, key))
        json_write(out, json_get(object, key));
    else
        buffer_append_string(out, if_absent);
}

/* An answer repeats these of its request. */
static lq_status keep_settings(api_request *request, const json *given, lq_error *error) {
    const json *tools = json_get(given, "tools");
    buffer out = {0};
    buffer_append_string(&out, "{\"tools\": [");
    for (size_t i = 0; tools && i < tools->count; i++) {
        buffer_printf(&out, "%s{\"type\": \"function\"", i ? ", " : "");
        repeat_member(&out, &tools->items[i], "name", "null");
        repeat_member(&out, &tools->items[i], "description", "null");
        repeat_member(&out, &tools->items[i], "parameters", "null");
        repeat_member(&out, &tools->items[i], "strict", "false");
        buffer_append_byte(&out, '}');
    }
    buffer_append_byte(&out, ']');
    repeat_member(&out, given, "tool_choice", "\"auto\"");
    repeat_member(&out, given, "parallel_tool_calls", "true");
    repeat_member(&out, given, "instructions", "null");
    repeat_member(&out, given, "max_output_tokens", "null");
    repeat_member(&out, given, "temperature", "null");
    repeat_member(&out, given, "top_p", "null");
    repeat_member(&out, given, "text", "{\"format\": {\"type\": \"text\"}}");
    repeat_member(&out, given, "metadata", "{}");
    request->repeated =
        (span){out.failed ? NULL : arena_string(&request->memory, buffer_span(&out)), out.size};
    buffer_free(&out);
    return request->repeated.data ? LQ_OK : fail_memory(error);
}

lq_status responses_rewrite(api_request *request, chat_body *body) {
    parameters *given = body->given;
    static const char *const stateful[] = {"previous_response_id", "conversation"};
    for (size_t i = 0; i < COUNT_OF(stateful); i++)
        if (parameters_take(given, stateful[i]))
            return refuse(given->why, stateful[i],
                          "%s is not supported, since nothing is stored: send the whole "
                          "conversation as input",
                          stateful[i]);
    TRY(rewrite_input(body));
    TRY(rewrite_tools(body));
    TRY(rewrite_settings(body));
    return keep_settings(request, given->object, &given->why->error);
}
