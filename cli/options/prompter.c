#include "options/prompter.h"

#include "options/structure.h"

static struct {
    const char *path;
    const char *name;
    const char *system;
    const char *tools;
    text_list variables;
    bool no_generation_prompt;
    bool continues;
} settings;

const option_group template_options = {
    .title = "Chat template",
    .options =
        (const option[]){
            {"chat-template", "FILE", "a Jinja file to use in place of the model's template",
             .string = &settings.path},
            {"template-name", "NAME", "which of the model's named templates to use",
             .string = &settings.name},
            {"system", "TEXT", "the system message, for conversations that have none",
             .string = &settings.system},
            {"tools", "FILE", "a JSON array of tool schemas, for rows that bring none",
             .string = &settings.tools},
            {"template-var", "KEY=JSON", "a further variable, such as enable_thinking=false",
             .texts = &settings.variables},
            {"no-generation-prompt", NULL, "don't begin the assistant's turn",
             .sets = &settings.no_generation_prompt},
            {"continue-final-message", NULL, "go on from the last message, which is unfinished",
             .sets = &settings.continues},
            {0},
        },
};

bool template_options_given(void) {
    return settings.path || settings.name || settings.system || settings.tools ||
           settings.variables.count || settings.no_generation_prompt || settings.continues ||
           structure_has_tool_choice();
}

bool template_file_given(void) {
    return settings.path != NULL;
}

static lq_status read_variable(arena *memory, span given, json *member, lq_error *error) {
    size_t equals = span_find(given, SPAN("="));
    if (equals == NOT_FOUND || equals == 0)
        return fail(error, LQ_ERROR_ARGUMENT, "--template-var takes KEY=JSON, not '%.*s'",
                    SPAN_ARGS(given));
    span key = span_slice(given, 0, equals);
    const json *value = NULL;
    lq_status status = json_parse(memory, span_after(given, equals + 1), &value, error);
    if (status == LQ_ERROR_FORMAT)
        return fail(error, LQ_ERROR_ARGUMENT,
                    "--template-var %.*s: the value is not JSON: write true, false, a number or "
                    "\"text in quotes\"",
                    SPAN_ARGS(given));
    TRY(status);
    *member = *value;
    member->key = key;
    return LQ_OK;
}

static lq_status read_variables(arena *memory, span *object, lq_error *error) {
    size_t count = settings.variables.count;
    json *members = arena_new(memory, json, count);
    if (!members) return fail_memory(error);
    for (size_t i = 0; i < count; i++)
        TRY(read_variable(memory, settings.variables.items[i], &members[i], error));
    return json_to_text(memory, &(json){.type = JSON_OBJECT, .items = members, .count = count},
                        object, error);
}

static lq_status read_tools(arena *memory, span *array, lq_error *error) {
    const json *tools = NULL;
    TRY(json_load(memory, settings.tools, &tools, error));
    TRY(json_expect(tools, JSON_ARRAY, settings.tools, error));
    return json_to_text(memory, tools, array, error);
}

lq_status prompter_start(prompter *prompts, lq_error *error) {
    if (prompts->chat_template) return LQ_OK;
    lq_chat *chat = &prompts->defaults;
    *chat = (lq_chat)LQ_CHAT_INIT;
    chat->system = span_from(settings.system);
    chat->template_name = settings.name;
    chat->add_generation_prompt = !settings.no_generation_prompt;
    chat->continue_final_message = settings.continues;
    structure_apply_tool_choice(chat);
    chat->plain_text = prompts->plain_text;
    TRY(read_variables(&prompts->memory, &chat->variables, error));
    if (settings.tools) TRY(read_tools(&prompts->memory, &chat->tools, error));

    lq_chat_template_options options = LQ_CHAT_TEMPLATE_OPTIONS_INIT;
    options.path = settings.path;
    lq_status status =
        lq_chat_template_open(prompts->tokenizer, &options, &prompts->chat_template, error);
    prompts->has_no_template = status == LQ_ERROR_ARGUMENT;
    if (!prompts->has_no_template) return status;
    return fail(error, LQ_ERROR_UNSUPPORTED,
                "the model has no chat template: use an instruct model, or give --chat-template");
}

void prompter_free(prompter *prompts) {
    lq_chat_template_close(prompts->chat_template);
    arena_free(&prompts->memory);
}

lq_status prompter_describe(prompter *prompts, arena *memory, span text, const json *object,
                            lq_chat *chat, lq_error *error) {
    TRY(prompter_start(prompts, error));
    *chat = prompts->defaults;
    const json *tools = json_get(object, "tools"), *messages = json_get(object, "messages");
    if (tools) TRY(json_to_text(memory, tools, &chat->tools, error));
    if (messages) return json_to_text(memory, messages, &chat->messages, error);
    if (!text.data) return fail(error, LQ_ERROR_INPUT, "a chat needs `messages` or `text`");
    const json members[] = {{.type = JSON_STRING, .key = SPAN("role"), .string = SPAN("user")},
                            {.type = JSON_STRING, .key = SPAN("content"), .string = text}};
    const json message = {.type = JSON_OBJECT, .items = members, .count = 2};
    return json_to_text(memory, &(json){.type = JSON_ARRAY, .items = &message, .count = 1},
                        &chat->messages, error);
}

lq_status prompter_render(prompter *prompts, lq_text text, const json *object, char **prompt,
                          size_t *size, lq_error *error) {
    arena memory = {0};
    lq_chat chat;
    lq_status status = prompter_describe(prompts, &memory, text, object, &chat, error);
    if (status == LQ_OK)
        status = lq_chat_render(prompts->chat_template, &chat, prompt, size, error);
    arena_free(&memory);
    return status;
}

lq_status prompter_encode(prompter *prompts, lq_text text, const json *object, int32_t **ids,
                          size_t *count, lq_error *error) {
    arena memory = {0};
    lq_chat chat;
    lq_status status = prompter_describe(prompts, &memory, text, object, &chat, error);
    if (status == LQ_OK) status = lq_chat_encode(prompts->chat_template, &chat, ids, count, error);
    arena_free(&memory);
    return status;
}
