/* The tokenizer that a GGUF file holds. */
#pragma once

#include "tokenizer/tokenizer.h"

/* A GGUF file, or a folder that has GGUF_TOKENIZER_FILE. */
extern const tokenizer_source gguf_source;

/* Writes the tokenizer of a GGUF file into a folder, as GGUF_TOKENIZER_FILE. */
lq_status gguf_save_tokenizer(arena *memory, const char *path, const char *folder, lq_error *error);
