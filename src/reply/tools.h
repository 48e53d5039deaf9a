/* The tools that a conversation offers, and calls of them. */
#pragma once

#include "base/json.h"

typedef struct tool {
    span name;
    const json *parameters; /* a schema, or NULL */
    bool strict;
} tool;

typedef struct tool_list {
    const tool *items;
    size_t count;
} tool_list;

/* Reads an array of functions, each bare or as OpenAI wraps it. Any other item, such as one of a
 * template's built-in tools, is left out. */
lq_status tools_read(arena *memory, const json *array, tool_list *tools, lq_error *error);
const tool *tools_find(tool_list tools, span name);

/* Reads a call from a parsed value, and leaves its id to the caller. Arguments that are texts take
 * the types that the tool's schema gives them. `untyped` says that the format has only texts. A
 * value that is no call of one of the tools is LQ_ERROR_FORMAT. */
lq_status tool_call_read(arena *memory, tool_list tools, const json *value, bool untyped,
                         lq_tool_call *call);
