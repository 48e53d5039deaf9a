#include "io/output.h"

#include "io/reads.h"

#include "base/file.h"
#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

struct output_settings output_settings;

const option_group output_options = {
    .title = "Output",
    .options =
        (const option[]){
            {"output", "FILE", "write results here, not to standard output",
             .string = &output_settings.path, .incidental = true},
            {"json", NULL, "print one JSON object a line", .sets = &output_settings.json},
            {0},
        },
};

/* /dev/stdout may lead to a regular file, which must not be replaced under the shell. */
static bool is_stream(const char *path) {
    span name = span_from(path);
    return span_starts_with(name, SPAN("/dev/std")) || span_starts_with(name, SPAN("/dev/fd/")) ||
           (path_exists(path) && !path_is_file(path));
}

static lq_status open_partial(const char *path, output *out, lq_error *error) {
    struct stat earlier;
    bool replaces = stat(path, &earlier) == 0;
    if (replaces && access(path, W_OK) != 0) return fail_errno(error, path);
    out->target = replaces ? realpath(path, NULL) : strdup(path); // a link stays a link
    if (!out->target) return fail_errno(error, path);
    if (asprintf(&out->partial, "%s.partial", out->target) < 0) {
        out->partial = NULL;
        return fail_memory(error);
    }
    out->descriptor = open(out->partial, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (out->descriptor < 0) return fail_errno(error, errno == ELOOP ? out->partial : path);
    if (flock(out->descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return fail(error, LQ_ERROR_IO, "%s: another process is writing this file", path);
    if (replaces) fchmod(out->descriptor, earlier.st_mode & 0777);
    return LQ_OK;
}

static void release(output *out) {
    if (out->descriptor > STDERR_FILENO) close(out->descriptor);
    if (out->aside > STDERR_FILENO) close(out->aside);
    free(out->draft_path);
    free(out->target);
    free(out->partial);
    *out = (output){.descriptor = -1};
}

lq_status output_hold(const char *path, output *out, lq_error *error) {
    *out = (output){.descriptor = -1};
    TRY(reads_check(error));
    if (!path || strcmp(path, "-") == 0) {
        *out = (output){.descriptor = STDOUT_FILENO, .name = "standard output"};
        return LQ_OK;
    }
    *out = (output){.descriptor = -1, .name = path};
    if (!*path) return fail(error, LQ_ERROR_ARGUMENT, "an output file's name is empty");
    if (is_stream(path)) {
        out->descriptor = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
        return out->descriptor < 0 ? fail_errno(error, path) : LQ_OK;
    }
    lq_status status = open_partial(path, out, error);
    if (status != LQ_OK) release(out);
    return status;
}

lq_status output_cut(output *out, size_t size, lq_error *error) {
    if (!out->target) return LQ_OK;
    bool cut = ftruncate(out->descriptor, (off_t)size) == 0;
    return cut && lseek(out->descriptor, 0, SEEK_END) >= 0 ? LQ_OK : fail_errno(error, out->name);
}

lq_status output_open(const char *path, output *out, lq_error *error) {
    TRY(output_hold(path, out, error));
    lq_status status = output_cut(out, 0, error);
    if (status != LQ_OK) release(out);
    return status;
}

lq_status output_begin_draft(output *out, lq_error *error) {
    if (out->target) return LQ_OK;
    FILE *file = tmpfile();
    int draft = file ? dup(fileno(file)) : -1;
    lq_status status = draft < 0 ? fail_errno(error, "making a temporary file") : LQ_OK;
    if (file) fclose(file);
    TRY(status);
    out->aside = out->descriptor;
    out->descriptor = draft;
    return LQ_OK;
}

lq_status output_end_draft(output *out, lq_error *error) {
    int next = out->aside;
    if (out->target) {
        char *path = NULL;
        struct stat draft;
        if (fstat(out->descriptor, &draft) != 0) return fail_errno(error, out->name);
        if (asprintf(&path, "%s.new", out->partial) < 0) return fail_memory(error);
        out->draft_path = out->partial;
        out->partial = path;
        unlink(path); // a killed run's may carry a seal
        next = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (next < 0) return fail_errno(error, path);
        fchmod(next, draft.st_mode & 0777);
    }
    out->aside = out->descriptor;
    out->descriptor = next;
    return LQ_OK;
}

lq_status output_write(output *out, span bytes, lq_error *error) {
    return file_write_all(out->descriptor, out->name, bytes, error);
}

lq_status output_close(output *out, lq_status status, lq_error *error) {
    if (status == LQ_OK) status = reads_check(error);
    if (out->target && status == LQ_OK &&
        (fdatasync(out->descriptor) != 0 || rename(out->partial, out->target) != 0))
        status = fail_errno(error, out->name);
    if (out->draft_path && status == LQ_OK) unlink(out->draft_path);
    (status == LQ_OK ? release : output_abandon)(out);
    return status;
}

void output_abandon(output *out) {
    if (out->draft_path || (out->target && lseek(out->descriptor, 0, SEEK_END) == 0))
        unlink(out->partial);
    release(out);
}

static lq_status write_whole(const char *path, buffer *text, lq_error *error) {
    output out;
    lq_status status = buffer_status(text, error);
    if (status == LQ_OK) status = output_open(path, &out, error);
    if (status == LQ_OK)
        status = output_close(&out, output_write(&out, buffer_span(text), error), error);
    buffer_free(text);
    return status;
}

lq_status output_and_free(buffer *result, lq_error *error) {
    return write_whole(output_settings.path, result, error);
}

lq_status print_and_free(buffer *text, lq_error *error) {
    return write_whole(NULL, text, error);
}

lq_status print(lq_error *error, const char *format, ...) {
    va_list values;
    va_start(values, format);
    int size = vdprintf(STDOUT_FILENO, format, values);
    va_end(values);
    return size < 0 ? fail_errno(error, "standard output") : LQ_OK;
}

void append_one_line(buffer *out, span text) {
    size_t written = 0;
    for (size_t at = 0; at < text.size; at++) {
        if (text.data[at] != '\n' && text.data[at] != '\r') continue;
        buffer_append(out, span_slice(text, written, at));
        buffer_append_string(out, text.data[at] == '\n' ? "\\n" : "\\r");
        written = at + 1;
    }
    buffer_append(out, span_after(text, written));
}

void append_bytes(buffer *out, double bytes) {
    const char *prefix = " kMGTPE";
    for (; bytes >= 999.95 && prefix[1]; prefix++) bytes /= 1000;
    if (*prefix == ' ')
        buffer_printf(out, "%.0f B", bytes);
    else
        buffer_printf(out, "%.1f %cB", bytes, *prefix);
}

void append_json_matrix(buffer *out, const float *values, size_t rows, size_t width) {
    buffer_append_byte(out, '[');
    for (size_t row = 0; row < rows; row++) {
        if (row) buffer_append_string(out, ", ");
        json_write_floats(out, values + row * width, width);
    }
    buffer_append_byte(out, ']');
}
