/* The texts, ids or conversation of an order. */
#pragma once

#include "server/fields.h"
#include "server/order.h"

/* Takes a text, an array of texts, an array of ids or an array of those. `text` may stand for
 * `name`, as in the command's rows. */
lq_status inputs_take(order *self, fields *body, const char *name);
/* Takes `text_pair`: one text for all the inputs, or one for each. */
lq_status inputs_take_pairs(order *self, fields *body);
/* Takes `messages` and whatever else the chat template is given, and makes them one input. */
lq_status inputs_take_conversation(order *self, fields *body, const service *served);
/* Replaces each text by its ids. */
lq_status inputs_tokenize(order *self, const service *served, problem *why);
