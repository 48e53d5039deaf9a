/* An lq_chat, parsed and checked, and the steps from there to a prompt. */
#pragma once

#include "tokenizer/chat/template.h"

/* Its trees live in the arena that conversation_read was given. */
typedef struct conversation {
    lq_chat options;
    json messages;  /* an array of one or more objects */
    json tools;     /* an array of objects, or null */
    json variables; /* an object, or null */
} conversation;

/* A malformed conversation is LQ_ERROR_INPUT. */
lq_status conversation_read(arena *memory, const lq_chat *chat, bool normalize, conversation *read,
                            lq_error *error);

/* Just its tools. */
lq_status conversation_read_tools(arena *memory, span text, json *tools, lq_error *error);

/* Rewrites messages as clients send them into the form that templates expect, in place. */
lq_status conversation_normalize(arena *memory, conversation *self, lq_error *error);

/* Renders and tokenizes it. `ids` is emptied first. */
lq_status conversation_encode(const lq_chat_template *chat_template, const conversation *self,
                              id_list *ids, lq_error *error);

/* Replaces `ids` by those of the latest turns that fit in `most` tokens. The opening system
 * messages and the last turn always stay, so the result may still be longer. `dropped` says whether
 * any turn went; if none can, `ids` is left alone. */
lq_status conversation_truncate(const lq_chat_template *chat_template, const conversation *self,
                                size_t most, id_list *ids, bool *dropped, lq_error *error);

static inline bool message_has_role(const json *message, const char *role) {
    const json *given = json_get(message, "role");
    return json_is(given, JSON_STRING) && span_is(given->string, role);
}
