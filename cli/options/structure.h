/* The options, and the keys of a row, that give an answer its structure. */
#pragma once

#include "command.h"

/* --json-schema, --regex, --choice, --grammar, --tool-choice and --no-parallel-tool-calls */
extern const option_group structure_options;

/* The command line's constraint, which the caller closes; or NULL. */
lq_status structure_open(invocation *call, const lq_model *model, lq_constraint **constraint,
                         lq_error *error);
/* The same for a JSON Lines row, which may be NULL. A bad one is LQ_ERROR_INPUT. */
lq_status structure_open_row(const json *object, const lq_model *model, arena *memory,
                             lq_constraint **constraint, lq_error *error);
/* Whether the command line or a row, which may be NULL, has tools or a constraint. */
bool structure_is_asked(const lq_chat *defaults, const json *object);
/* Whether this member of a row is a constraint. */
bool structure_is_key(const json *member);

/* Whether either option about tools was given, and what they say. */
bool structure_has_tool_choice(void);
void structure_apply_tool_choice(lq_chat *chat);
