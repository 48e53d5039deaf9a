/* The tokenizers that a training run left in PyTorch files. */
#pragma once

#include "tokenizer/tokenizer.h"

/* A GNMT checkpoint file, with its tokenizer pickled inside, or a folder that it was saved to. */
extern const tokenizer_source gnmt_source;
/* A folder of the ALBERT fork, whose training_args.bin names a SentencePiece model. */
extern const tokenizer_source albert_fork_source;

/* What pickled_save may write. */
#define GNMT_TOKENIZER_FILE "gnmt_tokenizer.json"
#define FORK_ARGUMENTS_FILE "training_args.bin"
#define FORK_PIECES_FILE "albert_fork.spm"

/* If the tokenizer at `path` is one of the two, writes into `folder` what makes that open as the
 * same tokenizer, with no need of the checkpoint. */
lq_status pickled_save(const char *path, const char *prefix_dir, const char *folder, bool *saved,
                       lq_error *error);
lq_status gnmt_save(arena *memory, const char *path, const char *folder, lq_error *error);
lq_status albert_fork_save(arena *memory, const char *path, const char *prefix_dir,
                           const char *folder, lq_error *error);

/* One top-level entry of a PyTorch file, or all of it for a NULL key. Gives NULL if it is absent.
 */
lq_status pickled_entry(const char *path, const char *key, arena *memory, const json **entry,
                        lq_error *error);
/* Replaces every `old` in the buffer, in one pass from the left. `new` must be no longer. */
void pickled_replace(buffer *text, span old, span new);
