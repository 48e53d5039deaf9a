#include "tasks/generation/answer.h"

void answer_open(chat_answer *self, const reply_plan *plan, lq_result *result) {
    self->plan = plan;
    cached_retain(&plan->shared);
    result->content = result->reasoning = SPAN("");
}

void answer_close(chat_answer *self) {
    reply_parser_close(&self->parser);
    plan_release(self->plan);
}

static lq_status read_text(chat_answer *self, const transcript *from, size_t end, lq_error *error) {
    size_t begin = max_size(self->text_read, from->answer_start);
    if (end <= begin) return LQ_OK;
    self->text_read = end;
    return reply_parser_feed(&self->parser, span_slice(buffer_span(&from->text), begin, end),
                             error);
}

static lq_status read_transcript(chat_answer *self, const transcript *from, lq_finish reason,
                                 lq_error *error) {
    if (!self->parser.plan) TRY(reply_parser_open(&self->parser, self->plan, error));
    size_t end = min_size(from->shown, from->answer_end);
    for (; self->markers_read < from->hidden.count; self->markers_read++) {
        hidden_marker next = from->hidden.items[self->markers_read];
        if (next.place > end) break;
        TRY(read_text(self, from, next.place, error));
        TRY(reply_parser_feed(&self->parser, lq_id_to_token(from->tokenizer, next.id), error));
    }
    TRY(read_text(self, from, end, error));
    if (reason == LQ_FINISH_NONE) return LQ_OK;
    return reply_parser_finish(&self->parser, reason != LQ_FINISH_STOP || from->stopped, error);
}

lq_status answer_update(chat_answer *self, const transcript *from, lq_finish reason,
                        lq_result *result, lq_error *error) {
    if (!self->plan) return LQ_OK;
    lq_status status = read_transcript(self, from, reason, error);
    result->reasoning_tokens +=
        reason == LQ_FINISH_NONE && reply_parser_stage(&self->parser) == ANSWER_REASONING;
    result->content = reply_parser_text(&self->parser, ROLE_CONTENT);
    result->reasoning = reply_parser_text(&self->parser, ROLE_REASONING);
    result->tool_calls = self->parser.calls.items;
    result->tool_call_count = self->parser.calls.count;
    return status;
}
