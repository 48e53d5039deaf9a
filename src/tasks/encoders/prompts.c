#include "tasks/encoders/prompts.h"

#include "base/utf8.h"

static const message_rules *messages_of(const lq_model *model, lq_task kind) {
    const recipe_book *book = &model->recipes;
    return kind == LQ_TASK_EMBED ? &book->embedding.messages : &book->classifying.messages;
}

static void write_message(buffer *out, bool structured, const char *role, span content) {
    buffer_printf(out, "%s{\"role\": \"%s\", \"content\": %s", out->size ? ", " : "[", role,
                  structured ? "[{\"type\": \"text\", \"text\": " : "");
    json_write_string(out, content);
    buffer_append_string(out, structured ? "}]}" : "}");
}

/* The prompt is a system message. A pair is a query and a document, and one text a user's. */
static lq_status encode_messages(const message_rules *rules, span prompt, const span texts[2],
                                 bool plain_text, id_list *ids, lq_error *error) {
    buffer messages = {0};
    if (prompt.size) write_message(&messages, rules->structured, "system", prompt);
    write_message(&messages, rules->structured, texts[1].data ? "query" : "user", texts[0]);
    if (texts[1].data) write_message(&messages, rules->structured, "document", texts[1]);
    buffer_append_byte(&messages, ']');
    lq_chat chat = rules->chat;
    chat.messages = buffer_span(&messages);
    chat.plain_text = plain_text;
    lq_status status = buffer_status(&messages, error);
    if (status == LQ_OK)
        status = lq_chat_encode(rules->layout, &chat, &ids->items, &ids->count, error);
    ids->capacity = ids->count;
    buffer_free(&messages);
    return status;
}

/* A model is read at the template's end, which is what two conversations end in alike. The fillers
 * are sentence-transformers' own, since a vocabulary that lacks them makes them part of that end.
 */
static lq_status restore_end(const message_rules *rules, span prompt, bool is_pair, id_list *ids,
                             lq_error *error) {
    const span fillers[] = {SPAN("0"), SPAN("1 2 3 4")};
    id_list probes[2] = {0};
    lq_status status = LQ_OK;
    for (size_t i = 0; i < COUNT_OF(probes) && status == LQ_OK; i++) {
        span texts[] = {fillers[i], is_pair ? fillers[i] : (span){0}};
        status = encode_messages(rules, prompt, texts, false, &probes[i], error);
    }
    size_t shorter = min_size(probes[0].count, probes[1].count), shared = 0;
    while (shared < shorter && probes[0].items[probes[0].count - 1 - shared] ==
                                   probes[1].items[probes[1].count - 1 - shared])
        shared++;
    for (size_t back = 1; shared < shorter && back <= min_size(shared, ids->count); back++)
        ids->items[ids->count - back] = probes[0].items[probes[0].count - back];
    for (size_t i = 0; i < COUNT_OF(probes); i++) array_free(&probes[i]);
    return status;
}

static lq_status read_messages(const lq_request *request, lq_encoder *encoder, input_rules rules,
                               size_t limit, lq_input *input, lq_error *error) {
    (void)encoder;
    const message_rules *messages = messages_of(input->model, request->task);
    span texts[] = {request->text, request->text_pair};
    for (size_t i = 0; i < COUNT_OF(texts); i++) TRY(utf8_check(texts[i], LQ_ERROR_INPUT, error));
    TRY(encode_messages(messages, rules.prefix, texts, request->plain_text, &input->ids, error));
    input->tokens = input->ids.count;
    if (input->tokens <= limit) return LQ_OK;
    TRY(input_overflows(request, rules, limit, input, error));
    input->ids.count = limit;
    if (!messages->keeps_end) return LQ_OK;
    return restore_end(messages, rules.prefix, texts[1].data, &input->ids, error);
}

static lq_status find_prompt(const recipe *steps, const char *name, span *prompt, lq_error *error) {
    const json *prompts = steps->prompts, *found = json_get(prompts, name);
    // sentence-transformers gives every embedder these two.
    *prompt = json_is(found, JSON_STRING) ? found->string : (span){0};
    if (prompt->data || strcmp(name, "query") == 0 || strcmp(name, "document") == 0) return LQ_OK;
    buffer known = {0};
    for (size_t i = 0; json_is(prompts, JSON_OBJECT) && i < prompts->count; i++)
        buffer_printf(&known, "%s%.*s", i ? ", " : "", SPAN_ARGS(prompts->items[i].key));
    error_set(error, LQ_ERROR_ARGUMENT, "`prompt_name` \"%.100s\" is not among the model's: %s",
              name, known.size ? buffer_string(&known) : "it has none");
    buffer_free(&known);
    return LQ_ERROR_ARGUMENT;
}

lq_status prompted_rules(const lq_model *model, const recipe *steps, const lq_request *request,
                         input_rules *rules, lq_error *error) {
    *rules = (input_rules){.read = steps->messages.layout && !request->ids ? read_messages : NULL,
                           .limit = request->seq_length ? model->info.context : steps->limit,
                           .overflow = LQ_OVERFLOW_TRUNCATE,
                           .prefix = request->prompt.data ? request->prompt : steps->prompt};
    if (request->ids && (request->prompt.data || request->prompt_name))
        return fail(error, LQ_ERROR_INPUT, "a prompt goes before a text, not before ids");
    TRY(in_context(error, utf8_check(request->prompt, LQ_ERROR_ARGUMENT, error), "`prompt`"));
    if (request->prompt.data || !request->prompt_name) return LQ_OK;
    return find_prompt(steps, request->prompt_name, &rules->prefix, error);
}

/* The prompt's own tokens, without the special one that would end it. */
lq_status count_unpooled(const lq_model *model, const recipe *steps, const lq_request *request,
                         span prompt, size_t *count, lq_error *error) {
    *count = 0;
    if (!steps->skips_prompt || !prompt.size || request->ids || steps->messages.layout ||
        !model->tokenizer)
        return LQ_OK;
    int32_t *ids = NULL;
    TRY(lq_tokenize(model->tokenizer, prompt, NULL, &ids, count, error));
    *count -= *count && tokenizer_is_special(model->tokenizer, ids[*count - 1]);
    lq_free(ids);
    return LQ_OK;
}
