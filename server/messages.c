#include "server/messages.h"

#include "base/request_json.h"
#include "base/size.h"

static lq_status keep_json(parameters *body, const json *value, span *kept) {
    return json_to_text(body->scratch, value, kept, &body->why->error);
}

/* The library leaves a message of another shape to the template, but the protocol forbids one. */
static lq_status check_message(parameters *body, const json *message, size_t index) {
    const json *content = json_get(message, "content");
    if (!json_is(json_get(message, "role"), JSON_STRING))
        return refuse(body->why, "messages", "messages[%zu] must be an object with a role", index);
    if (!content || content->type == JSON_STRING || content->type == JSON_ARRAY) return LQ_OK;
    return refuse(body->why, "messages",
                  "messages[%zu].content must be a string or an array of text parts", index);
}

/* The request's variables come after the server's, and so win. */
static lq_status add_variables(parameters *body, const json *added, span *variables) {
    const json *own = &(json){.type = JSON_OBJECT};
    if (variables->data) TRY(json_parse(body->scratch, *variables, &own, &body->why->error));
    size_t count = own->count + added->count;
    json *members = arena_new(body->scratch, json, count + 1);
    if (!members) return fail_memory(&body->why->error);
    for (size_t i = 0; i < count; i++)
        members[i] = i < own->count ? own->items[i] : added->items[i - own->count];
    return keep_json(body, &(json){.type = JSON_OBJECT, .items = members, .count = count},
                     variables);
}

/* Templates switch reasoning by one of three variables. */
static lq_status take_effort(parameters *body, span *variables) {
    static const char *const efforts[] = {"none", "minimal", "low", "medium",
                                          "high", "xhigh",   "max"};
    const json *given = NULL;
    TRY(parameters_take_typed(body, "reasoning_effort", JSON_STRING, &given));
    for (size_t i = 0; given && i < COUNT_OF(efforts); i++) {
        if (!span_is(given->string, efforts[i])) continue;
        const json members[] = {
            *given,
            {.type = JSON_BOOL, .key = SPAN("enable_thinking"), .boolean = i > 0},
            {.type = JSON_BOOL, .key = SPAN("thinking"), .boolean = i > 0}};
        return add_variables(
            body, &(json){.type = JSON_OBJECT, .items = members, .count = COUNT_OF(members)},
            variables);
    }
    if (!given) return LQ_OK;
    return refuse(body->why, "reasoning_effort",
                  "reasoning_effort must be none, minimal, low, medium, high, xhigh or max");
}

/* The tools of the server's command line are called only if a request requires it. */
static lq_status take_tool_choice(parameters *body, bool brings_tools, lq_chat *chat) {
    const json *given = parameters_take(body, "tool_choice");
    const json *name = json_get(json_get(given, "function"), "name");
    chat->tool_choice = LQ_TOOL_CHOICE_AUTO;
    if (json_is(name, JSON_STRING) && strlen(name->string.data) == name->string.size) {
        chat->tool_choice = LQ_TOOL_CHOICE_REQUIRED;
        chat->tool_name = name->string.data;
    } else if (given && !(given->type == JSON_STRING &&
                          tool_choice_from(given->string, &chat->tool_choice))) {
        return refuse(body->why, "tool_choice",
                      "tool_choice must be none, auto, required, or a function by its name");
    }
    if (chat->tool_choice == LQ_TOOL_CHOICE_AUTO && !brings_tools)
        chat->tool_choice = LQ_TOOL_CHOICE_NONE;
    if (chat->tool_choice == LQ_TOOL_CHOICE_NONE) return LQ_OK;
    return parameters_take_bool(body, "parallel_tool_calls", &chat->parallel_tool_calls);
}

lq_status messages_take(parameters *body, lq_chat *chat) {
    const json *messages = NULL, *tools = NULL, *variables = NULL;
    TRY(parameters_take_typed(body, "messages", JSON_ARRAY, &messages));
    TRY(parameters_take_typed(body, "tools", JSON_ARRAY, &tools));
    TRY(parameters_take_typed(body, "chat_template_kwargs", JSON_OBJECT, &variables));
    TRY(parameters_take_bool(body, "add_generation_prompt", &chat->add_generation_prompt));
    TRY(parameters_take_bool(body, "continue_final_message", &chat->continue_final_message));
    TRY(take_tool_choice(body, tools && tools->count, chat));
    TRY(take_effort(body, &chat->variables));
    if (!messages) return refuse(body->why, "messages", "the parameter 'messages' is missing");
    for (size_t i = 0; i < messages->count; i++) TRY(check_message(body, &messages->items[i], i));
    if (tools && tools->count) TRY(keep_json(body, tools, &chat->tools));
    if (variables) TRY(add_variables(body, variables, &chat->variables));
    return keep_json(body, messages, &chat->messages);
}
