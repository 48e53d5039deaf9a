/* One text's way through the stages, from added tokens to the model. */
#pragma once

#include "base/pool.h"
#include "tokenizer/model/cache.h"
#include "tokenizer/pipeline.h"

typedef struct token_list {
    id_list ids;
    ARRAY(lq_offsets) offsets; /* in bytes, beside each id, if they were asked for */
    /* With the offsets. Until number_words, each `number` is of the words begun since the last
     * token. */
    ARRAY(lq_word) words;
} token_list;

typedef struct text_options {
    plain_places plain;
    bool with_offsets;
} text_options;

/* One thread's memory and cache. */
typedef struct text_encoder {
    const lq_tokenizer *tokenizer;
    text_options options;
    page input;
    normalizer_scratch preparing;
    normalizer_scratch normalizing;
    splitter_scratch splitting;
    match_list raw_matches;
    match_list normalized_matches;
    word_cache cache;
    word_batch *batch;
    int32_t words_begun; /* since the last token */
    token_list parts;    /* its share of a text that several threads encode */
} text_encoder;

/* Threads that can share a text, each with its own encoder. */
typedef struct text_crew {
    pool *workers;
    text_encoder **encoders;
} text_crew;

/* Shorter texts are not worth sharing. */
enum { PART_SIZE = 16 << 10, SHARED_TEXT = 4 * PART_SIZE };

void text_encoder_init(text_encoder *encoder, const lq_tokenizer *tokenizer);
void text_encoder_free(text_encoder *encoder);
/* Appends the text's tokens. `crew` may be NULL. */
lq_status encode_text(text_encoder *encoder, const text_crew *crew, span text, text_options options,
                      token_list *out, lq_error *error);

/* The same for words with LQ_WORD_BREAK between them, each of which is encoded alone. */
lq_status encode_split_text(text_encoder *encoder, span text, text_options options, token_list *out,
                            lq_error *error);

/* Makes room for `total` tokens. */
static inline bool tokens_reserve(token_list *tokens, size_t total, bool with_offsets) {
    return array_reserve(&tokens->ids, total + 1) &&
           (!with_offsets || (array_reserve(&tokens->offsets, total + 1) &&
                              array_reserve(&tokens->words, total + 1)));
}

/* The two may overlap. */
static inline void tokens_move(token_list *to, size_t place, const token_list *from, size_t begin,
                               size_t count, bool with_offsets) {
    if (count == 0 || (to == from && place == begin)) return;
    memmove(to->ids.items + place, from->ids.items + begin, count * sizeof(int32_t));
    if (!with_offsets) return;
    memmove(to->offsets.items + place, from->offsets.items + begin, count * sizeof(lq_offsets));
    memmove(to->words.items + place, from->words.items + begin, count * sizeof(lq_word));
}

static inline void tokens_free(token_list *tokens) {
    array_free(&tokens->ids);
    array_free(&tokens->offsets);
    array_free(&tokens->words);
}
