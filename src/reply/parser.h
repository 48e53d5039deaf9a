/* Parts an answer into reasoning, content and tool calls as its text arrives. Each part only grows,
 * and none depends on where the text was cut. It is for one thread at a time. */
#pragma once

#include "reply/plan.h"
#include "reply/values.h"

typedef struct reply_text {
    buffer bytes;
    size_t shown; /* white space at the end is held back */
    bool started; /* and at the start is dropped */
} reply_text;

typedef struct reply_parser {
    const reply_plan *plan;
    expr_table table; /* the format's, which grows as it is walked */
    arena memory;     /* of the calls */
    buffer input;
    size_t given; /* bytes of it that came from the prompt */
    size_t read;

    const reply_field *field; /* the one that is open, or NULL between them */
    size_t field_start, body_start;
    bool has_reasoned;

    reply_text texts[ROLE_CALLS]; /* by role */
    ARRAY(lq_tool_call) calls;
} reply_parser;

/* Borrows the plan, and reads its prefix. Follow it with reply_parser_close in any case. */
lq_status reply_parser_open(reply_parser *self, const reply_plan *plan, lq_error *error);
void reply_parser_close(reply_parser *self);

/* The pieces together are valid UTF-8. No text is a failure: only a lack of memory is. */
lq_status reply_parser_feed(reply_parser *self, span piece, lq_error *error);
/* `cut_short` says that the model did not end the answer itself. */
lq_status reply_parser_finish(reply_parser *self, bool cut_short, lq_error *error);

answer_stage reply_parser_stage(const reply_parser *self);

/* Whether the answer has all that it may have. Further text is dropped. */
static inline bool reply_parser_is_full(const reply_parser *self) {
    return self->plan->single_call && self->calls.count;
}

static inline span reply_parser_text(const reply_parser *self, field_role role) {
    return span_slice(buffer_span(&self->texts[role].bytes), 0, self->texts[role].shown);
}
