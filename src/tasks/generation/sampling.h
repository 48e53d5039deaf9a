/* Chooses the next token as transformers' logits processors would, in their order. */
#pragma once

#include "tasks/generation/logits.h"
#include "tasks/generation/ngram_index.h"
#include "tasks/generation/settings.h"
#include "tasks/generation/tally.h"

/* What penalties and bans need to know of the tokens that all of a job's lanes begin with. A zeroed
 * one knows of none. No choice depends on how many it knows of. */
typedef struct history_index {
    token_tally tally;
    ngram_index ngrams;
} history_index;

/* Takes in the tokens that it has not seen, if the settings have a use for them. False if memory
 * ran out. */
bool history_index_extend(history_index *self, const generation_settings *settings,
                          const int32_t *tokens, size_t count, size_t prompt);
void history_index_free(history_index *self);

/* What a choice depends on beside the logits. */
typedef struct history {
    const int32_t *tokens;
    size_t count;
    size_t prompt;   /* how many of them were given */
    size_t shortest; /* below this count, no end token may come next */
    size_t longest;
    id_set source;              /* the encoder's input, or else the prompt */
    const history_index *index; /* of up to `count` of the tokens */
    const uint32_t *allowed;    /* a mask of the tokens that may come next, or NULL */
} history;

/* The least of a row from which choose_token, or with several beams adjust_scores, gives what it
 * would from the whole. `kept` is how many of the best scores the caller reads: 1, or the beams'.
 */
logit_request sampling_request(const generation_settings *settings, const history *past,
                               size_t vocabulary, size_t kept);

/* The score at each place after penalties and bans: in `scratch`, or the logits themselves if none
 * applies. `scratch` is a prediction's. Beam search penalises log-probabilities, so with
 * `normalized` set, `scratch` has those.
 */
const float *adjust_scores(const generation_settings *settings, const softmax *logits,
                           const history *past, bool normalized, float *scratch);

/* Greedy or sampled. `scratch` is a prediction's. Gives -1 if every token is banned. */
int32_t choose_token(const generation_settings *settings, const softmax *logits,
                     const history *past, void *scratch);
