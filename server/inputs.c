#include "server/inputs.h"

#include "server/messages.h"

static lq_status keep_text(api_request *self, span text, span *kept, problem *why) {
    *kept = (span){arena_string(&self->memory, text), text.size};
    return kept->data ? LQ_OK : fail_memory(&why->error);
}

/* Takes over ids that the library allocated. */
static lq_status keep_ids(api_request *self, int32_t *ids, size_t count, api_input *input,
                          problem *why) {
    *input = (api_input){.text = SPAN(""), .id_count = count};
    if (count) input->ids = arena_copy(&self->memory, ids, count, sizeof *ids);
    lq_free(ids);
    return input->ids || !count ? LQ_OK : fail_memory(&why->error);
}

static lq_status make_inputs(api_request *self, size_t count, problem *why) {
    self->inputs = arena_new(&self->memory, api_input, count);
    self->input_count = count;
    return self->inputs ? LQ_OK : fail_memory(&why->error);
}

static lq_status read_input(api_request *self, const json *given, const char *name,
                            api_input *input, problem *why) {
    if (given->type == JSON_STRING) return keep_text(self, given->string, &input->text, why);
    if (given->type != JSON_ARRAY || !given->count)
        return refuse(why, name,
                      "%s must be a string, an array of token ids, or an array of either", name);
    int32_t *ids = arena_new(&self->memory, int32_t, given->count);
    if (!ids) return fail_memory(&why->error);
    for (size_t i = 0; i < given->count; i++) {
        const json *id = &given->items[i];
        if (id->type != JSON_INTEGER || id->integer < 0 || id->integer > INT32_MAX)
            return refuse(why, name, "%s: item %zu is not a token id", name, i);
        ids[i] = (int32_t)id->integer;
    }
    *input = (api_input){.ids = ids, .id_count = given->count};
    return LQ_OK;
}

lq_status inputs_take(api_request *self, parameters *body, const char *name) {
    problem *why = body->why;
    if (!json_get(body->object, name) && json_get(body->object, "text")) name = "text";
    const json *given = parameters_take(body, name);
    if (!given) return refuse(why, name, "the parameter '%s' is missing", name);
    bool several = given->type == JSON_ARRAY && given->count && !json_is_number(given->items);
    size_t count = several ? given->count : 1;
    if (count * self->choices > REQUEST_MAX_ROWS)
        return refuse(why, name, "%s asks for %zu results, and the limit is %d", name,
                      count * self->choices, REQUEST_MAX_ROWS);
    TRY(make_inputs(self, count, why));
    for (size_t i = 0; i < count; i++)
        TRY(read_input(self, several ? &given->items[i] : given, name, &self->inputs[i], why));
    return LQ_OK;
}

lq_status inputs_take_pairs(api_request *self, parameters *body) {
    const json *given = parameters_take(body, "text_pair");
    bool listed = json_is(given, JSON_ARRAY) && given->count == self->input_count;
    for (size_t i = 0; given && i < self->input_count; i++) {
        const json *pair = listed ? &given->items[i] : given;
        api_input *input = &self->inputs[i];
        if (pair->type != JSON_STRING || input->ids)
            return refuse(body->why, "text_pair",
                          "text_pair must be one string, or one for each text of the input");
        if (listed || i == 0)
            TRY(keep_text(self, pair->string, &input->pair, body->why));
        else
            input->pair = self->inputs->pair;
    }
    return LQ_OK;
}

lq_status inputs_take_conversation(api_request *self, parameters *body, const service *served) {
    problem *why = body->why;
    if (!served->chat_template)
        return refuse(why, "messages",
                      "the model has no chat template: use /v1/completions, or start the server "
                      "with --chat-template");
    lq_chat *chat = arena_copy(body->scratch, &served->chat, 1, sizeof *chat);
    if (!chat) return fail_memory(&why->error);
    TRY(messages_take(body, chat));
    TRY(make_inputs(self, 1, why));
    int32_t *ids = NULL;
    size_t count = 0;
    bool truncated = false;
    self->settings.chat_template = served->chat_template;
    self->settings.chat = chat;
    lq_status status = lq_request_encode_chat(served->model, &self->settings, &ids, &count,
                                              &truncated, &why->error);
    if (status != LQ_OK) why->param = SPAN("messages");
    TRY(status);
    self->settings.add_special_tokens = false;
    TRY(keep_ids(self, ids, count, self->inputs, why));
    self->inputs->truncated = truncated;
    return LQ_OK;
}

lq_status inputs_tokenize(api_request *self, const service *served, problem *why) {
    const lq_tokenizer *tokenizer = lq_model_get_tokenizer(served->model);
    lq_encode_options options = LQ_ENCODE_OPTIONS_INIT;
    options.add_special_tokens = self->settings.add_special_tokens;
    options.plain_text = self->settings.plain_text;
    options.padding = LQ_PADDING_NONE;
    for (api_input *input = self->inputs; input < self->inputs + self->input_count; input++) {
        if (input->ids) continue;
        if (!tokenizer) return refuse(why, NULL, "the model has no tokenizer: give token ids");
        int32_t *ids = NULL;
        size_t count = 0;
        TRY(lq_tokenize(tokenizer, input->text, &options, &ids, &count, &why->error));
        TRY(keep_ids(self, ids, count, input, why));
    }
    return LQ_OK;
}

static lq_status open_texts(api_request *self, const service *served, lq_encoder **encoder,
                            lq_error *error) {
    const lq_tokenizer *tokenizer = lq_model_get_tokenizer(served->model);
    for (size_t i = 0; i < self->input_count; i++) {
        if (self->inputs[i].ids && !self->settings.chat && !self->settings.suffix.data) continue;
        if (tokenizer && !*encoder && !self->inputs[i].ids)
            TRY(lq_encoder_open(tokenizer, 1, encoder, error));
        lq_request row = api_request_row(self, i * self->choices);
        lq_status status =
            lq_input_open(served->model, &row, *encoder, &self->inputs[i].opened, error);
        TRY(api_request_name_input(self, i, status, error));
    }
    return LQ_OK;
}

lq_status inputs_open(api_request *self, const service *served, problem *why) {
    lq_encoder *encoder = NULL;
    lq_status status = open_texts(self, served, &encoder, &why->error);
    lq_encoder_close(encoder);
    return status;
}

#define FOREIGN_IDS_ADVICE                                                                 \
    "LangChain's OpenAIEmbeddings sends the ids of OpenAI's tokenizer unless it is given " \
    "check_embedding_ctx_length=False"

/* Whether the tokens that frame an empty text begin and end the input, in their order. */
static bool is_framed(const api_input *input, const int32_t *frame, size_t count) {
    if (input->id_count < count) return false;
    size_t at = 0;
    while (at < count && input->ids[at] == frame[at]) at++;
    while (at < count && input->ids[input->id_count - count + at] == frame[at]) at++;
    return at == count;
}

static lq_status note_framing(const api_request *self, const catalog *models, lq_error *error) {
    const lq_tokenizer *tokenizer = lq_model_get_tokenizer(self->served->model);
    if (!tokenizer || !models->note_foreign_ids || !self->settings.add_special_tokens) return LQ_OK;
    lq_encode_options options = LQ_ENCODE_OPTIONS_INIT;
    options.padding = LQ_PADDING_NONE;
    int32_t *frame = NULL;
    size_t count = 0;
    bool framed = true;
    for (const api_input *input = self->inputs; input < self->inputs + self->input_count; input++) {
        if (!input->ids) continue;
        if (!frame) TRY(lq_tokenize(tokenizer, SPAN(""), &options, &frame, &count, error));
        framed &= is_framed(input, frame, count);
    }
    lq_free(frame);
    if (!framed)
        models->note_foreign_ids(
            "a request's token ids lack the special tokens that this model's tokenizer adds, so "
            "they may be another's, and its results meaningless. " FOREIGN_IDS_ADVICE);
    return LQ_OK;
}

lq_status inputs_check_origin(const api_request *self, const catalog *models, problem *why) {
    size_t vocabulary = lq_model_get_info(self->served->model)->vocabulary;
    for (size_t i = 0; self->kind == ROUTE_EMBEDDINGS && i < self->input_count; i++) {
        const api_input *input = &self->inputs[i];
        for (size_t k = 0; k < input->id_count; k++) {
            if ((size_t)input->ids[k] < vocabulary) continue;
            lq_status status = refuse(
                why, "input", "id %d is outside the model's vocabulary of %zu. " FOREIGN_IDS_ADVICE,
                input->ids[k], vocabulary);
            return api_request_name_input(self, i, status, &why->error);
        }
    }
    return note_framing(self, models, &why->error);
}
