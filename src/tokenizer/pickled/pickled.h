/* The tokenizers that a training run left in PyTorch files. */
#pragma once

#include "tokenizer/tokenizer.h"

/* A GNMT checkpoint file, with its tokenizer pickled inside. */
extern const tokenizer_source gnmt_source;
/* A folder of the ALBERT fork, whose training_args.bin names a SentencePiece model. */
extern const tokenizer_source albert_fork_source;

/* One top-level entry of a PyTorch file, or all of it for a NULL key. Gives NULL if it is absent. */
lq_status pickled_entry(const char *path, const char *key, arena *memory, const json **entry,
                        lq_error *error);
/* Replaces every `old` in the buffer, in one pass from the left. `new` must be no longer. */
void pickled_replace(buffer *text, span old, span new);
