/* Turns rows into prompts through a chat template. */
#pragma once

#include "command.h"

/* --chat-template, --template-name, --system, --tools, --template-var, --no-generation-prompt and
 * --continue-final-message */
extern const option_group template_options;

/* Whether any of them was given, and whether the first was. */
bool template_options_given(void);
bool template_file_given(void);

/* Set `tokenizer`, which may be NULL with --chat-template, and zero the rest. */
typedef struct prompter {
    const lq_tokenizer *tokenizer;
    bool plain_text; /* special-token strings in messages stay text */
    lq_chat_template *chat_template;
    bool has_no_template; /* why prompter_start failed */
    lq_chat defaults;
    arena memory;
} prompter;

/* Reads the options and compiles the template. The calls below do it when first needed, so call it
 * only to learn of a fault early. */
lq_status prompter_start(prompter *prompts, lq_error *error);
void prompter_free(prompter *prompts);

/* `object` is a JSON Lines row or NULL. Its `messages` are the conversation; without them, `text`
 * is one user message. A bad row is LQ_ERROR_INPUT. The chat's texts live in `memory`. */
lq_status prompter_describe(prompter *prompts, arena *memory, lq_text text, const json *object,
                            lq_chat *chat, lq_error *error);
/* These take such a row's messages as they are written, as transformers does. The caller frees the
 * result with lq_free. */
lq_status prompter_render(prompter *prompts, lq_text text, const json *object, char **prompt,
                          size_t *size, lq_error *error);
lq_status prompter_encode(prompter *prompts, lq_text text, const json *object, int32_t **ids,
                          size_t *count, lq_error *error);
