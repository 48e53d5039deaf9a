/* The values of tokenizer.ggml.model: how each is run from what the file stores. */
#pragma once

#include "formats/gguf/container.h"
#include "tokenizer/load/load.h"

typedef struct stored_tokenizer {
    lq_tokenizer *tokenizer;
    const gguf_file *file;
    arena memory;
    const json *settings; /* the values under tokenizer.ggml that are not lists */
    span architecture;
    scored_piece *pieces; /* by id; their texts may lie in the file */
    size_t count;

    /* A model sets these, for a file that does not say. */
    bool adds_bos, adds_eos;
} stored_tokenizer;

/* Fills in the vocabulary, the model and the stages, but no added tokens and no template. */
lq_status stored_model_load(stored_tokenizer *self, lq_error *error);
