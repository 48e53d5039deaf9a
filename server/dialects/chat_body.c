#include "server/dialects/dialect.h"

#include "base/size.h"

static void put(buffer *out, const char *name, const json *value) {
    if (!value) return;
    json_write_key(out, name);
    json_write(out, value);
}

static void begin_item(buffer *list) {
    buffer_append_string(list, list->size ? ", {" : "{");
}

void chat_body_put(chat_body *self, const char *name, const json *value) {
    put(&self->out, name, value);
}

void chat_body_end_answer(chat_body *self) {
    if (!self->has_answer) return;
    buffer *out = &self->messages;
    begin_item(out);
    json_write_member(out, "role", SPAN("assistant"));
    json_write_member(out, "content", buffer_span(&self->content));
    if (self->reasoning.size)
        json_write_member(out, "reasoning_content", buffer_span(&self->reasoning));
    buffer_append_string(out, ", \"tool_calls\": [");
    buffer_append(out, buffer_span(&self->calls));
    buffer_append_string(out, "]}");
    out->failed |= self->content.failed || self->reasoning.failed || self->calls.failed;
    self->content.size = self->reasoning.size = self->calls.size = 0;
    self->has_answer = false;
}

void chat_body_add_message(chat_body *self, span role, const json *content, const json *call_id) {
    chat_body_end_answer(self);
    begin_item(&self->messages);
    json_write_member(&self->messages, "role", role);
    put(&self->messages, "content", content);
    put(&self->messages, "tool_call_id", call_id);
    buffer_append_byte(&self->messages, '}');
}

void chat_body_add_text(chat_body *self, buffer *part, span text) {
    self->has_answer = true;
    if (part->size && text.size) buffer_append_byte(part, '\n');
    buffer_append(part, text);
}

void chat_body_add_call(chat_body *self, span id, span name, const json *arguments) {
    buffer *out = &self->calls;
    self->has_answer = true;
    begin_item(out);
    json_write_member(out, "id", id);
    buffer_append_string(out, ", \"type\": \"function\", \"function\": {");
    json_write_member(out, "name", name);
    put(out, "arguments", arguments);
    buffer_append_string(out, "}}");
}

lq_status chat_body_put_tools(chat_body *self, const json *tools, const char *type,
                              const char *schema_key) {
    buffer *out = &self->out;
    if (!tools) return LQ_OK;
    json_write_key(out, "tools");
    buffer_append_byte(out, '[');
    for (size_t i = 0; i < tools->count; i++) {
        const json *tool = &tools->items[i], *kind = json_get(tool, "type");
        span name;
        if (kind && !(kind->type == JSON_STRING && span_is(kind->string, type)))
            return refuse(self->given->why, "tools",
                          "tools[%zu] must be of the type '%s': the server runs no tool itself", i,
                          type);
        TRY(chat_body_need_string(self, tool, "name", "tools", &name));
        buffer_printf(out, "%s{\"type\": \"function\", \"function\": {", i ? ", " : "");
        json_write_member(out, "name", name);
        put(out, "description", json_get(tool, "description"));
        put(out, "parameters", json_get(tool, schema_key));
        put(out, "strict", json_get(tool, "strict"));
        buffer_append_string(out, "}}");
    }
    buffer_append_byte(out, ']');
    return LQ_OK;
}

void chat_body_put_named_tool(chat_body *self, const json *name) {
    json_write_key(&self->out, "tool_choice");
    buffer_append_string(&self->out, "{\"type\": \"function\", \"function\": {");
    put(&self->out, "name", name);
    buffer_append_string(&self->out, "}}");
}

void chat_body_put_format(chat_body *self, const json *format) {
    if (!format) return;
    json_write_key(&self->out, "response_format");
    buffer_append_byte(&self->out, '{');
    put(&self->out, "type", json_get(format, "type"));
    if (json_get(format, "schema")) put(&self->out, "json_schema", format);
    buffer_append_byte(&self->out, '}');
}

lq_status chat_body_need_string(chat_body *self, const json *object, const char *key,
                                const char *place, span *value) {
    const json *member = json_get(object, key);
    *value = json_is(member, JSON_STRING) ? member->string : (span){0};
    if (value->data) return LQ_OK;
    return refuse(self->given->why, place, "an item of %s needs a string as its '%s'", place, key);
}

static lq_status finish(chat_body *self) {
    parameters *given = self->given;
    buffer *out = &self->out;
    chat_body_end_answer(self);
    for (size_t i = 0; i < given->object->count; i++) {
        const json *member = &given->object->items[i];
        if (given->taken[i]) continue;
        if (out->size > 1) buffer_append_string(out, ", ");
        json_write_string(out, member->key);
        buffer_append_byte(out, ':');
        json_write(out, member);
    }
    json_write_key(out, "messages");
    buffer_append_byte(out, '[');
    buffer_append(out, buffer_span(&self->messages));
    buffer_append_string(out, "]}");
    out->failed |= self->messages.failed;
    TRY(buffer_status(out, &given->why->error));
    return parameters_open(given, buffer_span(out), given->scratch, given->why);
}

lq_status chat_body_rewrite(api_request *request, parameters *given, body_rewrite rewrite) {
    static const char *const unshown[] = {"n", "logprobs", "return_token_ids", "messages"};
    chat_body self = {.given = given};
    buffer_append_byte(&self.out, '{');
    lq_status status = rewrite(request, &self);
    for (size_t i = 0; status == LQ_OK && i < COUNT_OF(unshown); i++)
        status = parameters_forbid(given, unshown[i]);
    if (status == LQ_OK) status = finish(&self);
    buffer *parts[] = {&self.out, &self.messages, &self.content, &self.reasoning, &self.calls};
    for (size_t i = 0; i < COUNT_OF(parts); i++) buffer_free(parts[i]);
    return status;
}
