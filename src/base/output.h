/* Writing files. Every error names the path. */
#pragma once

#include "base/arena.h"

/* Writes all of `bytes`. `path` is for messages. */
lq_status file_write_all(int descriptor, const char *path, span bytes, lq_error *error);
