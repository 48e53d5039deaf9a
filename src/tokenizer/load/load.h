/* The readers of tokenizers' files. Each fills part of a tokenizer, and names its file. */
#pragma once

#include "tokenizer/pipeline.h"

/* Adds the "normalizer", "pre_tokenizer", "post_processor" and "decoder" of an object. */
lq_status read_stages(lq_tokenizer *tokenizer, const json *object, lq_error *error);

/* A component's reader, under the name in its "type". */
typedef struct component {
    const char *type;
    lq_status (*read)(lq_tokenizer *tokenizer, const json *settings, lq_error *error);
} component;

typedef struct component_family {
    const char *list_key; /* of a Sequence */
    const component *members;
    size_t count;
} component_family;

extern const component_family normalizer_family, pre_tokenizer_family, post_processor_family,
    decoder_family;

/* Members that must be there. A string is copied to the tokenizer's memory. */
lq_status need_string(lq_tokenizer *tokenizer, const json *object, const char *key, span *value,
                      lq_error *error);
lq_status need_character(lq_tokenizer *tokenizer, const json *object, const char *key, span *value,
                         lq_error *error);
lq_status need_count(const json *object, const char *key, size_t *value, lq_error *error);
/* The member "pattern". */
lq_status need_pattern(lq_tokenizer *tokenizer, const json *object, pattern *sought,
                       lq_error *error);
/* An absent or null one leaves `*value` alone. */
lq_status read_kept_string(lq_tokenizer *tokenizer, const json *object, const char *key,
                           span *value, lq_error *error);
lq_status read_mark_scheme(const json *metaspace, mark_scheme *scheme, lq_error *error);
/* An added token as an object. Flags that it lacks take the defaults of a token so special. */
lq_status read_added_token(const json *object, bool special, span *text, added_flags *is,
                           lq_error *error);

/* Makes words of the pattern's matches. SPLIT_REMOVED leaves out the text between them. */
lq_status push_word_rules(lq_tokenizer *tokenizer, const word_rules *rules, split_behavior behavior,
                          lq_error *error);

/* Appends the bytes. False if the text is not base64. */
bool decode_base64(span text, buffer *out);

/* The "model" of tokenizer.json. */
lq_status read_model(lq_tokenizer *tokenizer, const json *settings, lq_error *error);
/* Defines each member of an object of ids. */
lq_status read_vocabulary(lq_tokenizer *tokenizer, const json *ids, lq_error *error);
/* Adds the next merge, of two tokens with one space between them or given apart. */
lq_status add_merge_line(model *words, span line, buffer *scratch, lq_error *error);
/* Adds a merge for every way to split each token in two. `ranks` is by id: MAX_MERGES keeps a token
 * out of all merges, and NULL means the ids themselves. */
lq_status add_all_merges(model *words, const uint32_t *ranks, lq_error *error);
void set_unknown_token(model *words, span name);

lq_status load_vocab_and_merges(lq_tokenizer *tokenizer, const char *vocab_path,
                                const char *merges_path, size_t most_merges, lq_error *error);
lq_status load_vocab_txt(lq_tokenizer *tokenizer, const char *path, lq_error *error);
/* The vocabulary and merges alone. */
lq_status load_ranks(lq_tokenizer *tokenizer, const char *path, lq_error *error);
/* A whole tokenizer: the file's name or contents tell which of tiktoken's encodings it is. */
lq_status load_tiktoken(lq_tokenizer *tokenizer, const char *path, lq_error *error);

/* The vocabulary, normalizers, model and decoder. `memory` is for scratch. */
lq_status run_as_sentencepiece(lq_tokenizer *tokenizer, const piece_file *file, arena *memory,
                               lq_error *error);
/* Any two neighbours merge if they make a piece, and the highest score goes first. */
lq_status merge_by_score(model *words, const piece_file *file, arena *memory, lq_error *error);
/* The file's decoder alone. */
lq_status add_piece_decoder(lq_tokenizer *tokenizer, const piece_file *file, lq_error *error);
/* See tokenizer_use_sentencepiece. */
lq_status split_digit_commas(lq_tokenizer *tokenizer, lq_error *error);
bool ends_in_digit_comma(span text);
