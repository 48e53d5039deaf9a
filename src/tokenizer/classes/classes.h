/* The recipes of transformers' classes, and what their slow forms share. */
#pragma once

#include "tokenizer/load/folder.h"

lq_status gpt2_load(folder *source, lq_error *error);
lq_status roberta_load(folder *source, lq_error *error);
lq_status roberta_amend(folder *source, const json **file, lq_error *error);
lq_status qwen2_load(folder *source, lq_error *error);
lq_status clip_load(folder *source, lq_error *error);
lq_status clip_complete(folder *source, lq_error *error);
lq_status byt5_load(folder *source, lq_error *error);

lq_status bert_load(folder *source, lq_error *error);
lq_status bert_amend(folder *source, const json **file, lq_error *error);
lq_status mpnet_load(folder *source, lq_error *error);
lq_status mpnet_amend(folder *source, const json **file, lq_error *error);

lq_status llama_load(folder *source, lq_error *error);
/* Makes the template from add_bos_token and add_eos_token. */
lq_status llama_amend(folder *source, const json **file, lq_error *error);
lq_status gemma_load(folder *source, lq_error *error);
lq_status t5_load(folder *source, lq_error *error);
lq_status t5_amend(folder *source, const json **file, lq_error *error);
lq_status albert_load(folder *source, lq_error *error);
lq_status xlnet_load(folder *source, lq_error *error);
lq_status xlnet_amend(folder *source, const json **file, lq_error *error);
lq_status deberta_v2_load(folder *source, lq_error *error);

lq_status xlm_roberta_load(folder *source, lq_error *error);
lq_status camembert_load(folder *source, lq_error *error);
lq_status mbart_load(folder *source, lq_error *error);
lq_status mbart_amend(folder *source, const json **file, lq_error *error);
lq_status mbart_complete(folder *source, lq_error *error);
lq_status mbart50_load(folder *source, lq_error *error);
lq_status mbart50_amend(folder *source, const json **file, lq_error *error);
lq_status mbart50_complete(folder *source, lq_error *error);
lq_status nllb_load(folder *source, lq_error *error);
lq_status nllb_complete(folder *source, lq_error *error);

lq_status marian_load(folder *source, lq_error *error);
lq_status marian_complete(folder *source, lq_error *error);
lq_status m2m_100_load(folder *source, lq_error *error);
lq_status m2m_100_complete(folder *source, lq_error *error);

/* Takes src_lang and tgt_lang, and puts the first one's token in the template. `all` must be in the
 * tokenizer's memory. */
lq_status use_languages(folder *source, const language *all, size_t count, language_place place,
                        lq_error *error);

/* Reads the class's file into a list that can be changed, with room for `extra` more pieces. */
lq_status read_pieces(folder *source, size_t extra, piece_file *file, scored_piece **pieces,
                      lq_error *error);
/* Makes them the model, as the slow or the fast class does. */
lq_status use_pieces(folder *source, const piece_file *file, lq_error *error);
/* The normalizers, pre-tokenizer and decoder that most fast classes have. */
lq_status add_usual_stages(folder *source, const piece_file *file, const char *scheme,
                           lq_error *error);

/* Names <extra_id_0> and those after it as special, unless the settings list them. */
lq_status name_extra_ids(folder *source, size_t *count, lq_error *error);
/* The model of a SentencePiece file as transformers converts it, for the tokenizers library. */
lq_status convert_pieces(folder *source, const piece_file *file, lq_error *error);

/* ---- Text as Python treats it ---------------------------------------------------------------- */

typedef struct basic_rules {
    bool lowers;
    bool strips_accents;
    bool pads_ideographs;
    bool splits_punctuation;
} basic_rules;

/* Normalizers that leave a space wherever BERT's BasicTokenizer ends a word. */
lq_status add_basic_tokenizer(lq_tokenizer *tokenizer, basic_rules rules, lq_error *error);
/* What ALBERT and XLNet do before SentencePiece. */
lq_status add_albert_cleaning(const folder *source, lq_error *error);
/* Lowers all but the special tokens, before any token is sought. */
lq_status add_early_lowering(lq_tokenizer *tokenizer, lq_error *error);

/* How a slow class makes text of a run of tokens. */
typedef enum slow_join {
    JOIN_BYTE_LEVEL,
    JOIN_CLIP,
    JOIN_BYTES,
    JOIN_WORD_PIECES,
    JOIN_MARKERS,
    JOIN_PIECES,
    JOIN_LLAMA,
    JOIN_M2M_100,
    JOIN_MARIAN
} slow_join;

typedef struct slow_decoding {
    slow_join join;
    bool packs_runs;        /* no space goes around an added token */
    bool parts_at_specials; /* special tokens stand between runs too */
    bool unmarks_added;     /* a marker in an added token becomes a space */
    bool drops_first_marker;
    bool is_legacy;
} slow_decoding;

/* Replaces the decoders. */
lq_status use_slow_decoding(folder *source, slow_decoding rules, lq_error *error);
