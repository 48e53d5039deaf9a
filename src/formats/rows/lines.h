/* The lines of a text file, however it was encoded and whatever ends them. Lines are meant to be
 * UTF-8, but the caller checks, so that one bad line spoils no other. */
#pragma once

#include "base/span.h"

enum { LINES_MAX_HELD = 64 << 20 };

typedef struct lines lines;

/* Valid until the next call on its reader. */
typedef struct line {
    span text;   /* NULL data after the last line */
    span ending; /* follows the text */
    size_t number;
} line;

typedef struct lines_place {
    size_t offset;
    size_t number; /* of the line before */
} lines_place;

/* `encoding` may be NULL: see charset_of. With `keep_stray_returns`, a lone
 * carriage return is text in a file that has line feeds. Only this call's errors name the file. */
lq_status lines_open(const char *path, const char *name, const char *encoding,
                     bool keep_stray_returns, lines **opened, lq_error *error);
void lines_close(lines *input);

lq_status lines_next(lines *input, line *next, lq_error *error);
/* Whether lines_next would return without waiting for a pipe. */
lq_status lines_ready(lines *input, bool *ready, lq_error *error);

/* Lines are held, so that a reader can go back to any place, until it releases those before the
 * present one. Holding more than LINES_MAX_HELD bytes is an error. */
lines_place lines_tell(const lines *input);
void lines_seek(lines *input, lines_place place);
void lines_release(lines *input);

double lines_progress(const lines *input);
/* Whether the file has no byte order mark, and no other encoding. */
bool lines_are_plain_utf8(const lines *input);
