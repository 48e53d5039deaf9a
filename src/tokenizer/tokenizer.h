/* Building a tokenizer. Every tokenizer is one pipeline:
 *
 *   added tokens -> normalizers -> pre-tokenizers -> model -> truncation -> template -> padding
 *
 * and a chain of decoders for the way back. A file format or a transformers class is a recipe that
 * fills in those stages through the calls below, and ends with tokenizer_finish. A tokenizer that
 * is already open may be changed and finished again, until it is shared. */
#pragma once

#include "base/array.h"
#include "base/json.h"

#define SPACE_MARKER "\u2581" /* how SentencePiece spells a space */

/* ---- Sources --------------------------------------------------------------------------------- */

/* A kind of path that holds a tokenizer. */
typedef struct tokenizer_source {
    /* Fails only for a lack of memory. */
    lq_status (*holds)(const char *path, bool *found, lq_error *error);
    /* Fills an empty tokenizer, which the caller finishes. */
    lq_status (*load)(lq_tokenizer *tokenizer, const char *path,
                      const lq_tokenizer_options *options, lq_error *error);
} tokenizer_source;

/* A Hugging Face folder, or a tokenizer's one file. */
extern const tokenizer_source published_source;

/* Gives the first source that holds the path, or NULL: a model there has no tokenizer. */
lq_status tokenizer_source_of(const char *path, const tokenizer_source **source, lq_error *error);

/* The transformers classes that lq_tokenizer_options may name, each also with "Fast" after it.
 * NULL past the last. */
const char *tokenizer_class_name(size_t index);

/* ---- Reading an open tokenizer --------------------------------------------------------------- */

/* tokenizer_config.json under the overriding keys. Always an object. */
const json *tokenizer_config(const lq_tokenizer *tokenizer);
/* The special token in a role such as "bos_token". Its data is NULL if there is none. */
span tokenizer_special(const lq_tokenizer *tokenizer, const char *role);
/* The folder that it came from, or that holds its one file. NULL for a GGUF file. */
const char *tokenizer_folder(const lq_tokenizer *tokenizer);
/* Whether decoding can skip this id: a special token, or a SentencePiece control or unknown. */
bool tokenizer_is_special(const lq_tokenizer *tokenizer, int32_t id);

typedef ARRAY(int32_t) id_list;

/* Appends a text's ids, and no special tokens of the template's. `guards` are ascending offsets in
 * the text: a special token that has one strictly inside it stays text. */
lq_status tokenizer_encode_guarded(const lq_tokenizer *tokenizer, span text, const size_t *guards,
                                   size_t count, id_list *ids, lq_error *error);
/* lq_encode of one text, with such guards in place of the options' `plain_text`. */
lq_status encoder_encode_guarded(lq_encoder *encoder, span text, const size_t *guards, size_t count,
                                 const lq_encode_options *given, lq_error *error);

typedef ARRAY(size_t) offset_list;

/* Some consecutive tokens of a list. */
typedef struct stretch {
    size_t begin;
    size_t count;
} stretch;

enum { KEPT_STRETCHES = 3 };

/* Says which of a row's ids to keep, so that at most `most` remain. It is cut as its text would be:
 * where it fits the template, for one text or if `pairs` for two, the template's tokens stay.
 * `tokenizer` may be NULL. */
void tokenizer_cut_ids(const lq_tokenizer *tokenizer, const int32_t *ids, size_t count, size_t most,
                       bool pairs, stretch kept[KEPT_STRETCHES]);

/* ---- Recipes --------------------------------------------------------------------------------- */

lq_status tokenizer_create(lq_tokenizer **tokenizer, lq_error *error);
/* Builds the look-up tables. Call it after the last change. */
lq_status tokenizer_finish(lq_tokenizer *tokenizer, lq_error *error);

/* Memory that lasts as long as the tokenizer, for a stage's state. */
arena *tokenizer_memory(lq_tokenizer *tokenizer);
/* For a recipe to set the special ids, max_length, crop_start and has_type_ids. */
lq_tokenizer_info *tokenizer_edit_info(lq_tokenizer *tokenizer);

/* Takes stages spelt as in tokenizer.json: an object with any of "normalizer", "pre_tokenizer",
 * "post_processor" and "decoder". Each goes after those already there, but a template replaces the
 * last. The text is a printf format. */
PRINTF_LIKE(3)
lq_status tokenizer_add_stages(lq_tokenizer *tokenizer, lq_error *error, const char *format, ...);

/* A stage written in C. It appends valid UTF-8 to `out`, and runs on many threads at once. */
typedef lq_status (*text_rewrite)(const void *state, span text, buffer *out, lq_error *error);
/* Offsets can't be traced through such a normalizer, so asking for them is refused. */
lq_status tokenizer_add_normalizer(lq_tokenizer *tokenizer, text_rewrite rewrite, const void *state,
                                   lq_error *error);
/* Lowers the text before the other normalizers, unless one of them does. */
lq_status tokenizer_lower_first(lq_tokenizer *tokenizer, lq_error *error);
/* Gets the whole text, so a stream gives nothing before its end. As the first decoder it gets the
 * tokens joined by spaces. */
lq_status tokenizer_add_decoder(lq_tokenizer *tokenizer, text_rewrite rewrite, const void *state,
                                lq_error *error);

/* Puts a token in the model's vocabulary. The text is copied. */
lq_status tokenizer_define(lq_tokenizer *tokenizer, span token, int32_t id, lq_error *error);

typedef struct bpe_merge {
    span left;
    span right;
} bpe_merge;

/* Makes the model subword-nmt's BPE over the defined vocabulary. Merges come best first, and spell
 * a word's end "</w>". A piece inside a word is looked up with `separator` after it, and one that
 * the vocabulary lacks becomes `unknown_id`. Nothing is borrowed. */
lq_status tokenizer_use_subword_nmt(lq_tokenizer *tokenizer, const bpe_merge *merges, size_t count,
                                    span separator, int32_t unknown_id, lq_error *error);

/* Takes the vocabulary, normalizer, model and decoder of a SentencePiece file, to run as the
 * sentencepiece library does. With `split_digit_comma`, a piece that ends in a digit and a comma is
 * encoded again without the comma, as ALBERT and XLNet do. */
lq_status tokenizer_use_sentencepiece(lq_tokenizer *tokenizer, const char *path,
                                      bool split_digit_comma, lq_error *error);

/* Adds a special token that is found whole in the text. It keeps its id if it has one, and
 * otherwise takes the next. `id` may be NULL. */
lq_status tokenizer_add_special(lq_tokenizer *tokenizer, span token, int32_t *id, lq_error *error);

/* Makes the template: `first`, the text and `last`, and then any second text and `last` again.
 * `first` may be -1 for none. */
lq_status tokenizer_frame(lq_tokenizer *tokenizer, int32_t first, int32_t last, lq_error *error);

/* Truncates pairs as transformers' slow classes do, where on a tie the second text loses. */
void tokenizer_truncate_as_slow(lq_tokenizer *tokenizer);

/* ---- Wrappers -------------------------------------------------------------------------------- */

/* One thread's place for encoding one row. */
typedef struct row_encoder row_encoder;

/* Runs the pipeline up to the template, and makes the result the row. A second call replaces it. */
lq_status row_encode(row_encoder *row, span text, span pair, const lq_encode_options *options,
                     lq_error *error);
/* The row's ids, which start empty. A wrapper that changes them must refuse, in its `adjust`, every
 * array but the attention mask. */
id_list *row_ids(row_encoder *row);

/* Cuts the row's ids to at most `most` on the truncation side, and counts those that go. */
void row_truncate(row_encoder *row, size_t most, const lq_encode_options *options);

/* Code around the pipeline, for a tokenizer that rewrites its text, options or ids. Any member may
 * be NULL. The first two run on many threads at once. */
typedef struct tokenizer_wrapper {
    /* Changes or refuses a call's options. After it, crop_start is added to a max_length. */
    lq_status (*adjust)(const void *state, lq_encode_options *options, lq_error *error);
    /* Makes one row from checked UTF-8, in place of row_encode. Padding comes after. */
    lq_status (*encode)(const void *state, row_encoder *row, span text, span pair,
                        const lq_encode_options *options, lq_error *error);
    /* Called when the tokenizer closes. */
    void (*close)(void *state);
} tokenizer_wrapper;

/* A tokenizer has at most one wrapper, which is borrowed. */
void tokenizer_wrap(lq_tokenizer *tokenizer, const tokenizer_wrapper *wrapper, void *state);
