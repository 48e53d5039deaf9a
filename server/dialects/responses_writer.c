/* The answers and events of OpenAI's Responses. Each block is an item of the output. */
#include "server/dialects/dialect.h"

#include <inttypes.h>
#include <stdio.h>

static const struct {
    const char *id, *item, *part, *events;
} names[] = {
    [BLOCK_REASONING] = {"rs_", "reasoning", "reasoning_text", "reasoning_text"},
    [BLOCK_TEXT] = {"msg_", "message", "output_text", "output_text"},
    [BLOCK_CALL] = {"fc_", "function_call", NULL, "function_call_arguments"},
};

static void write_part(block_kind kind, span text, buffer *out) {
    buffer_printf(out, "{\"type\": \"%s\"", names[kind].part);
    json_write_member(out, "text", text);
    buffer_append_string(out,
                         kind == BLOCK_TEXT ? ", \"annotations\": [], \"logprobs\": []}" : "}");
}

static void write_item(const api_response *self, const response_row *row, size_t index,
                       buffer *out) {
    const answer_block *each = &row->blocks.items[index];
    bool is_cut = row->result->finish == LQ_FINISH_LENGTH && index + 1 == row->blocks.count &&
                  each->kind != BLOCK_CALL;
    buffer_printf(out, "{\"type\": \"%s\", \"status\": \"%s\"", names[each->kind].item,
                  !each->closed ? "in_progress"
                  : is_cut      ? "incomplete"
                                : "completed");
    response_write_id(self, "id", names[each->kind].id, index, out);
    if (each->kind == BLOCK_CALL) {
        const lq_tool_call *call = &row->result->tool_calls[each->begin];
        json_write_member(out, "call_id", call->id);
        json_write_member(out, "name", call->name);
        json_write_member(out, "arguments", each->closed ? call->arguments : SPAN(""));
    } else {
        buffer_append_string(out, each->kind == BLOCK_TEXT ? ", \"role\": \"assistant\""
                                                           : ", \"summary\": []");
        buffer_append_string(out, ", \"content\": [");
        if (each->closed) write_part(each->kind, block_text(row, each), out);
        buffer_append_byte(out, ']');
    }
    buffer_append_byte(out, '}');
}

static void write_response(const api_response *self, const response_row *row, bool ended,
                           buffer *out) {
    const lq_result *result = row->result;
    bool is_cut = ended && result->finish != LQ_FINISH_STOP;
    buffer_append(out, self->request->repeated);
    response_write_id(self, "id", "resp_", 0, out);
    buffer_printf(out,
                  ", \"object\": \"response\", "
                  "\"created_at\": %" PRId64 ", \"status\": \"%s\", \"error\": null, "
                  "\"incomplete_details\": %s, \"store\": false",
                  self->created,
                  !ended   ? "in_progress"
                  : is_cut ? "incomplete"
                           : "completed",
                  is_cut ? "{\"reason\": \"max_output_tokens\"}" : "null");
    response_write_origin(self, out);
    buffer_append_string(out, ", \"output\": [");
    for (size_t i = 0; i < row->blocks.count; i++) {
        if (i) buffer_append_string(out, ", ");
        write_item(self, row, i, out);
    }
    buffer_append_byte(out, ']');
    if (ended)
        buffer_printf(
            out,
            ", \"usage\": {\"input_tokens\": %zu, \"output_tokens\": %zu, \"total_tokens\": %zu, "
            "\"input_tokens_details\": {\"cached_tokens\": 0, \"cache_write_tokens\": 0}, "
            "\"output_tokens_details\": {\"reasoning_tokens\": %zu}}",
            result->input_tokens, result->id_count, result->input_tokens + result->id_count,
            result->reasoning_tokens);
    buffer_append_byte(out, '}');
}

static void write_row(api_response *self, response_row *row, buffer *out) {
    blocks_update(self, row, NULL, out);
    write_response(self, row, true, out);
}

/* ---- Events ---- */

static void begin_event(api_response *self, const char *subject, const char *verb, buffer *out) {
    buffer_printf(out, "event: %s%s\ndata: {\"type\": \"%s%s\", \"sequence_number\": %zu", subject,
                  verb, subject, verb, self->events++);
}

static void end_event(buffer *out) {
    buffer_append_string(out, "}\n\n");
}

static void stream_response(api_response *self, const response_row *row, const char *verb,
                            bool ended, buffer *out) {
    begin_event(self, "response.", verb, out);
    json_write_key(out, "response");
    write_response(self, row, ended, out);
    end_event(out);
}

static void stream_item(api_response *self, const response_row *row, size_t index, const char *verb,
                        buffer *out) {
    begin_event(self, "response.output_item.", verb, out);
    buffer_printf(out, ", \"output_index\": %zu, \"item\": ", index);
    write_item(self, row, index, out);
    end_event(out);
}

static void write_place(const api_response *self, block_kind kind, size_t index, buffer *out) {
    response_write_id(self, "item_id", names[kind].id, index, out);
    buffer_printf(out, ", \"output_index\": %zu%s", index,
                  kind == BLOCK_CALL ? "" : ", \"content_index\": 0");
}

static void stream_part(api_response *self, const response_row *row, size_t index, const char *verb,
                        buffer *out) {
    const answer_block *each = &row->blocks.items[index];
    if (each->kind == BLOCK_CALL) return;
    begin_event(self, "response.content_part.", verb, out);
    write_place(self, each->kind, index, out);
    json_write_key(out, "part");
    write_part(each->kind, block_text(row, each), out);
    end_event(out);
}

static void stream_text(api_response *self, const response_row *row, size_t index, span text,
                        buffer *out) {
    const answer_block *each = &row->blocks.items[index];
    char subject[64];
    snprintf(subject, sizeof subject, "response.%s.", names[each->kind].events);
    begin_event(self, subject, each->closed ? "done" : "delta", out);
    write_place(self, each->kind, index, out);
    json_write_member(out,
                      !each->closed              ? "delta"
                      : each->kind == BLOCK_CALL ? "arguments"
                                                 : "text",
                      text);
    if (each->kind == BLOCK_TEXT) buffer_append_string(out, ", \"logprobs\": []");
    if (each->kind == BLOCK_CALL && each->closed)
        json_write_member(out, "name", row->result->tool_calls[each->begin].name);
    end_event(out);
}

static void open_block(api_response *self, const response_row *row, size_t index, buffer *out) {
    stream_item(self, row, index, "added", out);
    stream_part(self, row, index, "added", out);
}

static void close_block(api_response *self, const response_row *row, size_t index, buffer *out) {
    stream_text(self, row, index, block_text(row, &row->blocks.items[index]), out);
    stream_part(self, row, index, "done", out);
    stream_item(self, row, index, "done", out);
}

static void stream_row(api_response *self, response_row *row, buffer *out) {
    static const block_events events = {
        .open = open_block, .grow = stream_text, .close = close_block};
    lq_finish finish = row->result->finish;
    if (!row->begun) {
        stream_response(self, row, "created", false, out);
        stream_response(self, row, "in_progress", false, out);
    }
    row->begun = true;
    blocks_update(self, row, &events, out);
    if (finish != LQ_FINISH_NONE)
        stream_response(self, row, finish == LQ_FINISH_STOP ? "completed" : "incomplete", true,
                        out);
}

static void stream_problem(api_response *self, const problem *why, buffer *out) {
    begin_event(self, "error", "", out);
    problem_write_members(why, out);
    end_event(out);
}

const response_writer responses_writer = {.write_row = write_row,
                                          .stream_row = stream_row,
                                          .write_problem = problem_write,
                                          .stream_problem = stream_problem};
