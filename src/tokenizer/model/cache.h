/* One thread's way from words to ids. It asks the table that all threads share, and once that is
 * full a table of its own, before it runs the model. */
#pragma once

#include "tokenizer/model/model.h"
#include "tokenizer/split/word_map.h"
#include "tokenizer/tokenizer.h"

/* Zero it and set the model. */
typedef struct word_cache {
    const model *words;
    model_scratch scratch;
    table_claim shared_claim;
    size_t unkept; /* words that the shared table had no room for */
    word_table *own;
    table_claim own_claim;
} word_cache;

/* Appends the ids of a batch of the text's words. */
lq_status word_cache_encode(word_cache *cache, const char *text, const word_batch *batch,
                            id_list *out, lq_error *error);
/* Leaves one word's tokens, with their ends, in the scratch. */
lq_status word_cache_bypass(word_cache *cache, span word, lq_error *error);
void word_cache_free(word_cache *cache);
