/* One thread's way from words to ids: a bounded cache in front of the model. */
#pragma once

#include "tokenizer/model/model.h"
#include "tokenizer/split/word_map.h"
#include "tokenizer/tokenizer.h"

/* Zero it and set the model. */
typedef struct word_cache {
    const model *words;
    model_scratch scratch;
    struct cached_word *slots;
    size_t shift; /* of a hash, to give a slot */
    size_t count;
    id_list overflow; /* the ids and text that don't fit in a slot */
} word_cache;

/* Appends the ids of a batch of the text's words. */
lq_status word_cache_encode(word_cache *cache, const char *text, const word_batch *batch,
                            id_list *out, lq_error *error);
/* Leaves one word's tokens, with their ends, in the scratch. */
lq_status word_cache_bypass(word_cache *cache, span word, lq_error *error);
void word_cache_free(word_cache *cache);
