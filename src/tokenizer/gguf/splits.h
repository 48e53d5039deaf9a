/* What the names in tokenizer.ggml.pre stand for: the stages of the tokenizers that they were given
 * to, which GGUF does not store. */
#pragma once

#include "tokenizer/tokenizer.h"

enum { MOST_PATTERNS = 6 };

typedef struct named_split {
    const char *names;                   /* each between spaces */
    const char *before;                  /* a pre-tokenizer of tokenizer.json, or NULL */
    const char *patterns[MOST_PATTERNS]; /* each isolates its matches, in turn */
    const char *after;                   /* pre-tokenizers that follow the change to bytes */
    bool composes;                       /* the text is first put in NFC */
    bool ignores_merges;                 /* a word that is a token stays whole */
    bool adds_bos;                       /* unless the file says otherwise */
} named_split;

/* NULL if the name is unknown. */
const named_split *split_named(span name);
/* Adds the stages of byte-level BPE. */
lq_status split_add_stages(const named_split *split, lq_tokenizer *tokenizer, lq_error *error);
