/* From a row's texts to its tokens: truncation, the template and offsets. */
#pragma once

#include "tokenizer/encode/text.h"

enum {
    WITH_OFFSETS = LQ_WITH_BYTE_OFFSETS | LQ_WITH_CHARACTER_OFFSETS,
    WITH_TRACING = WITH_OFFSETS | LQ_WITH_WORDS /* either needs each token traced to its text */
};

#define NO_WORD ((lq_word){-1, -1})

/* Rows end to end. Every array that was asked for runs beside the ids. */
typedef struct row_list {
    token_list tokens;
    id_list type_ids;
    ARRAY(uint8_t) special_mask;
} row_list;

/* The last long second text, which the next rows may well share, as questions share a context. */
typedef struct known_pair {
    buffer text;
    text_options options;
    token_list tokens;
} known_pair;

struct row_encoder {
    text_encoder text;
    const text_crew *crew; /* set while the other threads are free to help */
    plain_places guarded;  /* its guards are set while a conversation is encoded */
    token_list texts;      /* a row's tokens, while the template puts them in order */
    row_list wrapped;      /* the row that a wrapper works on */
    size_t truncated;      /* of the last row */
    row_list rows;
    offset_list window_ends; /* in `rows`, under the option `windows` */
    known_pair known;
};

bool rows_reserve(row_list *rows, size_t total, unsigned with);
/* Copies `count` tokens with all their arrays. */
void rows_copy(row_list *to, size_t place, const row_list *from, size_t begin, size_t count,
               unsigned with);
void rows_free(row_list *rows);

/* Adds a row or its windows to `rows`, through the tokenizer's wrapper if it has one. */
lq_status row_append(row_encoder *row, span text, span pair, const lq_encode_options *options,
                     lq_error *error);
void row_encoder_free(row_encoder *row);

/* A text whose offsets are being finished. They mostly ascend, so it moves from where it last was.
 */
typedef struct text_cursor {
    span text;
    bool in_characters, is_split;
    size_t at;
    uint32_t characters; /* before `at` */
} text_cursor;

/* Turns the byte offsets of some of one text's tokens into those that the caller sees. */
void finish_offsets(const lq_tokenizer *tokenizer, text_cursor *cursor, token_list *tokens,
                    stretch part);
