/* Log-probabilities, in the two shapes that the protocol has for them. */
#pragma once

#include "base/buffer.h"

/* The tokens to list: all of an echoed prompt, if there is one, then the new ones from `first`. */
typedef struct token_range {
    const lq_result *prompt; /* scored */
    const lq_result *result;
    size_t first;
} token_range;

void logprobs_write_for_chat(const lq_tokenizer *names, token_range tokens, buffer *out);
/* `*offset` counts the characters of the choice's text so far. */
void logprobs_write_for_completion(const lq_tokenizer *names, token_range tokens,
                                   const lq_request *request, size_t *offset, buffer *out);
