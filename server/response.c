#include "server/response.h"

#include "base/request_json.h"
#include "base/result_json.h"
#include "server/dialects/dialect.h"
#include "server/logprobs.h"

#include <inttypes.h>
#include <nettle/base64.h>

static void write_finish(const lq_result *result, lq_finish finish, buffer *out) {
    const char *reason = finish == LQ_FINISH_NONE   ? NULL
                         : finish != LQ_FINISH_STOP ? "length"
                         : result->tool_call_count  ? "tool_calls"
                                                    : "stop";
    json_write_member(out, "finish_reason", span_from(reason));
}

void response_write_id(const api_response *self, const char *key, const char *prefix, size_t item,
                       buffer *out) {
    json_write_key(out, key);
    buffer_printf(out, "\"%s%016" PRIx64 "%016" PRIx64 "\"", prefix, self->id[0],
                  self->id[1] + item);
}

void response_write_origin(const api_response *self, buffer *out) {
    const api_request *request = self->request;
    json_write_member(out, "model", span_from(request->served->name));
    if (self->sampled) buffer_printf(out, ", \"seed\": %" PRId64, (int64_t)request->settings.seed);
}

static void begin(const api_response *self, buffer *out) {
    const api_request *request = self->request;
    bool chat = request->kind == ROUTE_CHAT, choices = route_generates(request->kind);
    const char *object = !choices          ? "list"
                         : !chat           ? "text_completion"
                         : request->stream ? "chat.completion.chunk"
                                           : "chat.completion";
    buffer_printf(out, "{\"object\": \"%s\"", object);
    if (choices) {
        response_write_id(self, "id", chat ? "chatcmpl-" : "cmpl-", 0, out);
        buffer_printf(out, ", \"created\": %" PRId64, self->created);
    }
    response_write_origin(self, out);
    buffer_printf(out, ", \"%s\": [",
                  choices                         ? "choices"
                  : request->kind == ROUTE_RERANK ? "results"
                                                  : "data");
}

static void end(const api_response *self, buffer *out) {
    lq_task task = self->request->settings.task;
    buffer_printf(out, "], \"usage\": {\"prompt_tokens\": %zu", self->input_tokens);
    if (task == LQ_TASK_GENERATE || task == LQ_TASK_TRANSLATE || task == LQ_TASK_SUMMARIZE)
        buffer_printf(out, ", \"completion_tokens\": %zu", self->new_tokens);
    buffer_printf(out, ", \"total_tokens\": %zu}}", self->input_tokens + self->new_tokens);
}

static span content_of(const api_request *request, const lq_result *result) {
    span content = request->parses ? result->content : result->text;
    return content.data ? content : SPAN("");
}

static void write_calls(const api_request *request, response_row *row, buffer *out) {
    const lq_result *result = row->result;
    if (row->call_count == result->tool_call_count) return;
    json_write_key(out, "tool_calls");
    for (size_t i = row->call_count; i < result->tool_call_count; i++) {
        buffer_append_string(out, i == row->call_count ? "[{" : ", {");
        if (request->stream) buffer_printf(out, "\"index\": %zu", i);
        tool_call_write(out, &result->tool_calls[i]);
        buffer_append_byte(out, '}');
    }
    buffer_append_byte(out, ']');
    row->call_count = result->tool_call_count;
}

/* Clients know the reasoning by one of two names. */
static void write_message(const api_request *request, response_row *row, span text, buffer *out) {
    const lq_result *result = row->result;
    span reasoning = span_after(result->reasoning, row->reasoning_size);
    json_write_key(out, request->stream ? "delta" : "message");
    buffer_append_byte(out, '{');
    if (!row->begun) json_write_member(out, "role", SPAN("assistant"));
    if (!row->begun || text.size)
        json_write_member(out, "content", text.size || !result->tool_call_count ? text : (span){0});
    if (!row->begun) buffer_append_string(out, ", \"refusal\": null");
    if (reasoning.size) {
        json_write_member(out, "reasoning", reasoning);
        json_write_member(out, "reasoning_content", reasoning);
    }
    write_calls(request, row, out);
    buffer_append_byte(out, '}');
    row->reasoning_size = result->reasoning.size;
}

/* The members for whatever of a choice has not been written yet. */
static void write_choice(const api_response *self, response_row *row, lq_finish finish,
                         buffer *out) {
    const api_request *request = self->request;
    const lq_result *result = row->result;
    size_t fresh = result->id_count - row->token_count;
    span text = span_after(content_of(request, result), row->text_size);
    if (request->kind == ROUTE_CHAT)
        write_message(request, row, text, out);
    else
        json_write_member(out, "text", text);
    if (request->token_ids || !result->text.data) {
        json_write_key(out, "token_ids");
        json_write_ids(out, fresh ? result->ids + row->token_count : NULL, fresh);
    }
    json_write_key(out, "logprobs");
    const lq_tokenizer *names = lq_model_get_tokenizer(self->request->served->model);
    token_range tokens = {
        .prompt = row->begun ? NULL : row->prompt, .result = result, .first = row->token_count};
    if (!request->logprobs || (row->begun && !fresh))
        buffer_append_string(out, "null");
    else if (request->kind == ROUTE_CHAT)
        logprobs_write_for_chat(names, tokens, out);
    else
        logprobs_write_for_completion(names, tokens, &request->settings, &row->characters, out);
    write_finish(result, finish, out);
    row->begun = true;
    row->text_size += text.size;
    row->token_count = result->id_count;
}

static void write_embedding(const api_request *request, const lq_result *result, buffer *out) {
    json_write_member(out, "object", SPAN("embedding"));
    json_write_key(out, "embedding");
    if (!request->base64) {
        json_write_floats(out, result->values, result->width);
        return;
    }
    size_t size = result->width * sizeof(float), length = BASE64_ENCODE_RAW_LENGTH(size);
    buffer_append_byte(out, '"');
    char *place = buffer_reserve(out, length);
    if (!place) return;
    base64_encode_raw(place, size, (const uint8_t *)result->values);
    out->size += length;
    buffer_append_byte(out, '"');
}

static void write_classification(const api_request *request, const lq_result *result, buffer *out) {
    const lq_text *own = lq_model_get_info(request->served->model)->labels;
    result_write_classes(out, result,
                         request->settings.label_count ? request->settings.labels : own);
}

static void write_relevance(const api_request *request, const response_row *row, buffer *out) {
    json_write_key(out, "relevance_score");
    json_write_float(out, row->result->score);
    if (!request->returns_documents) return;
    buffer_append_string(out, ", \"document\": {");
    json_write_member(out, "text", request->inputs[row->index].pair);
    buffer_append_byte(out, '}');
}

static void write_translation(const lq_result *result, buffer *out) {
    if (result->text.data) json_write_member(out, "text", result->text);
    json_write_key(out, "ids");
    json_write_ids(out, result->ids, result->id_count);
    write_finish(result, result->finish, out);
}

static void write_row(const api_response *self, response_row *row, lq_finish finish, buffer *out) {
    buffer_printf(out, "{\"index\": %zu", row->index);
    switch (self->request->kind) {
    case ROUTE_EMBEDDINGS: write_embedding(self->request, row->result, out); break;
    case ROUTE_CLASSIFY: write_classification(self->request, row->result, out); break;
    case ROUTE_TRANSLATE:
    case ROUTE_SUMMARIZE: write_translation(row->result, out); break;
    case ROUTE_TAG: result_write_entities(out, row->result); break;
    case ROUTE_ANSWER:
        result_write_answers(out, row->result, self->request->settings.top_k > 1);
        break;
    case ROUTE_FILL: result_write_candidates(out, row->result); break;
    case ROUTE_RERANK: write_relevance(self->request, row, out); break;
    default: write_choice(self, row, finish, out);
    }
    const api_input *input = &self->request->inputs[row->index / self->request->choices];
    buffer_append_string(out, row->result->truncated || input->truncated ? ", \"truncated\": true}"
                                                                         : "}");
}

static void write_finished_row(api_response *self, response_row *row, buffer *out) {
    write_row(self, row, row->result->finish, out);
}

static void write_event(const api_response *self, response_row *row, lq_finish finish,
                        buffer *out) {
    buffer_append_string(out, "data: ");
    begin(self, out);
    write_row(self, row, finish, out);
    buffer_append_string(out, self->request->stream_usage ? "], \"usage\": null}\n\n" : "]}\n\n");
}

/* The reason has an event of its own, since some clients read no text from that one. */
static void stream_row(api_response *self, response_row *row, buffer *out) {
    const lq_result *result = row->result;
    bool lists_tokens = self->request->logprobs || self->request->token_ids || !result->text.data;
    bool has_grown = content_of(self->request, result).size > row->text_size ||
                     result->reasoning.size > row->reasoning_size ||
                     result->tool_call_count > row->call_count;
    if (has_grown || (lists_tokens && result->id_count > row->token_count))
        write_event(self, row, LQ_FINISH_NONE, out);
    if (result->finish != LQ_FINISH_NONE) write_event(self, row, result->finish, out);
}

static void end_stream(const api_response *self, buffer *out) {
    if (self->request->stream_usage) {
        buffer_append_string(out, "data: ");
        begin(self, out);
        end(self, out);
        buffer_append_string(out, "\n\n");
    }
    buffer_append_string(out, "data: [DONE]\n\n");
}

static void stream_problem(api_response *self, const problem *why, buffer *out) {
    (void)self;
    buffer_append_string(out, "data: ");
    problem_write(why, out);
    buffer_append_string(out, "\n\n");
}

const response_writer *response_writer_for(route kind) {
    static const response_writer listing = {.begin = begin,
                                            .write_row = write_finished_row,
                                            .end = end,
                                            .stream_row = stream_row,
                                            .end_stream = end_stream,
                                            .write_problem = problem_write,
                                            .stream_problem = stream_problem};
    if (kind == ROUTE_MESSAGES || kind == ROUTE_COUNT_TOKENS) return &messages_writer;
    return kind == ROUTE_RESPONSES ? &responses_writer : &listing;
}

static void end_with_context(const service *served, buffer *out) {
    size_t context = service_context(served);
    if (context) buffer_printf(out, ", \"max_model_len\": %zu", context);
    buffer_append_byte(out, '}');
}

void response_write_tokens(const api_request *request, buffer *out) {
    if (request->kind == ROUTE_COUNT_TOKENS) {
        buffer_printf(out, "{\"input_tokens\": %zu}", request->inputs->id_count);
        return;
    }
    if (request->kind == ROUTE_DETOKENIZE) { // under vLLM's name, and under llama.cpp's
        buffer_append_byte(out, '{');
        json_write_member(out, "prompt", request->inputs->text);
        json_write_member(out, "content", request->inputs->text);
        buffer_append_byte(out, '}');
        return;
    }
    buffer_printf(out, "{\"count\": %zu, \"tokens\": ", request->inputs->id_count);
    json_write_ids(out, request->inputs->ids, request->inputs->id_count);
    end_with_context(request->served, out);
}

void response_write_model(const service *served, int64_t created, buffer *out) {
    buffer_append_byte(out, '{');
    json_write_member(out, "id", span_from(served->name));
    buffer_printf(out, ", \"object\": \"model\", \"created\": %" PRId64 ", \"owned_by\": \"loquo\"",
                  created);
    if (served->base) json_write_member(out, "parent", span_from(served->base->name));
    end_with_context(served, out);
}
