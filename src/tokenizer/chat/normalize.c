/* From messages as OpenAI's clients send them to messages as templates expect them. Whatever has
 * another shape is left to the template. */
#include "tokenizer/chat/conversation.h"

#include "base/size.h"

/* The tree was parsed for this call alone, so it may be changed. */
static json *editable(const json *value) {
    return (json *)value;
}

static json string_value(span text) {
    return (json){.type = JSON_STRING, .string = text};
}

/* Replaces an object's member, or adds it. */
static lq_status set_member(arena *memory, const json *object, const char *key, json value,
                            lq_error *error) {
    value.key = span_from(key);
    const json *member = json_member(object, value.key);
    if (member) {
        *editable(member) = value;
        return LQ_OK;
    }
    json *members = arena_new(memory, json, object->count + 1);
    if (!members) return fail_memory(error);
    for (size_t i = 0; i < object->count; i++) members[i] = object->items[i];
    members[object->count] = value;
    editable(object)->items = members;
    editable(object)->count++;
    return LQ_OK;
}

static void remove_member(const json *object, const char *key) {
    size_t kept = 0;
    for (size_t i = 0; i < object->count; i++)
        if (!span_is(object->items[i].key, key)) editable(object->items)[kept++] = object->items[i];
    editable(object)->count = kept;
}

/* The member that holds the text of a part of this type, or NULL if it is no kind of text. */
static const char *text_member(span type) {
    static const struct {
        const char *type, *member;
    } kinds[] = {{"text", "text"},
                 {"input_text", "text"},
                 {"output_text", "text"},
                 {"refusal", "refusal"},
                 {"thinking", "thinking"}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (span_is(type, kinds[i].type)) return kinds[i].member;
    return NULL;
}

static lq_status append_part(const json *part, size_t message, size_t index, buffer *out,
                             lq_error *error) {
    const json *type = json_get(part, "type"), *text = part;
    if (json_is(type, JSON_STRING)) {
        const char *member = text_member(type->string);
        if (!member)
            return fail(error, LQ_ERROR_INPUT, "messages[%zu]: '%.*s' content is not supported",
                        message, SPAN_ARGS(type->string));
        text = json_get(part, member);
    } else if (part->type == JSON_OBJECT) {
        text = json_get(part, "text");
    }
    if (!json_is(text, JSON_STRING))
        return fail(error, LQ_ERROR_INPUT, "messages[%zu].content[%zu] needs a type and a text",
                    message, index);
    if (index) buffer_append_byte(out, '\n');
    buffer_append(out, text->string);
    return LQ_OK;
}

static lq_status join_parts(arena *memory, const json *message, size_t index, lq_error *error) {
    const json *parts = json_get(message, "content");
    buffer joined = {0};
    lq_status status = LQ_OK;
    for (size_t i = 0; i < parts->count && status == LQ_OK; i++)
        status = append_part(&parts->items[i], index, i, &joined, error);
    span text = {joined.failed ? NULL : arena_string(memory, buffer_span(&joined)), joined.size};
    buffer_free(&joined);
    TRY(status);
    if (!text.data) return fail_memory(error);
    return set_member(memory, message, "content", string_value(text), error);
}

/* A tool's result may be any array. It is a list of parts only if it begins like
 * {"type": "text", "text": ...}, with a member that its type names. */
static bool has_parts(const json *message) {
    const json *content = json_get(message, "content");
    if (!json_is(content, JSON_ARRAY)) return false;
    bool is_result = message_has_role(message, "tool") || message_has_role(message, "ipython");
    if (!is_result || !content->count) return true;
    const json *first = &content->items[0], *type = json_get(first, "type");
    if (!json_is(type, JSON_STRING)) return false;
    const char *member = text_member(type->string);
    return json_member(first, member ? span_from(member) : type->string) != NULL;
}

/* Clients send a call's arguments as JSON text, and templates take an object. */
static lq_status parse_arguments(arena *memory, const json *function, lq_error *error) {
    if (!json_is(function, JSON_OBJECT)) return LQ_OK;
    const json *given = json_get(function, "arguments"), *parsed = &(json){.type = JSON_OBJECT};
    if (given && given->type != JSON_STRING) return LQ_OK;
    if (given && given->string.size) {
        lq_status status = json_parse(memory, given->string, &parsed, NULL);
        if (status == LQ_ERROR_MEMORY) return fail_memory(error);
        if (status != LQ_OK || parsed->type != JSON_OBJECT) return LQ_OK;
    }
    return set_member(memory, function, "arguments", *parsed, error);
}

static lq_status normalize_message(arena *memory, const json *message, size_t index,
                                   lq_error *error) {
    if (!json_get(message, "role")) return LQ_OK;
    if (message_has_role(message, "developer"))
        TRY(set_member(memory, message, "role", string_value(SPAN("system")), error));

    const json *calls = json_get(message, "tool_calls");
    for (size_t i = 0; json_is(calls, JSON_ARRAY) && i < calls->count; i++)
        TRY(parse_arguments(memory, json_get(&calls->items[i], "function"), error));
    // Templates ask whether the key is there, not whether it holds a call.
    if (!calls || (calls->type == JSON_ARRAY && !calls->count))
        remove_member(message, "tool_calls");

    if (has_parts(message)) return join_parts(memory, message, index, error);
    if (json_get(message, "content")) return LQ_OK;
    return set_member(memory, message, "content", string_value(SPAN("")), error);
}

/* Clients send back the reasoning that led to a call, and each family of templates has its own name
 * for it. gpt-oss's refuses it beside content. */
static lq_status share_reasoning(arena *memory, const json *message, lq_error *error) {
    const json *given = json_get(message, "reasoning"), *content = json_get(message, "content");
    if (!given) given = json_get(message, "reasoning_content");
    if (!json_is(given, JSON_STRING) || !json_get(message, "tool_calls")) return LQ_OK;
    json reasoning = *given;
    bool has_content = !json_is(content, JSON_STRING) || content->string.size;
    TRY(set_member(memory, message, "reasoning_content", reasoning, error));
    if (has_content || json_get(message, "thinking")) return LQ_OK;
    return set_member(memory, message, "thinking", reasoning, error);
}

lq_status conversation_normalize(arena *memory, conversation *self, lq_error *error) {
    bool calls_tools = self->tools.count && self->options.tool_choice != LQ_TOOL_CHOICE_NONE;
    for (size_t i = 0; i < self->messages.count; i++) {
        TRY(normalize_message(memory, &self->messages.items[i], i, error));
        if (calls_tools) TRY(share_reasoning(memory, &self->messages.items[i], error));
    }
    if (!self->tools.count) self->tools.type = JSON_NULL;
    return LQ_OK;
}
