/* Where results go: standard output, or a file that gets its name only once it is whole. */
#pragma once

#include "options/options.h"

/* --output and --json */
extern const option_group output_options;
extern struct output_settings {
    const char *path;
    bool json;
} output_settings;

typedef struct output {
    int descriptor;
    const char *name; /* for messages */
    char *target;     /* if not NULL, we write to `partial` and rename it to this at the end */
    char *partial;

    /* While a draft is written, the stream that waits for it. Afterwards, the draft. */
    int aside;
    char *draft_path;
} output;

/* NULL or "-" is standard output. A device or pipe is written directly. Opening and closing both
 * fail if the command has read one of its outputs: see reads.h. */
lq_status output_open(const char *path, output *out, lq_error *error);
/* The same in two steps: the first keeps what an earlier run left in PATH.partial, and the second
 * makes that `size` bytes long and moves to its end. */
lq_status output_hold(const char *path, output *out, lq_error *error);
lq_status output_cut(output *out, size_t size, lq_error *error);
/* What is written between these two is a draft, which can then be read from `aside`. The draft of
 * a file is its PATH.partial, and goes only when the file is whole. */
lq_status output_begin_draft(output *out, lq_error *error);
lq_status output_end_draft(output *out, lq_error *error);
/* Unbuffered. */
lq_status output_write(output *out, span bytes, lq_error *error);
/* `status` is how the work went, and is passed on. After a failure an earlier file is untouched,
 * and whatever was written stays in PATH.partial. */
lq_status output_close(output *out, lq_status status, lq_error *error);
/* Closes it as after a failure. */
void output_abandon(output *out);

/* Writes the whole of a command's result to --output or standard output, and frees it. */
lq_status output_and_free(buffer *result, lq_error *error);
/* These two always write to standard output. */
lq_status print_and_free(buffer *text, lq_error *error);
PRINTF_LIKE(2) lq_status print(lq_error *error, const char *format, ...);

/* Appends text as one line of output for a person, with each line break as \n or \r. */
void append_one_line(buffer *out, span text);
/* Appends a size for a person: "548.1 MB". */
void append_bytes(buffer *out, double bytes);
/* Appends a JSON array of `rows` arrays. */
void append_json_matrix(buffer *out, const float *values, size_t rows, size_t width);
