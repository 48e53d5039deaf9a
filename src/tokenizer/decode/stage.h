/* Decoders: the stages that turn tokens into text. Those before the first DECODE_FUSE get one token
 * at a time. Those after it get one text in fragments, and hold back what a later one may change.
 */
#pragma once

#include "formats/sentencepiece.h"
#include "tokenizer/pattern.h"
#include "tokenizer/tokenizer.h"

#include <stdatomic.h>

typedef enum decoder_kind {
    DECODE_SPACED, /* a space between tokens */
    DECODE_BYTES,  /* from GPT-2's alphabet */
    DECODE_BYTE_FALLBACK,
    DECODE_REPLACE,
    DECODE_STRIP,
    DECODE_METASPACE,
    DECODE_WORD_PIECE,
    DECODE_SUFFIX,
    DECODE_CTC,
    DECODE_PIECES, /* as the sentencepiece library does */
    DECODE_FUSE,
    DECODE_LOSSY, /* U+FFFD for invalid bytes */
    DECODE_TRIM,  /* white space off both ends */
    DECODE_REWRITE
} decoder_kind;

typedef struct decoder_stage {
    decoder_kind kind;
    pattern sought; /* a Replace's pattern, or the marker, prefix, suffix or padding to take out */
    span content;   /* what goes in or is stripped; CTC's word delimiter; an unknown piece's text */
    size_t start;   /* how many times STRIP strips each end */
    size_t stop;
    bool drops_first_space;
    bool drops_all_first_spaces;
    bool cleans_up;
    text_rewrite rewrite;
    const void *state;
} decoder_stage;

typedef ARRAY(decoder_stage) decoder_list;

piece_type piece_type_of(const lq_tokenizer *tokenizer, int32_t id);

/* Makes the whole text of some ids, for a class whose rules look at all of them at once. */
typedef void (*token_joiner)(const lq_tokenizer *tokenizer, const int32_t *ids, size_t count,
                             buffer *out);

/* lq_token_bytes for a tokenizer that has a joiner, into an empty buffer. */
void slow_token_bytes(const lq_tokenizer *tokenizer, int32_t id, buffer *out);

/* What a token adds in the middle of a text: up to 15 bytes, and then their count plus one. The
 * first decoder to meet the token fills it in, for all. */
typedef struct known_text {
    _Atomic uint64_t low;
    _Atomic uint64_t high;
} known_text;

typedef struct compiled_decoder {
    decoder_list stages; /* borrowing from the declared ones */
    size_t fuse;
    size_t clean_up;   /* the first stage of clean_up_tokenization_spaces */
    known_text *known; /* by id */
} compiled_decoder;

lq_status decoder_compile(const lq_tokenizer *tokenizer, compiled_decoder *compiled,
                          lq_error *error);
void compiled_decoder_free(compiled_decoder *compiled);

/* ---- Running one stage ----------------------------------------------------------------------- */

enum { MAX_BYTES_PER_ID = 1 << 10 };

typedef enum release {
    RELEASE_SETTLED, /* more may follow */
    RELEASE_PROMPT,  /* everything but half a character, though more may follow */
    RELEASE_ALL
} release;

typedef struct stage_run {
    const lq_tokenizer *tokenizer;
    const decoder_stage *stage;
    /* Takes each token or fragment that the stage gives. */
    void (*emit)(struct stage_run *run, span text);
    void *owner;
    bool started;
    size_t stripped;
    size_t ids; /* how many the text has had, which bounds its growth */
    buffer held;
    buffer made;
    lq_status status; /* of a failure other than the buffers' */
    lq_error *error;
} stage_run;

void stage_take_token(stage_run *run, span token);
void stage_release_tokens(stage_run *run, release how);
/* Works on the text in `held`. */
void stage_release_text(stage_run *run, release how);

/* Appends text with each match replaced, and returns where the last one ended. */
size_t replace_matches(stage_run *run, const pattern *sought, span text, span content, buffer *out);

typedef struct replacement {
    span from;
    span to;
} replacement;

/* The steps of clean_up_tokenization_spaces. NULL past the last. */
const replacement *clean_up_step(size_t index);
