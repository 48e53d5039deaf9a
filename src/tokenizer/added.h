/* Added tokens: strings that are found whole in the text, before the model sees it. */
#pragma once

#include "tokenizer/passage.h"
#include "tokenizer/trie.h"
#include "tokenizer/vocabulary.h"

typedef struct added_flags {
    bool special;
    bool normalized; /* it is sought after normalizing, and normalized itself */
    bool single_word;
    bool lstrip;
    bool rstrip;
} added_flags;

typedef struct added_token {
    span text;
    int32_t id;
    added_flags is;
    bool in_raw_text; /* where it is sought; a token added twice may be in both */
    bool in_normalized_text;
    bool is_symbol; /* SentencePiece's user-defined kind */
    bool skippable; /* by a decoder that skips special tokens */
} added_token;

typedef struct added_tokens {
    ARRAY(added_token) list;
    vocabulary places; /* in the list, by text */
    vocabulary ids;
} added_tokens;

/* The token with this text, or NULL. */
added_token *added_find(const added_tokens *added, span text);
void added_free(added_tokens *added);

/* Finds any of some tokens in one pass: the leftmost, and of those the longest. */
typedef struct token_finder {
    const added_token *tokens;
    bool is_empty;
    bool python_spaces; /* lstrip and rstrip take what Python's do */
    trie keys;          /* their values index `tokens` */
    byte_pair start;
    /* If not NULL, a stretch between tokens that begins ">>" has one more token, up to "<<". */
    const vocabulary *codes;
    int32_t unknown_code; /* the id of one that is not there */
} token_finder;

typedef struct token_match {
    uint32_t begin;
    uint32_t end;
    int32_t id;
} token_match;

typedef ARRAY(token_match) match_list;

/* Borrows the tokens, and reorders the keys. */
lq_status finder_build(token_finder *finder, const added_token *tokens, trie_key *keys,
                       size_t count, lq_error *error);

/* Where special tokens stay text. */
typedef struct plain_places {
    bool everywhere;
    const size_t *guards; /* or across these ascending offsets, which call for origins */
    size_t count;
} plain_places;

/* Replaces the list. */
lq_status finder_run(const token_finder *finder, const scanner *scan, const passage *within,
                     const plain_places *plain, match_list *matches, lq_error *error);
