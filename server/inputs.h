/* The texts, ids or conversation of a request. */
#pragma once

#include "server/parameters.h"
#include "server/request.h"

/* Takes a text, an array of texts, an array of ids or an array of those. `text` may stand for
 * `name`, as in the command's rows. */
lq_status inputs_take(api_request *self, parameters *body, const char *name);
/* Takes `text_pair`: one text for all the inputs, or one for each. */
lq_status inputs_take_pairs(api_request *self, parameters *body);
/* Takes `messages` and whatever else the chat template is given, and makes them one input. The
 * settings' `chat` then lives in the body's scratch. */
lq_status inputs_take_conversation(api_request *self, parameters *body, const service *served);
/* Replaces each text by its ids. */
lq_status inputs_tokenize(api_request *self, const service *served, problem *why);
/* Tokenizes the texts that are left, and compiles a chat's grammar, as the scheduler would. So
 * neither stalls a stream. */
lq_status inputs_open(api_request *self, const service *served, problem *why);
/* Reports ids that look like another tokenizer's, and refuses those that must be. */
lq_status inputs_check_origin(const api_request *self, const catalog *models, problem *why);
