#include "server/request.h"

#include "server/dialects/dialect.h"
#include "server/fields.h"
#include "server/inputs.h"
#include "server/neutral.h"
#include "server/reading_routes.h"

enum { COMPLETION_TOKENS = 16 }; /* the protocol's default */

/* What both kinds of completion take. */
static lq_status take_choices(api_request *self, parameters *body) {
    int64_t choices = 1;
    const json *streaming = NULL;
    TRY(take_decoding(self, body));
    TRY(parameters_take_integer(body, "n", 1, REQUEST_MAX_CHOICES, &choices));
    TRY(parameters_take_bool(body, "stream", &self->stream));
    TRY(parameters_take_typed(body, "stream_options", JSON_OBJECT, &streaming));
    TRY(parameters_take_bool(body, "return_token_ids", &self->token_ids));
    const json *usage = json_get(streaming, "include_usage");
    if (usage && usage->type != JSON_BOOL)
        return refuse(body->why, "stream_options", "include_usage must be true or false");
    self->stream_usage = usage && usage->boolean;
    self->choices = (size_t)choices;
    return LQ_OK;
}

/* Clients know a prompt that is too long by the error's code, and shorten it. */
static lq_status check_prompts(api_request *self, const service *served, const char *name,
                               problem *why) {
    if (self->logprobs && !lq_model_get_tokenizer(served->model))
        return refuse(why, "logprobs", "logprobs names tokens, and the model has no tokenizer");
    // The library cuts a prompt. A conversation has lost what turns it can already.
    if (self->settings.overflow == LQ_OVERFLOW_TRUNCATE && !route_chats(self->kind)) return LQ_OK;
    TRY(inputs_tokenize(self, served, why));
    size_t context = service_context(served);
    size_t answer = self->settings.max_new_tokens != 0;
    for (size_t i = 0; context && i < self->input_count; i++) {
        size_t count = self->inputs[i].id_count;
        if (count + answer <= context) continue;
        why->code = "context_length_exceeded";
        return refuse(why, name,
                      "the maximum context length is %zu tokens, and the prompt has %zu%s", context,
                      count, count == context ? ", which leaves no room to answer" : "");
    }
    return LQ_OK;
}

static lq_status read_completion(api_request *self, parameters *body, const service *served) {
    int64_t alternatives = LQ_UNSET, best_of = 0;
    TRY(take_choices(self, body));
    if (self->settings.max_new_tokens == LQ_UNSET && self->settings.max_length == LQ_UNSET)
        self->settings.max_new_tokens = COMPLETION_TOKENS;
    TRY(parameters_take_integer(body, "logprobs", 0, LQ_MAX_TOP_LOGPROBS, &alternatives));
    TRY(take_named_field(self, body, "echo"));
    TRY(take_named_field(self, body, "suffix"));
    if (!self->settings.suffix.size) self->settings.suffix.data = NULL;
    TRY(parameters_take_integer(body, "best_of", 1, INT32_MAX, &best_of));
    if (best_of > 1 && (size_t)best_of != self->choices)
        return refuse(body->why, "best_of", "best_of is not supported, except as 1 or n");
    self->logprobs = alternatives != LQ_UNSET;
    self->settings.top_logprobs = self->logprobs ? (size_t)alternatives : 0;
    TRY(inputs_take(self, body, "prompt"));
    return check_prompts(self, served, "prompt", body->why);
}

static lq_status check_tools(parameters *body, const json *tools) {
    for (size_t i = 0; tools && i < tools->count; i++)
        if (!json_is(json_get(json_get(&tools->items[i], "function"), "name"), JSON_STRING))
            return refuse(body->why, "tools", "tools[%zu] must be a function with a name", i);
    return LQ_OK;
}

/* A request that asks for nothing of the kind gets the model's text as it is. */
static lq_status read_chat(api_request *self, parameters *body, const service *served) {
    int64_t alternatives = 0;
    TRY(take_choices(self, body));
    TRY(parameters_take_bool(body, "logprobs", &self->logprobs));
    TRY(parameters_take_integer(body, "top_logprobs", 0, LQ_MAX_TOP_LOGPROBS, &alternatives));
    if (alternatives && !self->logprobs)
        return refuse(body->why, "top_logprobs", "top_logprobs needs logprobs to be true");
    self->settings.top_logprobs = (size_t)alternatives;
    self->parses = served->separates_reasoning || json_get(body->object, "reasoning_effort");
    TRY(parameters_take_bool(body, "separate_reasoning", &self->parses));
    TRY(inputs_take_conversation(self, body, served));
    if (self->settings.chat->tool_choice != LQ_TOOL_CHOICE_NONE)
        TRY(check_tools(body, json_get(body->object, "tools")));
    self->parses |= self->kind != ROUTE_CHAT || self->constraint ||
                    self->settings.chat->tool_choice != LQ_TOOL_CHOICE_NONE;
    if (!self->parses) self->settings.chat = NULL;
    return route_runs_model(self->kind) ? check_prompts(self, served, "messages", body->why)
                                        : LQ_OK;
}

static lq_status read_translation(api_request *self, parameters *body, const service *served) {
    (void)served;
    TRY(take_decoding(self, body));
    TRY(take_named_field(self, body, "from"));
    TRY(take_named_field(self, body, "to"));
    return inputs_take(self, body, "input");
}

static lq_status read_summary(api_request *self, parameters *body, const service *served) {
    (void)served;
    TRY(take_decoding(self, body));
    return inputs_take(self, body, "input");
}

static lq_status read_detokenization(api_request *self, parameters *body, const service *served) {
    const lq_tokenizer *tokenizer = lq_model_get_tokenizer(served->model);
    if (!tokenizer) return refuse(body->why, "model", "the model has no tokenizer");
    lq_decode_options options = LQ_DECODE_OPTIONS_INIT;
    options.skip_special_tokens = false;
    TRY(parameters_take_bool(body, "skip_special_tokens", &options.skip_special_tokens));
    TRY(inputs_take_ids(self, body, "tokens"));
    api_input *input = self->inputs;
    char *text = NULL;
    TRY(lq_detokenize(tokenizer, input->ids, input->id_count, &options, &text, &input->text.size,
                      &body->why->error));
    input->text.data = arena_string(&self->memory, (span){text, input->text.size});
    lq_free(text);
    return input->text.data ? LQ_OK : fail_memory(&body->why->error);
}

static lq_status read_tokenization(api_request *self, parameters *body, const service *served) {
    self->settings.overflow = LQ_OVERFLOW_DEFAULT; // the count is that of the whole input
    if (json_get(body->object, "messages")) return inputs_take_conversation(self, body, served);
    const char *name = json_get(body->object, "input") ? "input" : "prompt";
    TRY(inputs_take(self, body, name));
    if (self->input_count > 1 || self->inputs->ids)
        return refuse(body->why, name, "%s must be one string", name);
    return inputs_tokenize(self, served, body->why);
}

static const struct {
    lq_task task;
    lq_status (*read)(api_request *self, parameters *body, const service *served);
    body_rewrite rewrite;
} kinds[] = {
    [ROUTE_COMPLETIONS] = {.task = LQ_TASK_GENERATE, .read = read_completion},
    [ROUTE_CHAT] = {.task = LQ_TASK_GENERATE, .read = read_chat},
    [ROUTE_RESPONSES] = {.task = LQ_TASK_GENERATE, .read = read_chat, .rewrite = responses_rewrite},
    [ROUTE_MESSAGES] = {.task = LQ_TASK_GENERATE, .read = read_chat, .rewrite = messages_rewrite},
    [ROUTE_EMBEDDINGS] = {.task = LQ_TASK_EMBED, .read = read_embedding},
    [ROUTE_CLASSIFY] = {.task = LQ_TASK_CLASSIFY, .read = read_classification},
    [ROUTE_TRANSLATE] = {.task = LQ_TASK_TRANSLATE, .read = read_translation},
    [ROUTE_SUMMARIZE] = {.task = LQ_TASK_SUMMARIZE, .read = read_summary},
    [ROUTE_TAG] = {.task = LQ_TASK_TAG, .read = read_tagging},
    [ROUTE_ANSWER] = {.task = LQ_TASK_ANSWER, .read = read_questions},
    [ROUTE_FILL] = {.task = LQ_TASK_FILL, .read = read_filling},
    [ROUTE_RERANK] = {.task = LQ_TASK_RERANK, .read = read_reranking},
    [ROUTE_DETOKENIZE] = {.read = read_detokenization},
    [ROUTE_COUNT_TOKENS] = {.read = read_chat, .rewrite = messages_rewrite},
    [ROUTE_TOKENIZE] = {.read = read_tokenization},
};

static bool has_task(const service *served, route kind) {
    return !route_runs_model(kind) ||
           lq_model_get_info(served->model)->tasks >> kinds[kind].task & 1;
}

static bool answers(const service *served, route kind) {
    return has_task(served, kind) && (!route_chats(kind) || served->chat_template);
}

static lq_status check_task(const service *served, route kind, problem *why) {
    if (has_task(served, kind)) return LQ_OK;
    buffer able = {0};
    for (route other = 0; route_runs_model(other); other++)
        if (answers(served, other) && !kinds[other].rewrite)
            buffer_printf(&able, "%s%s", able.size ? " or " : "", route_path(other));
    lq_status status = refuse(why, "model", "this %s model can't answer %s: use %s",
                              lq_model_get_info(served->model)->architecture, route_path(kind),
                              buffer_string(&able));
    buffer_free(&able);
    return status;
}

/* A request that names no model gets the first that can answer it. */
static lq_status take_model(api_request *self, const catalog *models, parameters *body) {
    span name = {0};
    TRY(parameters_take_string(body, "model", &name));
    if (name.size) TRY(catalog_find(models, name, &self->served, body->why));
    // Any decoder can embed, but one that only does so was surely meant for it.
    for (int generalists = 1; generalists >= 0; generalists--)
        for (size_t i = models->count; !name.size && i--;) {
            const service *served = &models->items[i];
            bool spared = self->kind == ROUTE_EMBEDDINGS && has_task(served, ROUTE_COMPLETIONS);
            if (answers(served, self->kind) && spared == generalists) self->served = served;
        }
    return check_task(self->served, self->kind, body->why);
}

lq_status api_request_read(api_request *self, const catalog *models, route kind, span body,
                           uint64_t seed, arena *scratch, problem *why) {
    *self = (api_request){.kind = kind, .served = models->items, .choices = 1};
    parameters given;
    TRY(parameters_open(&given, body, scratch, why));
    TRY(take_model(self, models, &given));
    const service *served = self->served;
    self->settings = served->defaults;
    self->settings.task = kinds[kind].task;
    self->settings.seed = seed;
    if (kinds[kind].rewrite) TRY(chat_body_rewrite(self, &given, kinds[kind].rewrite));
    if (!route_chats(kind)) TRY(take_named_field(self, &given, "add_special_tokens"));
    TRY(take_named_field(self, &given, "overflow"));
    if (self->settings.overflow == LQ_OVERFLOW_DROP)
        return refuse(why, "overflow", "every input is answered, so overflow is error or truncate");
    TRY(kinds[kind].read(self, &given, served));
    TRY(neutral_take(&given));
    TRY(parameters_finish(&given));
    if (!route_runs_model(kind)) return LQ_OK;
    if (!route_generates(kind)) TRY(inputs_check_origin(self, models, why));
    lq_status status = inputs_open(self, served, why);
    const lq_chat *chat = self->settings.chat;
    if (status == LQ_ERROR_UNSUPPORTED && chat && chat->tool_choice != LQ_TOOL_CHOICE_NONE)
        why->param = SPAN("tools");
    else if (status != LQ_OK)
        parameters_blame(&given);
    self->settings.chat = NULL; // it lies in the scratch, and the inputs now hold what they need
    return status;
}

void api_request_free(api_request *self) {
    for (size_t i = 0; self->inputs && i < self->input_count; i++)
        lq_input_close(self->inputs[i].opened);
    lq_constraint_close(self->constraint);
    arena_free(&self->memory);
}

lq_status api_request_name_input(const api_request *self, size_t input, lq_status status,
                                 lq_error *error) {
    if (self->input_count == 1 || status != LQ_ERROR_INPUT) return status;
    return in_context(error, status, "input %zu", input);
}

lq_request api_request_row(const api_request *self, size_t row) {
    const api_input *input = &self->inputs[row / self->choices];
    lq_request settings = self->settings;
    settings.text = input->text;
    settings.text_pair = input->pair;
    settings.ids = input->ids;
    settings.id_count = input->id_count;
    settings.input = input->opened;
    settings.seed += row;
    return settings;
}
