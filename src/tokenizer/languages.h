/* What a translator's tokenizer knows of its languages. It lives as long as the tokenizer. */
#pragma once

#include "base/span.h"

typedef struct language {
    span code;  /* such as "eng_Latn", "de" or "fra" */
    int32_t id; /* of its token, which may be spelt with marks around the code */
} language;

typedef enum language_place {
    LANGUAGE_IN_TEXT, /* the source's text begins with the token of the target's language */
    LANGUAGE_FIRST,   /* each row begins with that of its own */
    LANGUAGE_LAST     /* or ends with it */
} language_place;

typedef struct language_set {
    const language *items; /* none if the model is not told its languages by tokens */
    size_t count;
    language_place place;
    span source; /* the codes that the settings give; each is empty if there is none */
    span target;
} language_set;

const language_set *tokenizer_languages(const lq_tokenizer *tokenizer);
/* The language that has this code or token, or NULL. */
const language *language_named(const lq_tokenizer *tokenizer, span name);
const language *language_of_token(const lq_tokenizer *tokenizer, int64_t id);

/* The one that encodes a translator's targets, to the same ids. It is often the tokenizer itself.
 */
const lq_tokenizer *tokenizer_of_targets(const lq_tokenizer *tokenizer);
/* Gives a recipe an empty one to fill and finish, which closes with the tokenizer. */
lq_status tokenizer_create_for_targets(lq_tokenizer *tokenizer, lq_tokenizer **of_targets,
                                       lq_error *error);
