/* What a model keeps for constrained answers: the trie of its tokens, and the grammars and formats
 * that were compiled last. Each is made when it is first needed. Any thread may make these calls.
 */
#pragma once

#include "constraint/token_trie.h"
#include "reply/plan.h"

struct lq_constraint {
    const lq_model *model;
    const grammar *rules;
    buffer key; /* in the cache */
};

/* It lasts as long as the model. A model that can't be constrained is LQ_ERROR_UNSUPPORTED. */
lq_status model_token_trie(const lq_model *model, const token_trie **tokens, lq_error *error);
/* The plan for a request with a `chat`, whose prompt these ids are. */
lq_status model_plan_reply(const lq_model *model, const lq_request *request, const id_list *prompt,
                           const reply_plan **plan, lq_error *error);
/* For lq_model_close. */
void model_free_constraints(lq_model *model);
