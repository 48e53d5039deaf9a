/* What an open chat template holds. */
#pragma once

#include "base/map.h"
#include "jinja/jinja.h"
#include "tokenizer/tokenizer.h"

typedef ARRAY(json) json_members;
typedef ARRAY(size_t) offset_list;

typedef struct named_template {
    const char *name;
    const char *origin; /* for messages, which a server passes on, so without its folder */
    span source;
    const jinja_template *compiled;
    const lq_error *fault; /* why it did not compile, which matters only if it is chosen */
} named_template;

struct lq_chat_template {
    arena memory;
    const lq_tokenizer *tokenizer;
    ARRAY(named_template) templates;
    json_members tokens;  /* the variables bos_token, eos_token and so on */
    map special_prefixes; /* each start of a special token: 1 if it is the whole, otherwise 0 */
};

/* Chooses as transformers does. */
lq_status chat_choose(const lq_chat_template *chat_template, const char *name, bool has_tools,
                      const named_template **chosen, lq_error *error);

/* Users' text is kept from becoming special tokens by a mark that is not UTF-8, which goes inside
 * each special-token string, travels through the template and is taken out before encoding. */
bool guard_prepare(lq_chat_template *chat_template);
/* Replaces the value by a marked copy. False if memory ran out. */
bool guard_mark(const lq_chat_template *chat_template, arena *memory, json *value);
/* Removes the marks and lists where they were. False if memory ran out. */
bool guard_unmark(buffer *text, offset_list *offsets);
