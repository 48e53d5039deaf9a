#include "server/dialects/dialect.h"

span block_text(const response_row *row, const answer_block *each) {
    const lq_result *result = row->result;
    if (each->kind == BLOCK_CALL) return result->tool_calls[each->begin].arguments;
    return span_slice(each->kind == BLOCK_TEXT ? result->content : result->reasoning, each->begin,
                      each->end);
}

typedef struct block_writer {
    api_response *response;
    response_row *row;
    const block_events *events;
    buffer *out;
} block_writer;

static void close_last(const block_writer *self) {
    size_t count = self->row->blocks.count;
    if (!count || self->row->blocks.items[count - 1].closed) return;
    self->row->blocks.items[count - 1].closed = true;
    if (self->events) self->events->close(self->response, self->row, count - 1, self->out);
}

static void add(const block_writer *self, block_kind kind, size_t begin, size_t end) {
    response_row *row = self->row;
    size_t index = row->blocks.count - 1;
    if (!row->blocks.count || row->blocks.items[index].kind != kind || kind == BLOCK_CALL) {
        close_last(self);
        if (!array_push(&row->blocks, (answer_block){.kind = kind, .begin = begin, .end = begin})) {
            self->out->failed = true;
            return;
        }
        index++;
        if (self->events) self->events->open(self->response, row, index, self->out);
    }
    row->blocks.items[index].end = end;
    span added = block_text(row, &(answer_block){.kind = kind, .begin = begin, .end = end});
    if (self->events && added.size)
        self->events->grow(self->response, row, index, added, self->out);
}

void blocks_update(api_response *response, response_row *row, const block_events *events,
                   buffer *out) {
    const block_writer self = {.response = response, .row = row, .events = events, .out = out};
    const lq_result *result = row->result;
    if (result->reasoning.size > row->reasoning_size)
        add(&self, BLOCK_REASONING, row->reasoning_size, result->reasoning.size);
    if (result->content.size > row->text_size)
        add(&self, BLOCK_TEXT, row->text_size, result->content.size);
    for (; row->call_count < result->tool_call_count; row->call_count++)
        add(&self, BLOCK_CALL, row->call_count, row->call_count + 1);
    row->reasoning_size = result->reasoning.size;
    row->text_size = result->content.size;
    if (result->finish == LQ_FINISH_NONE) return;
    if (!row->blocks.count) add(&self, BLOCK_TEXT, 0, 0);
    close_last(&self);
}
