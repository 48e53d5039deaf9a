/* Watches the files that a command reads, so that none of its outputs replaces one. They are
 * compared by inode, whatever they are called. Call these from one thread at a time. */
#pragma once

#include "base/buffer.h"

/* Comes before anything is read. */
void reads_watch(void);
/* Names an output, which may be NULL, before its inputs are read. The files that it is written
 * through, such as PATH.partial, count too. Both texts are borrowed until the end. */
void reads_note_output(const char *option, const char *path);
void reads_note_standard_output(void);
/* Fails if an output is among the files that have been read. */
lq_status reads_check(lq_error *error);

/* While it is on, reads are the job's own look at what it wrote. */
void reads_ignore(bool on);
/* Until it is called with NULL, appends each path that is read, and a NUL. */
void reads_collect(buffer *paths);
