/* OpenAI's Responses and Anthropic's Messages. A request of either is rewritten as a chat
 * completion's, and read as one. Their answers are lists of blocks. */
#pragma once

#include "server/parameters.h"
#include "server/response.h"

/* ---- Requests ---- */

/* The body of a chat completion, as it is being written. */
typedef struct chat_body {
    parameters *given;
    buffer out;      /* an open object */
    buffer messages; /* its items */
    /* The assistant's message that is being gathered. */
    bool has_answer;
    buffer content, reasoning, calls;
} chat_body;

typedef lq_status (*body_rewrite)(api_request *request, chat_body *body);

/* Replaces `*given` by what `rewrite` writes, and the parameters that it did not take. */
lq_status chat_body_rewrite(api_request *request, parameters *given, body_rewrite rewrite);

/* Writes a parameter under its name in a chat completion, unless it is NULL. */
void chat_body_put(chat_body *self, const char *name, const json *value);
/* `content` is a text or a list of parts. `call_id` may be NULL. */
void chat_body_add_message(chat_body *self, span role, const json *content, const json *call_id);
/* These three add to the assistant's message. Texts are joined by line breaks. */
void chat_body_add_text(chat_body *self, buffer *part, span text);
void chat_body_add_call(chat_body *self, span id, span name, const json *arguments);
void chat_body_end_answer(chat_body *self);
/* Writes `tools` from functions whose schema has this key. `type` is what each must be, if it says.
 */
lq_status chat_body_put_tools(chat_body *self, const json *tools, const char *type,
                              const char *schema_key);
void chat_body_put_named_tool(chat_body *self, const json *name);
/* Writes `response_format` from a format that holds its schema itself. */
void chat_body_put_format(chat_body *self, const json *format);
/* The member, which must be a string. `place` names the object in a refusal. */
lq_status chat_body_need_string(chat_body *self, const json *object, const char *key,
                                const char *place, span *value);

lq_status responses_rewrite(api_request *request, chat_body *body);
lq_status messages_rewrite(api_request *request, chat_body *body);

/* ---- Answers ---- */

/* What a stream says of its blocks. Each is told the block's index. */
typedef struct block_events {
    void (*open)(api_response *response, const response_row *row, size_t index, buffer *out);
    void (*grow)(api_response *response, const response_row *row, size_t index, span added,
                 buffer *out);
    void (*close)(api_response *response, const response_row *row, size_t index, buffer *out);
} block_events;

/* Puts what is new in the result into the row's blocks. `events` may be NULL. */
void blocks_update(api_response *response, response_row *row, const block_events *events,
                   buffer *out);
/* Its text so far, or a call's arguments. */
span block_text(const response_row *row, const answer_block *each);

extern const response_writer responses_writer, messages_writer;
