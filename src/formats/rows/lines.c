#include "formats/rows/lines.h"

#include "base/charset.h"
#include "base/size.h"
#include "formats/rows/stream.h"

#include <stdlib.h>

enum { SIGNATURE_SIZE = 6, ENDING_SAMPLE = 1 << 20, STEP = 256 };

struct lines {
    stream *source;
    bool ended;
    bool converts;
    bool marked;
    iconv_t converter;
    buffer undecoded;
    bool returns_end_lines;

    // Offsets count bytes of decoded text from the file's start.
    buffer text;
    size_t text_offset;
    size_t held;
    size_t searched; // no line ends between the present place and here
    lines_place place;
};

static lq_status refuse_binary(span start, lq_error *error) {
    const struct {
        span signature;
        const char *meaning;
    } formats[] = {
        {SPAN("PK\3\4"), "a zip archive or an Excel workbook: unpack it, or save it as CSV"},
        {SPAN("\xD0\xCF\x11\xE0"), "an Excel workbook: save it as CSV"},
        {SPAN("PAR1\x15"), "a Parquet file: give `format` parquet"},
        {SPAN("\x93NUMPY"), "a NumPy array, which holds no text"},
        {SPAN("\x28\xB5\x2F\xFD"), "compressed with zstd: pipe it through `zstd -dc`"},
        {SPAN("\3757zXZ"), "compressed with xz: pipe it through `xz -dc`"},
        {SPAN("BZh91A"), "compressed with bzip2: pipe it through `bzip2 -dc`"},
        {SPAN("version https://git-lfs"), "a Git LFS pointer: run `git lfs pull`"},
    };
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (span_starts_with(start, formats[i].signature))
            return fail(error, LQ_ERROR_UNSUPPORTED, "this is %s", formats[i].meaning);
    return LQ_OK;
}

/* NUL is valid UTF-8, so a wider encoding with no mark would otherwise be misread in silence. */
static lq_status refuse_leading_nul(span start, lq_error *error) {
    if (!memchr(start.data, '\0', min_size(start.size, 2))) return LQ_OK;
    return fail(error, LQ_ERROR_FORMAT,
                "the first or second byte is NUL: name the file's encoding, as in `encoding` "
                "UTF-16LE");
}

static lq_status convert(lines *input, lq_error *error) {
    span rest = buffer_span(&input->undecoded);
    if (rest.size == 0) return LQ_OK;
    size_t before = input->text.size;
    bool valid = charset_convert(input->converter, &rest, &input->text);
    TRY(buffer_status(&input->text, error));
    memmove(input->undecoded.data, rest.data, rest.size);
    input->undecoded.size = rest.size;
    bool stuck = !valid || (rest.size && input->ended);
    if (!stuck || input->text.size > before) { // the lines before a fault are read first
        input->ended &= rest.size == 0;
        return LQ_OK;
    }
    return fail(error, LQ_ERROR_FORMAT, "line %zu is not valid in this encoding: check `encoding`",
                input->place.number + 1);
}

static lq_status fill(lines *input, lq_error *error) {
    buffer *text = &input->text;
    size_t spent = input->held - input->text_offset;
    if (spent) memmove(text->data, text->data + spent, text->size -= spent);
    input->text_offset = input->held;
    if (text->size > LINES_MAX_HELD)
        return fail(error, LQ_ERROR_FORMAT, "line %zu: a row is past the limit of %d MiB",
                    input->place.number + 1, LINES_MAX_HELD >> 20);
    if (!input->converts) return stream_read(input->source, text, &input->ended, error);
    TRY(stream_read(input->source, &input->undecoded, &input->ended, error));
    return convert(input, error);
}

static bool holds(const lines *input, char byte) {
    return memchr(buffer_span(&input->text).data, byte, input->text.size);
}

/* Reads `size` bytes, or fewer if they hold a line feed: someone may be typing. */
static lq_status fill_start(lines *input, size_t size, lq_error *error) {
    while (!input->ended && input->text.size < size && !holds(input, '\n')) TRY(fill(input, error));
    return LQ_OK;
}

static lq_status start_converting(lines *input, const char *encoding, lq_error *error) {
    TRY(charset_open(encoding, &input->converter, error));
    input->converts = true;
    input->undecoded = input->text;
    input->text = (buffer){0};
    return convert(input, error);
}

static lq_status start(lines *input, const char *encoding, bool keep_stray_returns,
                       lq_error *error) {
    TRY(fill_start(input, SIGNATURE_SIZE, error));
    TRY(refuse_binary(buffer_span(&input->text), error));
    const char *charset = charset_of(buffer_span(&input->text), encoding);
    if (charset)
        TRY(start_converting(input, charset, error));
    else if (!encoding)
        TRY(refuse_leading_nul(buffer_span(&input->text), error));
    TRY(fill_start(input, ENDING_SAMPLE, error));
    input->returns_end_lines = !keep_stray_returns || !holds(input, '\n');
    span text = buffer_span(&input->text);
    input->marked = without_byte_order_mark(text).size < text.size;
    lines_seek(input, (lines_place){.offset = text.size - without_byte_order_mark(text).size});
    return LQ_OK;
}

lq_status lines_open(const char *path, const char *name, const char *encoding,
                     bool keep_stray_returns, lines **opened, lq_error *error) {
    *opened = NULL;
    lines *input = calloc(1, sizeof *input);
    if (!input) return fail_memory(error);
    lq_status status = stream_open(path, &input->source, error);
    if (status == LQ_OK)
        status = in_context(error, start(input, encoding, keep_stray_returns, error), "%s", name);
    if (status == LQ_OK)
        *opened = input;
    else
        lines_close(input);
    return status;
}

void lines_close(lines *input) {
    if (!input) return;
    stream_close(input->source);
    if (input->converts) iconv_close(input->converter);
    buffer_free(&input->undecoded);
    buffer_free(&input->text);
    free(input);
}

static span unread(const lines *input) {
    return span_after(buffer_span(&input->text), input->place.offset - input->text_offset);
}

/* The offset of the first byte that may end a line, or the size. It looks a little at a time, so
 * that a file with only one kind of ending is not searched to its end for the other. */
static size_t find_ending(span text, size_t from, bool returns) {
    for (; from < text.size; from += STEP) {
        const char *part = text.data + from;
        size_t size = min_size(STEP, text.size - from);
        const char *feed = memchr(part, '\n', size);
        const char *ret = returns ? memchr(part, '\r', feed ? (size_t)(feed - part) : size) : NULL;
        if (ret || feed) return (size_t)((ret ? ret : feed) - text.data);
    }
    return text.size;
}

/* Finds the next line in the text at hand. False if more is needed. */
static bool find_line(lines *input, line *next) {
    span rest = unread(input);
    size_t end = find_ending(rest, input->searched - input->place.offset, input->returns_end_lines);
    input->searched = input->place.offset + end;
    span tail = span_after(rest, end);
    if (!input->ended && (tail.size == 0 || span_is(tail, "\r"))) return false;
    size_t after = end + (span_starts_with(tail, SPAN("\r\n")) ? 2 : tail.size > 0);
    if (end && rest.data[end - 1] == '\r') end--;
    *next = (line){span_slice(rest, 0, end), span_slice(rest, end, after), input->place.number + 1};
    if (after == 0) next->text.data = NULL;
    return true;
}

lq_status lines_next(lines *input, line *next, lq_error *error) {
    while (!find_line(input, next)) TRY(fill(input, error));
    size_t size = next->text.size + next->ending.size;
    if (size) lines_seek(input, (lines_place){input->place.offset + size, next->number});
    return LQ_OK;
}

lq_status lines_ready(lines *input, bool *ready, lq_error *error) {
    line next;
    while (!(*ready = find_line(input, &next)) && stream_ready(input->source))
        TRY(fill(input, error));
    return LQ_OK;
}

lines_place lines_tell(const lines *input) {
    return input->place;
}

void lines_seek(lines *input, lines_place place) {
    input->place = place;
    input->searched = place.offset;
}

void lines_release(lines *input) {
    input->held = input->place.offset;
}

double lines_progress(const lines *input) {
    return stream_progress(input->source, unread(input).size);
}

bool lines_are_plain_utf8(const lines *input) {
    return !input->marked && !input->converts;
}
