/* CSV, TSV and lines, gzipped or not. */
#include "tables/survey.h"

#include "base/file.h"
#include "base/number.h"

#include <unistd.h>
#include <zlib.h>

enum { PIECE = 1 << 16 };

typedef struct text_writer {
    const conversion *job;
    gzFile file;
    char delimiter;
    const shape *table;
    buffer line;
    buffer cell;
} text_writer;

static lq_status open_writer(text_writer *self, lq_error *error) {
    int copy = dup(self->job->to);
    if (copy < 0) return fail_errno(error, self->job->name);
    self->file = gzdopen(copy, self->job->gzipped ? "w" : "wT");
    if (self->file) return gzbuffer(self->file, PIECE) == 0 ? LQ_OK : fail_memory(error);
    close(copy);
    return fail_memory(error);
}

static lq_status write_bytes(text_writer *self, span bytes, lq_error *error) {
    if (gzfwrite(bytes.data, 1, bytes.size, self->file) == bytes.size) return LQ_OK;
    return fail_errno(error, self->job->name);
}

static lq_status close_writer(text_writer *self, lq_status status, lq_error *error) {
    if (self->file && gzclose(self->file) != Z_OK && status == LQ_OK)
        status = fail_errno(error, self->job->name);
    buffer_free(&self->line);
    buffer_free(&self->cell);
    return status;
}

lq_status convert_unchanged(const conversion *job, lq_error *error) {
    text_writer self = {.job = job};
    lq_status status = open_writer(&self, error);
    char piece[PIECE];
    for (ssize_t size = 1, done = 0; status == LQ_OK && size; done += size) {
        size = pread(job->from, piece, sizeof piece, done);
        status = size < 0 ? fail_errno(error, job->name)
                          : write_bytes(&self, (span){piece, (size_t)size}, error);
    }
    return close_writer(&self, status, error);
}

static bool is_one_of(char byte, const char *bytes) {
    return byte && strchr(bytes, byte);
}

static bool holds_any(span text, const char *bytes) {
    for (size_t i = 0; i < text.size; i++)
        if (is_one_of(text.data[i], bytes)) return true;
    return false;
}

/* A sign alone, or before a number as any country writes it, starts no formula. */
static bool would_run(span text) {
    while (text.size && (unsigned char)text.data[0] <= ' ') text = span_after(text, 1);
    if (!text.size || !is_one_of(text.data[0], "=@+-")) return false;
    if (is_one_of(text.data[0], "=@")) return true;
    size_t end = 1;
    while (end < text.size && is_one_of(text.data[end], "0123456789.,% ")) end++;
    bool has_exponent = end < text.size && is_one_of(text.data[end], "eE");
    return end < text.size && !(has_exponent && parse_double(span_after(text, 1), &(double){0}));
}

static void append_cell(text_writer *self, size_t column, span text, bool is_text) {
    buffer *line = &self->line;
    if (column) buffer_append_byte(line, self->delimiter);
    // A spreadsheet may split a CSV at semicolons and tabs too. An empty line would be no row.
    bool quoted = holds_any(text, self->delimiter == ',' ? "\"\r\n\t,;" : "\"\r\n\t") ||
                  (self->table->parts.count == 1 && !span_trim(text).size);
    if (quoted) buffer_append_byte(line, '"');
    if (is_text && would_run(text)) buffer_append_byte(line, '\'');
    for (size_t quote = 0; (quote = span_find(text, SPAN("\""))) != NOT_FOUND;) {
        buffer_append(line, span_slice(text, 0, quote + 1));
        buffer_append_byte(line, '"');
        text = span_after(text, quote + 1);
    }
    buffer_append(line, text);
    if (quoted) buffer_append_byte(line, '"');
}

static lq_status end_line(text_writer *self, lq_error *error) {
    buffer_append_byte(&self->line, '\n');
    TRY(buffer_status(&self->line, error));
    TRY(buffer_status(&self->cell, error));
    TRY(write_bytes(self, buffer_span(&self->line), error));
    self->line.size = 0;
    return LQ_OK;
}

static lq_status write_header(text_writer *self, lq_error *error) {
    if (self->job->plan.marked) buffer_append(&self->line, SPAN("\xEF\xBB\xBF"));
    for (size_t i = 0; i < self->table->parts.count; i++)
        append_cell(self, i, self->table->parts.items[i].name, true);
    return end_line(self, error);
}

static lq_status write_row(void *context, const json *row, size_t bytes, lq_error *error) {
    (void)bytes;
    text_writer *self = context;
    for (size_t i = 0; i < self->table->parts.count; i++) {
        span name = self->table->parts.items[i].name;
        bool in_place = i < row->count && span_equal(row->items[i].key, name);
        const json *value = in_place ? &row->items[i] : json_member(row, name);
        if (json_is(value, JSON_STRING)) {
            append_cell(self, i, value->string, true);
            continue;
        }
        self->cell.size = 0;
        if (value && value->type != JSON_NULL) json_write(&self->cell, value);
        append_cell(self, i, buffer_span(&self->cell), false);
    }
    return end_line(self, error);
}

lq_status convert_to_cells(const conversion *job, char delimiter, lq_error *error) {
    survey found;
    text_writer self = {.job = job, .delimiter = delimiter, .table = &found.table};
    lq_status status = survey_lines(job, &found, error);
    if (status == LQ_OK) status = open_writer(&self, error);
    if (status == LQ_OK) status = write_header(&self, error);
    if (status == LQ_OK) status = visit_rows(job, write_row, &self, error);
    survey_free(&found);
    return close_writer(&self, status, error);
}
