/* What a chat request asks of its answer: how it is to be parsed, and the grammar that it follows.
 */
#pragma once

#include "constraint/grammar.h"
#include "reply/format.h"
#include "reply/tools.h"
#include "tokenizer/chat/conversation.h"

/* Immutable, and shared by counting references. */
typedef struct reply_plan {
    cached shared;
    arena memory;
    const reply_format *format;
    tool_list tools; /* that may be called */
    bool needs_call;
    bool single_call;
    span prefix;               /* the start of the answer, which the prompt holds */
    uint64_t prompt_hash;      /* for the ids of calls */
    const grammar *constraint; /* of the content, or NULL */
    const grammar *rules;      /* of the whole answer, or NULL */
} reply_plan;

typedef struct reply_request {
    const lq_chat_template *chat_template;
    const lq_chat *chat;
    span prompt;               /* with its special tokens */
    const grammar *constraint; /* may be NULL */
    span constraint_key;       /* stands for it in the cache */
} reply_request;

/* Tools or a schema that can't be used are LQ_ERROR_INPUT. */
lq_status plan_open(const reply_request *request, compile_cache *cache, const reply_plan **opened,
                    lq_error *error);

static inline void plan_release(const reply_plan *self) {
    cached_release(self ? &self->shared : NULL);
}

/* ---- answer_grammar.c ---- */

/* Where in its format an answer stands. */
typedef enum answer_stage {
    ANSWER_OPENING, /* it may yet reason */
    ANSWER_REASONING,
    ANSWER_AFTER_REASONING,
    ANSWER_CONTENT
} answer_stage;

/* The grammar of an answer from that stage on. */
lq_status answer_grammar(const reply_plan *plan, answer_stage stage, grammar **made,
                         lq_error *error);
