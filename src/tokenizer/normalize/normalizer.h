/* Normalizers: the stages that change text before it is split into words. */
#pragma once

#include "tokenizer/normalize/charsmap.h"
#include "tokenizer/pattern.h"
#include "tokenizer/tokenizer.h"

typedef enum normalizer_kind {
    NORMALIZE_FORM, /* NFC, NFD, NFKC or NFKD */
    NORMALIZE_LOWERCASE,
    NORMALIZE_FILTER,  /* removes the characters with `flags` */
    NORMALIZE_CLEAN,   /* BERT's treatment of controls and white space */
    NORMALIZE_CHINESE, /* a space on each side of an ideograph */
    NORMALIZE_NMT,
    NORMALIZE_STRIP,
    NORMALIZE_PREPEND,
    NORMALIZE_REPLACE,
    NORMALIZE_BYTES, /* GPT-2's alphabet */
    NORMALIZE_CHARSMAP,
    NORMALIZE_BLANKS, /* SentencePiece's treatment of spaces */
    NORMALIZE_REWRITE /* code of a recipe's own */
} normalizer_kind;

typedef struct normal_form {
    bool compose;
    bool compatible;
    bool as_python; /* with characters that are too new for the tokenizers library */
} normal_form;

typedef struct normalizer {
    normalizer_kind kind;
    normal_form form;
    uint32_t flags;
    bool left; /* the ends that STRIP strips */
    bool right;
    bool squeeze;           /* whether BLANKS drops spaces at the ends, and repeated ones */
    bool keeps_first_space; /* but for one that the text began with before any stage */
    span content;           /* what PREPEND, REPLACE and BLANKS put in */
    pattern sought;
    const charsmap *map;
    text_rewrite rewrite;
    const void *state;
    byte_set touched; /* bytes that begin a character which it may change */
} normalizer;

typedef ARRAY(normalizer) normalizer_list;

/* One thread's memory for normalizing. Zero it and set the scanner. */
typedef struct normalizer_scratch {
    const scanner *scan;
    rewriter edit;
    change_list changes;
    buffer text;
    bool began_with_space;
} normalizer_scratch;

/* Fills in `touched`, once the other members are set. */
void normalizer_prepare(normalizer *stage);
/* The result stays valid until the scratch is next used. */
lq_status normalize(const normalizer_list *stages, passage *text, normalizer_scratch *scratch,
                    lq_error *error);
void normalizer_scratch_free(normalizer_scratch *scratch);

/* Edits the rewriter's passage into the form. */
void apply_form(normal_form form, normalizer_scratch *scratch);
/* The first character from `at` that is not ASCII and has any of the flags, or the text's size. */
size_t find_flagged(const scanner *scan, span text, size_t at, uint32_t flags);
