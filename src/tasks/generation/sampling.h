/* Chooses the next token as transformers' logits processors would, in their order. */
#pragma once

#include "tasks/generation/logits.h"
#include "tasks/generation/settings.h"

/* What a choice depends on beside the logits. */
typedef struct history {
    const int32_t *tokens;
    size_t count;
    size_t prompt;   /* how many of them were given */
    size_t shortest; /* below this count, no end token may come next */
    size_t longest;
} history;

/* The scores after penalties and bans: in `scratch`, or the logits themselves if none applies. Beam
 * search penalises log-probabilities; so with `normalized` set, the ones in `scratch` are those. */
const float *adjust_scores(const generation_settings *settings, const distribution *odds,
                           const history *past, bool normalized, float *scratch);

/* Greedy or sampled. `scratch` is a prediction's. Gives -1 if every token is banned. */
int32_t choose_token(const generation_settings *settings, const distribution *odds,
                     const history *past, void *scratch);
