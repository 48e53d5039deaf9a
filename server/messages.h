/* Reads the conversation in a request's body. */
#pragma once

#include "server/parameters.h"

/* Sets the messages, tools, choice of tools and variables of `chat`, whose texts then live in the
 * body's scratch. */
lq_status messages_take(parameters *body, lq_chat *chat);
