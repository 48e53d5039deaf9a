#include "server/order.h"

#include "base/size.h"
#include "server/inputs.h"

enum { COMPLETION_TOKENS = 16 /* the protocol's default */, LONGEST_STOP = 1024 };

lq_status service_check_name(const service *served, span name, problem *why) {
    if (span_is(name, served->name) || (served->alias && span_is(name, served->alias)))
        return LQ_OK;
    why->param = SPAN("model");
    return refuse_with(why, 404, "model_not_found",
                       "there is no model '%.*s': this server has '%s'", SPAN_ARGS(name),
                       served->name);
}

size_t service_context(const service *served) {
    size_t chosen = served->request.seq_length;
    return chosen ? chosen : lq_model_get_info(served->model)->context;
}

static lq_status take_stops(order *self, fields *body) {
    const json *given = fields_take(body, "stop");
    if (!given) return LQ_OK;
    size_t count = given->type == JSON_ARRAY ? given->count : 1;
    const json *items = given->type == JSON_ARRAY ? given->items : given;
    span *stops = arena_new(&self->memory, span, ORDER_MAX_STOPS);
    if (!stops) return fail_memory(&body->why->error);
    for (size_t i = 0; i < count; i++) {
        span text = items[i].type == JSON_STRING ? items[i].string : SPAN("");
        if (i == ORDER_MAX_STOPS || !text.size || text.size > LONGEST_STOP)
            return refuse(body->why, "stop", "stop takes up to %d strings of 1 to %d bytes",
                          ORDER_MAX_STOPS, LONGEST_STOP);
        stops[i] = (span){arena_string(&self->memory, text), text.size};
        if (!stops[i].data) return fail_memory(&body->why->error);
    }
    self->request.stop = stops;
    self->request.stop_count = count;
    return LQ_OK;
}

static lq_status take_decoding(order *self, fields *body) {
    lq_request *request = &self->request;
    int64_t seed = (int64_t)request->seed;
    TRY(fields_take_integer(body, "max_tokens", 0, INT32_MAX, &request->max_new_tokens));
    TRY(fields_take_integer(body, "max_completion_tokens", 0, INT32_MAX, &request->max_new_tokens));
    TRY(fields_take_integer(body, "min_tokens", 0, INT32_MAX, &request->min_new_tokens));
    TRY(fields_take_float(body, "temperature", 0, 100, &request->temperature));
    TRY(fields_take_integer(body, "top_k", 0, INT32_MAX, &request->top_k));
    TRY(fields_take_float(body, "top_p", 0, 1, &request->top_p));
    TRY(fields_take_float(body, "min_p", 0, 1, &request->min_p));
    TRY(fields_take_float(body, "presence_penalty", -2, 2, &request->presence_penalty));
    TRY(fields_take_float(body, "frequency_penalty", -2, 2, &request->frequency_penalty));
    TRY(fields_take_float(body, "repetition_penalty", 1e-6, 100, &request->repetition_penalty));
    TRY(fields_take_integer(body, "seed", INT64_MIN, INT64_MAX, &seed));
    TRY(fields_take_integer(body, "beams", 1, 16, &request->beams));
    TRY(fields_take_float(body, "length_penalty", -100, 100, &request->length_penalty));
    TRY(fields_take_bool(body, "ignore_eos", &request->ignore_eos));
    TRY(fields_take_bool(body, "skip_special_tokens", &request->skip_special_tokens));
    request->seed = (uint64_t)seed;
    return take_stops(self, body);
}

/* What both kinds of completion take. */
static lq_status take_choices(order *self, fields *body) {
    int64_t choices = 1;
    const json *streaming = NULL;
    TRY(take_decoding(self, body));
    TRY(fields_take_integer(body, "n", 1, ORDER_MAX_CHOICES, &choices));
    TRY(fields_take_bool(body, "stream", &self->stream));
    TRY(fields_take_typed(body, "stream_options", JSON_OBJECT, &streaming));
    TRY(fields_take_bool(body, "return_token_ids", &self->token_ids));
    TRY(fields_take_neutral(body, "logit_bias", "{}"));
    const json *usage = json_get(streaming, "include_usage");
    if (usage && usage->type != JSON_BOOL)
        return refuse(body->why, "stream_options", "include_usage must be true or false");
    self->stream_usage = usage && usage->boolean;
    self->choices = (size_t)choices;
    return LQ_OK;
}

/* Prompts are tokenized here rather than by the scheduler, so that a long one stalls no stream. */
static lq_status check_prompts(order *self, const service *served, const char *name, problem *why) {
    if (self->logprobs && !lq_model_get_tokenizer(served->model))
        return refuse(why, "logprobs", "logprobs names tokens, and the model has no tokenizer");
    if (self->request.overflow == LQ_OVERFLOW_TRUNCATE) return LQ_OK;
    TRY(inputs_tokenize(self, served, why));
    size_t context = service_context(served);
    for (size_t i = 0; context && i < self->input_count; i++) {
        if (self->inputs[i].id_count <= context) continue;
        why->code = "context_length_exceeded";
        return refuse(why, name, "the maximum context length is %zu tokens, and the prompt has %zu",
                      context, self->inputs[i].id_count);
    }
    return LQ_OK;
}

static lq_status read_completion(order *self, fields *body, const service *served) {
    int64_t alternatives = LQ_UNSET, best_of = 0;
    self->request.max_new_tokens = COMPLETION_TOKENS;
    TRY(take_choices(self, body));
    TRY(fields_take_integer(body, "logprobs", 0, LQ_MAX_TOP_LOGPROBS, &alternatives));
    TRY(fields_take_bool(body, "echo", &self->request.echo));
    TRY(fields_take_neutral(body, "suffix", "\"\""));
    TRY(fields_take_integer(body, "best_of", 1, INT32_MAX, &best_of));
    if (best_of > 1 && (size_t)best_of != self->choices)
        return refuse(body->why, "best_of", "best_of is not supported, except as 1 or n");
    self->logprobs = alternatives != LQ_UNSET;
    self->request.top_logprobs = self->logprobs ? (size_t)alternatives : 0;
    TRY(inputs_take(self, body, "prompt"));
    return check_prompts(self, served, "prompt", body->why);
}

/* Each family of models writes its calls in its own way, and we parse none of them. */
static lq_status check_tool_choice(fields *body) {
    const json *tools = json_get(body->object, "tools"), *choice = fields_take(body, "tool_choice");
    bool offered = json_is(tools, JSON_ARRAY) && tools->count;
    span word = !choice ? SPAN("auto") : choice->type == JSON_STRING ? choice->string : SPAN("");
    if (span_is(word, "none") || (!offered && span_is(word, "auto"))) return LQ_OK;
    body->why->code = "unsupported_parameter";
    return refuse(body->why, span_is(word, "auto") ? "tools" : "tool_choice",
                  "tools are supported only with tool_choice \"none\": the model then sees them, "
                  "and any call that it writes comes back as text");
}

static lq_status read_chat(order *self, fields *body, const service *served) {
    int64_t alternatives = 0;
    TRY(take_choices(self, body));
    TRY(fields_take_bool(body, "logprobs", &self->logprobs));
    TRY(fields_take_integer(body, "top_logprobs", 0, LQ_MAX_TOP_LOGPROBS, &alternatives));
    if (alternatives && !self->logprobs)
        return refuse(body->why, "top_logprobs", "top_logprobs needs logprobs to be true");
    self->request.top_logprobs = (size_t)alternatives;
    TRY(fields_take_neutral(body, "response_format", "{\"type\": \"text\"}"));
    TRY(fields_take_neutral(body, "modalities", "[\"text\"]"));
    TRY(check_tool_choice(body));
    TRY(inputs_take_conversation(self, body, served));
    return check_prompts(self, served, "messages", body->why);
}

static lq_status read_embedding(order *self, fields *body, const service *served) {
    size_t width = lq_model_get_info(served->model)->width;
    int64_t dimensions = (int64_t)width;
    span format = SPAN("float");
    TRY(fields_take_string(body, "encoding_format", &format));
    self->base64 = span_is(format, "base64");
    if (!self->base64 && !span_is(format, "float"))
        return refuse(body->why, "encoding_format", "encoding_format must be float or base64");
    TRY(fields_take_integer(body, "dimensions", 1, INT32_MAX, &dimensions));
    if ((size_t)dimensions != width)
        return refuse(body->why, "dimensions",
                      "dimensions is not supported, except as the model's own %zu", width);
    return inputs_take(self, body, "input");
}

static lq_status read_classification(order *self, fields *body, const service *served) {
    (void)served;
    TRY(inputs_take(self, body, "input"));
    return inputs_take_pairs(self, body);
}

static lq_status take_language(order *self, fields *body, const char *name, const char **language) {
    span given = {0};
    TRY(fields_take_string(body, name, &given));
    if (!given.data) return LQ_OK;
    if (strlen(given.data) != given.size) return refuse(body->why, name, "%s holds a NUL", name);
    *language = arena_string(&self->memory, given);
    return *language ? LQ_OK : fail_memory(&body->why->error);
}

static lq_status read_translation(order *self, fields *body, const service *served) {
    (void)served;
    TRY(take_decoding(self, body));
    TRY(take_language(self, body, "from", &self->request.source_language));
    TRY(take_language(self, body, "to", &self->request.target_language));
    return inputs_take(self, body, "input");
}

static lq_status read_tokenization(order *self, fields *body, const service *served) {
    if (json_get(body->object, "messages")) return inputs_take_conversation(self, body, served);
    const char *name = json_get(body->object, "input") ? "input" : "prompt";
    TRY(inputs_take(self, body, name));
    if (self->input_count > 1 || self->inputs->ids)
        return refuse(body->why, name, "%s must be one string", name);
    return inputs_tokenize(self, served, body->why);
}

static const struct {
    lq_task task;
    lq_status (*read)(order *self, fields *body, const service *served);
} kinds[] = {
    [ROUTE_COMPLETIONS] = {LQ_TASK_GENERATE, read_completion},
    [ROUTE_CHAT] = {LQ_TASK_GENERATE, read_chat},
    [ROUTE_EMBEDDINGS] = {LQ_TASK_EMBED, read_embedding},
    [ROUTE_CLASSIFY] = {LQ_TASK_CLASSIFY, read_classification},
    [ROUTE_TRANSLATE] = {LQ_TASK_TRANSLATE, read_translation},
    [ROUTE_TOKENIZE] = {.read = read_tokenization},
};

static lq_status check_task(const service *served, route kind, problem *why) {
    const lq_model_info *info = lq_model_get_info(served->model);
    if (!route_runs_model(kind) || info->tasks >> kinds[kind].task & 1) return LQ_OK;
    buffer able = {0};
    for (route other = 0; route_runs_model(other); other++)
        if (info->tasks >> kinds[other].task & 1 && (other != ROUTE_CHAT || served->chat_template))
            buffer_printf(&able, "%s%s", able.size ? " or " : "", route_path(other));
    lq_status status = refuse(why, "model", "this %s model can't answer %s: use %s",
                              info->architecture, route_path(kind), buffer_string(&able));
    buffer_free(&able);
    return status;
}

lq_status order_read(order *self, const service *served, route kind, span body, uint64_t seed,
                     arena *scratch, problem *why) {
    static const char *const without_effect[] = {
        "user",
        "metadata",
        "store",
        "service_tier",
        "safety_identifier",
        "parallel_tool_calls",
        "prompt_cache_key",
        "prompt_cache_retention",
    };
    *self = (order){kind, served->request, .choices = 1};
    self->request.task = kinds[kind].task;
    self->request.seed = seed;
    fields given;
    span name = {0};
    TRY(fields_open(&given, body, scratch, why));
    TRY(fields_take_string(&given, "model", &name));
    if (name.size) TRY(service_check_name(served, name, why));
    TRY(check_task(served, kind, why));
    for (size_t i = 0; i < COUNT_OF(without_effect); i++) fields_take(&given, without_effect[i]);
    if (kind != ROUTE_CHAT)
        TRY(fields_take_bool(&given, "add_special_tokens", &self->request.add_special_tokens));
    TRY(kinds[kind].read(self, &given, served));
    return fields_finish(&given);
}

void order_free(order *self) {
    arena_free(&self->memory);
}

lq_request order_request(const order *self, size_t row) {
    const order_input *input = &self->inputs[row / self->choices];
    lq_request request = self->request;
    request.text = input->text;
    request.text_pair = input->pair;
    request.ids = input->ids;
    request.id_count = input->id_count;
    request.seed += row;
    return request;
}
