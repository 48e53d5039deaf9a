/* What a sentence-transformers folder puts around its model. Immutable once read. */
#pragma once

#include "models/common/spec.h"

/* In the order in which older folders join them. */
typedef enum pooler {
    POOL_FIRST,
    POOL_MAX,
    POOL_MEAN,
    POOL_ROOT_MEAN,     /* the sum over the root of the count */
    POOL_WEIGHTED_MEAN, /* each token by its place, from 1 */
    POOL_LAST,
    POOLERS
} pooler;

typedef enum vector_op { VECTOR_TO_UNIT, VECTOR_DENSE, VECTOR_NORM } vector_op;

/* A layer on the pooled vector. A matrix is inputs × outputs, with room to read a whole vector at
 * its end. */
typedef struct vector_layer {
    vector_op op;
    size_t inputs;
    size_t outputs;
    const float *matrix; /* of a norm, its gain */
    const float *bias;   /* may be NULL */
    activation activate;
    bool residual;
    const float *shortcut; /* the residual's matrix, if the widths differ */
} vector_layer;

/* Where a classifier's logits come from. */
typedef enum score_source {
    SCORED_BY_HEAD,
    SCORED_BY_POOLING, /* and the layers after it */
    SCORED_BY_LOGITS, /* the last position's for one token, less that for another if there is one */
} score_source;

/* How a text or a pair becomes a conversation. */
typedef struct message_rules {
    lq_chat_template *layout; /* NULL if they stay plain text */
    lq_chat chat;             /* but for its messages */
    bool structured;          /* each content is a list of parts */
    bool keeps_end;           /* of the template, in a row that is cut */
} message_rules;

typedef struct recipe {
    size_t limit;        /* of a row's tokens, unless the request has its own */
    const json *prompts; /* by name; may be NULL */
    span prompt;         /* goes before each text, unless the request has its own */
    message_rules messages;

    pooler poolers[POOLERS]; /* their vectors lie side by side; none for HEAD_POOLED */
    size_t pooler_count;
    bool skips_prompt; /* pooling leaves out its tokens */
    bool has_modules;  /* the pooling is the folder's */
    vector_layer *layers;
    size_t layer_count;
    size_t kept; /* the most leading numbers of the last vector that count */

    score_source scored_by;
    size_t classes;
    int32_t true_id, false_id; /* the second may be NO_MARK */
    span activation_class;     /* that makes a reranker's logit its score */
} recipe;

/* As in sentence-transformers, a CrossEncoder's folder is a recipe only for classifying, and any
 * other only for embedding. */
typedef struct recipe_book {
    recipe embedding, classifying;
    /* Why neither can be used, for a decoder that may yet generate; or NULL. */
    const lq_error *refusal;
} recipe_book;

/* `book` starts zeroed, and lives in the spec's arena. Free it even after a failure, and before the
 * tokenizer, which may be NULL and is made to lower its text if the folder says so. A folder that
 * scores by modules gives the spec its labels. */
lq_status recipes_read(model_spec *spec, unsigned heads, lq_tokenizer *tokenizer, recipe_book *book,
                       lq_error *error);
void recipes_free(recipe_book *book);

/* The activation that a class of torch.nn computes. `key` names the setting, for the error. */
lq_status activation_of_class(const char *key, span path, activation *kind, lq_error *error);
