/* The heads that encoders are published with. A checkpoint has one of them at most. */
#pragma once

#include "models/common/builder.h"

/* A masked language model's: decoder(norm(activate(dense(x)))), whose matrix is tied to the
 * embeddings. Each name is whole. */
typedef struct word_head {
    const char *dense; /* NULL if the family has no such head */
    activation activate;
    const char *norm;
    double epsilon;
    const char *decoder;
    const char *bias; /* the tensor's name, where the decoder has none of its own; or NULL */
} word_head;

/* The head that the checkpoint has, or else HEAD_HIDDEN. `last_layer` is that of the family's
 * classifier, and `word_layer` any of its word head, or NULL. */
head_kind published_head(builder *b, const char *last_layer, const char *word_layer);

/* Each adds the last layer of a head, at the top scope. */
void set_classes(builder *b, value_id x, const char *last_layer);
/* HEAD_TOKEN_CLASSES or HEAD_SPANS. */
void set_token_head(builder *b, head_kind kind, value_id x);
void set_words(builder *b, value_id x, const char *decoder, weight bias);

/* Makes the states the hidden head, adds the published head, and passes over all others. A head
 * that classifies whole texts is the family's own to add, and then this returns true. */
bool add_encoder_heads(builder *b, value_id states, const char *last_layer, word_head words);
