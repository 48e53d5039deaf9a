/* How an encoder-decoder is told its task and its languages. Each call fails with a message that
 * names what the model offers. */
#pragma once

#include "tasks/generation/settings.h"

enum { NO_LANGUAGE = -1, TRANSLATION_LIMIT = 1024 };

/* It lives as long as the job. */
typedef struct direction {
    span prefix;       /* goes before the source's text */
    int32_t source_id; /* the token of each language; NO_LANGUAGE leaves things as they are */
    int32_t target_id;
} direction;

/* For a source or a target. A model with no limit of its own has TRANSLATION_LIMIT tokens. */
static inline input_rules translation_rules(const lq_model *model) {
    size_t context = model->info.context;
    return (input_rules){.limit = context ? context : TRANSLATION_LIMIT,
                         .soft_limit = context == 0,
                         .overflow = LQ_OVERFLOW_ERROR};
}

/* From the request's task and languages, or else from the checkpoint. */
lq_status direction_choose(lq_job *job, const lq_request *request, direction *chosen,
                           lq_error *error);
/* Changes the language's token of a row that has one where the tokenizer puts it. */
void direction_mark(const lq_model *model, int32_t language_id, id_list *ids);
/* Makes the decoder begin with the target's token. */
void direction_steer(const lq_model *model, direction chosen, generation_settings *settings);

/* The generation settings that the checkpoint keeps for summaries, or NULL. */
const json *summary_settings(const lq_model *model);
