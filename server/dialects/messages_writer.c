/* The answers and events of Anthropic's Messages. */
#include "server/dialects/dialect.h"

/* Unless it is `whole`, it is empty, as a stream opens it. */
static void write_block(const response_row *row, size_t index, bool whole, buffer *out) {
    const answer_block *each = &row->blocks.items[index];
    span text = whole ? block_text(row, each) : SPAN("");
    switch (each->kind) {
    case BLOCK_REASONING:
        buffer_append_string(out, "{\"type\": \"thinking\", \"signature\": \"\"");
        json_write_member(out, "thinking", text);
        break;
    case BLOCK_TEXT:
        buffer_append_string(out, "{\"type\": \"text\"");
        json_write_member(out, "text", text);
        break;
    case BLOCK_CALL:
        buffer_append_string(out, "{\"type\": \"tool_use\"");
        json_write_member(out, "id", row->result->tool_calls[each->begin].id);
        json_write_member(out, "name", row->result->tool_calls[each->begin].name);
        json_write_key(out, "input");
        buffer_append(out, whole ? text : SPAN("{}"));
        break;
    }
    buffer_append_byte(out, '}');
}

static void write_ending(const lq_result *result, bool ended, buffer *out) {
    span sequence = ended && result->finish == LQ_FINISH_STOP ? result->stop : (span){0};
    const char *reason = !ended                             ? NULL
                         : result->finish != LQ_FINISH_STOP ? "max_tokens"
                         : sequence.data                    ? "stop_sequence"
                         : result->tool_call_count          ? "tool_use"
                                                            : "end_turn";
    json_write_member(out, "stop_reason", span_from(reason));
    json_write_member(out, "stop_sequence", sequence);
}

static void write_usage(const lq_result *result, bool ended, buffer *out) {
    buffer_printf(out, ", \"usage\": {\"input_tokens\": %zu, \"output_tokens\": %zu}",
                  result->input_tokens, ended ? result->id_count : 0);
}

static void write_message(const api_response *self, const response_row *row, bool ended,
                          buffer *out) {
    buffer_append_string(out, "{\"type\": \"message\", \"role\": \"assistant\"");
    response_write_id(self, "id", "msg_", 0, out);
    response_write_origin(self, out);
    buffer_append_string(out, ", \"content\": [");
    for (size_t i = 0; i < row->blocks.count; i++) {
        if (i) buffer_append_string(out, ", ");
        write_block(row, i, true, out);
    }
    buffer_append_byte(out, ']');
    write_ending(row->result, ended, out);
    write_usage(row->result, ended, out);
    buffer_append_byte(out, '}');
}

static void write_row(api_response *self, response_row *row, buffer *out) {
    blocks_update(self, row, NULL, out);
    write_message(self, row, true, out);
}

static void write_problem(const problem *why, buffer *out) {
    unsigned http = problem_http_status(why);
    const char *type = http == 401   ? "authentication_error"
                       : http == 403 ? "permission_error"
                       : http == 404 ? "not_found_error"
                       : http == 413 ? "request_too_large"
                       : http == 429 ? "rate_limit_error"
                       : http >= 500 ? "api_error"
                                     : "invalid_request_error";
    buffer_printf(out, "{\"type\": \"error\", \"error\": {\"type\": \"%s\"", type);
    json_write_member(out, "message", span_from(why->error.message));
    buffer_append_string(out, "}}");
}

/* ---- Events ---- */

static void begin_event(const char *type, buffer *out) {
    buffer_printf(out, "event: %s\ndata: {\"type\": \"%s\"", type, type);
}

static void open_block(api_response *self, const response_row *row, size_t index, buffer *out) {
    (void)self;
    begin_event("content_block_start", out);
    buffer_printf(out, ", \"index\": %zu, \"content_block\": ", index);
    write_block(row, index, false, out);
    buffer_append_string(out, "}\n\n");
}

static void grow_block(api_response *self, const response_row *row, size_t index, span added,
                       buffer *out) {
    static const char *const names[][2] = {[BLOCK_REASONING] = {"thinking", "thinking"},
                                           [BLOCK_TEXT] = {"text", "text"},
                                           [BLOCK_CALL] = {"input_json", "partial_json"}};
    (void)self;
    block_kind kind = row->blocks.items[index].kind;
    begin_event("content_block_delta", out);
    buffer_printf(out, ", \"index\": %zu, \"delta\": {\"type\": \"%s_delta\"", index,
                  names[kind][0]);
    json_write_member(out, names[kind][1], added);
    buffer_append_string(out, "}}\n\n");
}

static void close_block(api_response *self, const response_row *row, size_t index, buffer *out) {
    (void)self, (void)row;
    begin_event("content_block_stop", out);
    buffer_printf(out, ", \"index\": %zu}\n\n", index);
}

static void stream_row(api_response *self, response_row *row, buffer *out) {
    static const block_events events = {
        .open = open_block, .grow = grow_block, .close = close_block};
    if (!row->begun) {
        begin_event("message_start", out);
        json_write_key(out, "message");
        write_message(self, row, false, out);
        buffer_append_string(out, "}\n\n");
    }
    row->begun = true;
    blocks_update(self, row, &events, out);
    if (row->result->finish == LQ_FINISH_NONE) return;
    begin_event("message_delta", out);
    buffer_append_string(out, ", \"delta\": {");
    write_ending(row->result, true, out);
    buffer_append_byte(out, '}');
    write_usage(row->result, true, out);
    buffer_append_string(out, "}\n\n");
    begin_event("message_stop", out);
    buffer_append_string(out, "}\n\n");
}

static void stream_problem(api_response *self, const problem *why, buffer *out) {
    (void)self;
    buffer_append_string(out, "event: error\ndata: ");
    write_problem(why, out);
    buffer_append_string(out, "\n\n");
}

const response_writer messages_writer = {.write_row = write_row,
                                         .stream_row = stream_row,
                                         .write_problem = write_problem,
                                         .stream_problem = stream_problem};
