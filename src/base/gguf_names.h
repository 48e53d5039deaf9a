/* A large GGUF model is split into parts, whose names end like "-00001-of-00003.gguf". */
#pragma once

#include "base/arena.h"

/* How many parts the name says there are, and in `*index` which it is, from 0. Any other name is
 * the only part. */
size_t gguf_part_of(const char *name, size_t *index);
/* The path of another part, or NULL if memory ran out. */
const char *gguf_part_path(arena *memory, const char *path, size_t index);
/* Without its ending and its part's number. */
span gguf_stem(const char *name);
