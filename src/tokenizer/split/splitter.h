/* Splitters: the steps that pre-tokenizers are made of. Each cuts or rewrites every word so far. */
#pragma once

#include "tokenizer/pattern.h"
#include "tokenizer/split/word_map.h"

typedef enum splitter_kind {
    SPLIT_CLASS,   /* at the characters of a class */
    SPLIT_PATTERN, /* at the matches of a string or regular expression */
    SPLIT_RULES,   /* as a well-known pattern does */
    SPLIT_PAIRS,   /* between two bytes that the model never joins */
    SPLIT_SCRIPTS,
    SPLIT_LENGTH,
    SPLIT_MARK, /* puts a marker before each word, and in place of `sought` */
    SPLIT_BYTES /* respells each word in GPT-2's alphabet */
} splitter_kind;

typedef enum mark_scheme { MARK_ALWAYS, MARK_FIRST, MARK_NEVER } mark_scheme;

typedef struct splitter {
    splitter_kind kind;
    split_behavior behavior;
    character_class class;
    pattern sought;
    bool invert;
    const word_rules *rules;
    byte_pair pair;
    size_t length;
    span marker;
    mark_scheme scheme;
} splitter;

typedef ARRAY(splitter) splitter_list;

/* One thread's memory for splitting. Zero it and set the scanner. */
typedef struct splitter_scratch {
    const scanner *scan;
    word_map words; /* the result */
    rewriter edit;
    ARRAY(uint32_t) ends;
    buffer text;
} splitter_scratch;

splitter split_at_flags(uint32_t flags, split_behavior behavior);
splitter split_at_character(uint32_t code, split_behavior behavior);

/* The text must not be empty. */
lq_status split(const splitter_list *stages, passage text, splitter_scratch *scratch,
                lq_error *error);
void splitter_scratch_free(splitter_scratch *scratch);

/* The splitters that have files of their own. */
lq_status rewrite_words(const splitter *stage, splitter_scratch *scratch, lq_error *error);
void cut_scripts(word_map *words, lq_offsets word);
