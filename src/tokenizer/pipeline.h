/* The inside of a tokenizer, for the loaders that fill it and the code that runs it. */
#pragma once

#include "tokenizer/added.h"
#include "tokenizer/decode/stage.h"
#include "tokenizer/languages.h"
#include "tokenizer/model/model.h"
#include "tokenizer/normalize/normalizer.h"
#include "tokenizer/split/splitter.h"

enum { MAX_STAGES = 256 };

/* An item of a template is a special token's id, or one of these. */
enum { FIRST_TEXT = -1, SECOND_TEXT = -2 };

typedef struct template_item {
    int32_t id;
    int32_t type_id;
} template_item;

typedef ARRAY(template_item) template;

/* What is done to a text's tokens to make a row. */
typedef struct row_layout {
    template single; /* if empty, the texts' tokens alone */
    template pair;
    bool ends_once; /* a token that follows a text is left out if the text ends with it */
    bool truncates_as_slow;
    bool drops_lone_marker; /* where it begins a text, and a special token follows */
    int32_t pad_type_id;
    size_t trims;           /* how many times white space is taken out of offsets */
    bool trim_keeps_prefix; /* but not one space before the first token */
} row_layout;

/* The stages as they run, which tokenizer_finish derives. They borrow from the declared ones. */
typedef struct compiled_pipeline {
    normalizer_list normalizers;
    splitter_list splitters;
    token_finder raw_tokens;
    token_finder normalized_tokens;
    bool has_offsets;
    bool cuts_before[2]; /* whether a text can be cut before a space, and before a full stop */
    byte_set uncut_after;
    compiled_decoder decoding;
} compiled_pipeline;

/* A token that gives way to others wherever the model chooses it. */
typedef struct expansion {
    const int32_t *ids;
    size_t count;
} expansion;

struct lq_tokenizer {
    arena memory;
    const scanner *scan;
    lq_tokenizer_info info;
    size_t model_vocabulary; /* from config.json, or 0; it may be padded past the last token */
    const char *folder;
    span class_name; /* its data is NULL unless it was read from a Hugging Face folder */
    const json *config;
    const json *roles; /* each special token's text, under a key such as "bos_token" */

    normalizer_list preparers; /* run before added tokens are sought */
    added_tokens added;
    bool always_plain_text;
    bool python_spaces;
    normalizer_list normalizers;
    trie symbols; /* SentencePiece's user-defined ones, which no normalizer touches */
    splitter_list splitters;
    model model;
    const expansion *expansions; /* by id, or NULL */
    row_layout layout;
    language_set languages;
    bool finds_codes; /* Marian's: a stretch of text may begin with a code, such as >>fra<< */
    lq_tokenizer *of_targets; /* NULL if a translator's targets are encoded as its sources are */

    decoder_list decoders;
    bool cleans_up_spaces;
    ARRAY(uint8_t) piece_types; /* SentencePiece's, by id */
    token_joiner join;          /* if set, it makes the text that the decoders get */
    const void *join_state;

    const tokenizer_wrapper *wrapper;
    void *wrapper_state;
    compiled_pipeline compiled;
};

/* Each takes over what the stage owns, even if it fails. */
lq_status push_normalizer(normalizer_list *stages, normalizer stage, lq_error *error);
lq_status push_splitter(lq_tokenizer *tokenizer, splitter stage, lq_error *error);
lq_status push_decoder(lq_tokenizer *tokenizer, decoder_stage stage, lq_error *error);

/* Adds a token or changes its flags. A new one takes `id`, or if that is NO_TOKEN its id in the
 * model's vocabulary, or else the next that is free. An empty one is passed over. */
lq_status add_token(lq_tokenizer *tokenizer, span text, int64_t id, added_flags is,
                    lq_error *error);

/* The first place from `at` where a text can be cut without changing its ids.
 * Gives the text's size if there is none. The text need not be valid. */
size_t find_cut(const lq_tokenizer *tokenizer, span text, size_t at);
/* Sets what find_cut needs, once the stages are compiled. */
void compile_cuts(lq_tokenizer *tokenizer);
/* Rules out the cuts that would disturb a search for this text. */
void protect_from_cuts(compiled_pipeline *compiled, span sought);
