/* The blocks that BERT and its descendants share. They differ in their names and their heads.
 *
 *   x = norm(token embedding + type embedding + position embedding)
 *   each layer:  x = norm(x + attention(x));  x = norm(x + feed-forward(x))
 *   logits = classifier(activation(dense(x))), read at the first token */
#pragma once

#include "models/common/encoder_heads.h"

typedef struct bert {
    size_t width;
    size_t inner;
    size_t head_size;
    size_t layers;
    size_t positions; /* in the table; 0 if there is none */
    double epsilon;
    activation activate;
} bert;

typedef struct bert_defaults {
    size_t vocabulary, width, inner, heads;
    const char *activation;
    size_t layers;  /* 0: 12 */
    double epsilon; /* 0: 1e-12 */
    bool untyped;   /* it has token types only if the config says so */
} bert_defaults;

/* Reads a config with BERT's keys, and sets the vocabulary, the context and the token types. */
bert bert_read(builder *b, bert_defaults defaults);
/* Refuses the variants that transformers' classes have beside the plain encoder. */
void bert_refuse_variants(builder *b);

/* RoBERTa's rule for positions. */
void bert_count_from_pad(builder *b, const bert *model, int64_t pad);

/* Reads `embeddings.*` under the base. */
value_id bert_embed(builder *b, const bert *model, size_t width);

typedef enum bert_module {
    BERT_QUERY,
    BERT_KEY,
    BERT_VALUE,
    BERT_ATTENTION_OUTPUT,
    BERT_ATTENTION_NORM,
    BERT_EXPAND,
    BERT_CONTRACT,
    BERT_OUTPUT_NORM,
    BERT_MODULES
} bert_module;

/* A layer's tensors, which ALBERT reads once and applies many times. */
typedef struct bert_layer {
    weight weights[BERT_MODULES];
    weight biases[BERT_MODULES];
} bert_layer;

/* `names` are the modules', in the current scope. */
bert_layer bert_read_layer(builder *b, const bert *model, const char *const names[BERT_MODULES]);
value_id bert_apply_layer(builder *b, const bert *model, const bert_layer *layer, value_id x);
/* Its two halves, for a family with an attention of its own. */
projections bert_project(builder *b, const bert_layer *layer, value_id x);
value_id bert_finish_layer(builder *b, const bert *model, const bert_layer *layer, value_id x,
                           value_id attended);
/* The layers under BERT's own names. */
value_id bert_encode(builder *b, const bert *model, value_id x);

/* The heads of BERT and RoBERTa, which others have too. */
word_head bert_word_head(const bert *model);
void bert_add_heads(builder *b, const bert *model, value_id states, word_head words);
void roberta_add_heads(builder *b, const bert *model, value_id states);
