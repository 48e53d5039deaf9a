/* A conversation as text or as ids. */
#include "tokenizer/chat/conversation.h"

#include "base/size.h"
#include "base/unicode.h"

/* As in transformers, this goes through the template at the end of a message that is to go on. */
#define CONTINUATION "CONTINUE_FINAL_MESSAGE_TAG"

static lq_status tag_final_message(arena *memory, json *messages, lq_error *error) {
    const json *last = &messages->items[messages->count - 1], *content = json_get(last, "content");
    if (!json_is(content, JSON_STRING))
        return fail(error, LQ_ERROR_INPUT,
                    "`continue_final_message` needs a last message with text");
    span tag = SPAN(CONTINUATION " "), text = content->string;
    json *items = arena_copy(memory, messages->items, messages->count, sizeof *items);
    json *members = arena_copy(memory, last->items, last->count, sizeof *members);
    char *tagged = arena_new(memory, char, text.size + tag.size + 1);
    if (!items || !members || !tagged) return fail_memory(error);
    memcpy(mempcpy(tagged, text.data, text.size), tag.data, tag.size);
    members[content - last->items].string = (span){tagged, text.size + tag.size};
    items[messages->count - 1].items = members;
    messages->items = items;
    return LQ_OK;
}

/* A template that took the tag's space away would have trimmed the message too. */
static lq_status cut_at_tag(buffer *out, lq_error *error) {
    span text = buffer_span(out), tag = SPAN(CONTINUATION);
    size_t place = NOT_FOUND;
    for (size_t at = 0, next; (next = span_find(span_after(text, at), tag)) != NOT_FOUND;
         at = place + 1)
        place = at + next;
    TRY(buffer_status(out, error));
    if (place == NOT_FOUND)
        return fail(error, LQ_ERROR_INPUT,
                    "`continue_final_message` is set, but the template leaves that message out");
    bool trims = !span_starts_with(span_after(text, place + tag.size), SPAN(" "));
    out->size = trims ? unicode_strip_right(span_slice(text, 0, place)).size : place;
    return LQ_OK;
}

static json *append_members(json *next, const json *members, size_t count) {
    for (size_t i = 0; i < count; i++) *next++ = members[i];
    return next;
}

static lq_status run_template(const lq_chat_template *chat_template, const conversation *self,
                              bool guarded, arena *memory, buffer *out, lq_error *error) {
    json messages = self->messages, tools = self->tools;
    if (guarded && !(guard_mark(chat_template, memory, &messages) &&
                     guard_mark(chat_template, memory, &tools)))
        return fail_memory(error);
    bool continues = self->options.continue_final_message;
    if (continues) TRY(tag_final_message(memory, &messages, error));
    const named_template *chosen = NULL;
    TRY(chat_choose(chat_template, self->options.template_name, tools.type != JSON_NULL, &chosen,
                    error));

    // The caller's variables may replace special tokens and `documents`, but not the conversation.
    const json documents = {.type = JSON_NULL, .key = SPAN("documents")};
    const json fixed[] = {messages,
                          tools,
                          {.type = JSON_BOOL,
                           .key = SPAN("add_generation_prompt"),
                           .boolean = self->options.add_generation_prompt && !continues}};
    const json_members *tokens = &chat_template->tokens;
    size_t count = tokens->count + 1 + self->variables.count + COUNT_OF(fixed);
    json *variables = arena_new(memory, json, count);
    if (!variables) return fail_memory(error);
    json *next = append_members(variables, tokens->items, tokens->count);
    next = append_members(next, &documents, 1);
    next = append_members(next, self->variables.items, self->variables.count);
    append_members(next, fixed, COUNT_OF(fixed));
    const json all = {.type = JSON_OBJECT, .items = variables, .count = count};
    lq_status status = jinja_render(chosen->compiled, &all, out, error);
    if (status == LQ_OK && continues) return cut_at_tag(out, error);
    // The template compiled, so only this conversation led it to what loquo lacks.
    if (status == LQ_ERROR_UNSUPPORTED) status = LQ_ERROR_INPUT;
    return in_context(error, status, "%s", chosen->origin);
}

/* If `guards` is not NULL, it receives the offsets inside the users' special-token strings. */
static lq_status render(const lq_chat_template *chat_template, const conversation *self,
                        buffer *out, offset_list *guards, lq_error *error) {
    arena memory = {0};
    lq_status status = run_template(chat_template, self, guards != NULL, &memory, out, error);
    arena_free(&memory);
    TRY(status);
    if (guards && !guard_unmark(out, guards)) return fail_memory(error);
    buffer_string(out);
    return buffer_status(out, error);
}

static lq_status check_has_tokenizer(const lq_chat_template *chat_template, lq_error *error) {
    if (chat_template->tokenizer) return LQ_OK;
    return fail(error, LQ_ERROR_ARGUMENT, "encoding a chat needs a tokenizer");
}

lq_status conversation_encode(const lq_chat_template *chat_template, const conversation *self,
                              id_list *ids, lq_error *error) {
    TRY(check_has_tokenizer(chat_template, error));
    buffer text = {0};
    offset_list guards = {0};
    array_free(ids);
    lq_status status =
        render(chat_template, self, &text, self->options.plain_text ? &guards : NULL, error);
    if (status == LQ_OK)
        status = tokenizer_encode_guarded(chat_template->tokenizer, buffer_span(&text),
                                          guards.items, guards.count, ids, error);
    buffer_free(&text);
    array_free(&guards);
    return status;
}

/* `guards` is NULL if only the text is wanted. A failure leaves both empty. */
static lq_status read_and_render(const lq_chat_template *chat_template, const lq_chat *chat,
                                 bool normalize, buffer *text, offset_list *guards,
                                 lq_error *error) {
    arena memory = {0};
    conversation read;
    lq_status status = conversation_read(&memory, chat, normalize, &read, error);
    if (status == LQ_OK)
        status = render(chat_template, &read, text, read.options.plain_text ? guards : NULL, error);
    arena_free(&memory);
    if (status == LQ_OK) return LQ_OK;
    if (guards) array_free(guards);
    buffer_free(text);
    return status;
}

/* What transformers renders keeps its text, byte for byte. What it would refuse may only be in the
 * form that clients send. If that does not help, the first refusal stands. */
static lq_status render_leniently(const lq_chat_template *chat_template, const lq_chat *chat,
                                  buffer *text, offset_list *guards, lq_error *error) {
    lq_status status = read_and_render(chat_template, chat, false, text, guards, error);
    if (status != LQ_ERROR_INPUT) return status;
    lq_status again = read_and_render(chat_template, chat, true, text, guards, NULL);
    return again == LQ_OK ? LQ_OK : again == LQ_ERROR_MEMORY ? fail_memory(error) : status;
}

lq_status lq_chat_render(const lq_chat_template *chat_template, const lq_chat *chat, char **text,
                         size_t *size, lq_error *error) {
    buffer out = {0};
    lq_status status = render_leniently(chat_template, chat, &out, NULL, error);
    *text = out.data;
    *size = out.size;
    return status;
}

lq_status lq_chat_encode(const lq_chat_template *chat_template, const lq_chat *chat, int32_t **ids,
                         size_t *count, lq_error *error) {
    id_list list = {0};
    buffer text = {0};
    offset_list guards = {0};
    lq_status status = check_has_tokenizer(chat_template, error);
    if (status == LQ_OK) status = render_leniently(chat_template, chat, &text, &guards, error);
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

lq_status lq_encode_chat(lq_encoder *encoder, const lq_chat_template *chat_template,
                         const lq_chat *chat, const lq_encode_options *options, lq_error *error) {
    TRY(check_has_tokenizer(chat_template, error));
    buffer text = {0};
    offset_list guards = {0};
    TRY(render_leniently(chat_template, chat, &text, &guards, error));
    lq_status status = encoder_encode_guarded(encoder, buffer_span(&text), guards.items,
                                              guards.count, options, error);
    buffer_free(&text);
    array_free(&guards);
    return status;
}
