/* A chat's answer in its parts. It reads the transcript, with the markers that the text hides put
 * back in their places. A zeroed one belongs to no chat, and does nothing. */
#pragma once

#include "reply/parser.h"
#include "tasks/generation/transcript.h"

typedef struct chat_answer {
    const reply_plan *plan; /* a reference of its own */
    reply_parser parser;    /* opened with the first text, so that a job that waits has none */
    size_t text_read, markers_read;
} chat_answer;

void answer_open(chat_answer *self, const reply_plan *plan, lq_result *result);
void answer_close(chat_answer *self);

/* Parses what one more token has added to the transcript, and points the result at the parts.
 * `reason` is LQ_FINISH_NONE until the last call. */
lq_status answer_update(chat_answer *self, const transcript *from, lq_finish reason,
                        lq_result *result, lq_error *error);

static inline bool answer_is_full(const chat_answer *self) {
    return self->parser.plan && reply_parser_is_full(&self->parser);
}
