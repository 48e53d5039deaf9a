#include "tools/metrics/results.h"

#include "base/file.h"
#include "base/number.h"
#include "formats/npy.h"

enum { LARGEST_RESULT = 64 << 20 };

typedef struct numbered_name {
    span prefix;
    size_t row;
    span suffix;
} numbered_name;

/* Takes the digits off the end of a name. */
static bool take_last_number(span *name, size_t *number) {
    size_t begin = name->size;
    while (begin && name->data[begin - 1] >= '0' && name->data[begin - 1] <= '9') begin--;
    int64_t value = 0;
    if (!parse_integer(span_after(*name, begin), &value)) return false;
    *number = (size_t)value;
    name->size = begin;
    return true;
}

/* False unless this is a row's first or only output. */
static bool parse_name(span name, numbered_name *parsed) {
    if (name.data[0] == '.') return false;
    if (!span_ends_with(name, SPAN(".npy")) && !span_ends_with(name, SPAN(".bin"))) return false;
    span stem = span_slice(name, 0, name.size - strlen(".npy"));
    *parsed = (numbered_name){stem, 0, span_after(name, stem.size)};
    if (!take_last_number(&parsed->prefix, &parsed->row)) return false;

    size_t output = parsed->row;
    for (size_t i = 0; i < 2; i++) {
        span mark = i ? SPAN("_") : SPAN("_output_");
        if (!span_ends_with(parsed->prefix, mark)) continue;
        span front = span_slice(name, 0, parsed->prefix.size - mark.size);
        span suffix = span_after(name, front.size);
        if (!take_last_number(&front, &parsed->row)) continue;
        parsed->prefix = front;
        parsed->suffix = suffix;
        return output == 0;
    }
    return true;
}

static lq_status refuse_missing(const result_files *files, size_t row, lq_error *error) {
    return fail(error, LQ_ERROR_IO, "%s: the result file %.*s%zu%.*s is missing", files->folder,
                SPAN_ARGS(files->prefix), row, SPAN_ARGS(files->suffix));
}

lq_status results_find(arena *memory, const char *folder, result_files *files, lq_error *error) {
    const char **names = NULL;
    size_t count = 0;
    TRY(folder_list(memory, folder, &names, &count, error));
    *files = (result_files){.folder = folder, .names = arena_new(memory, const char *, count)};
    if (!files->names) return fail_memory(error);
    const char *first = NULL;
    for (size_t i = 0; i < count; i++) {
        numbered_name name;
        if (!parse_name(span_from(names[i]), &name)) continue;
        if (!first) {
            first = names[i];
            files->prefix = name.prefix;
            files->suffix = name.suffix;
        }
        const char *rival = name.row < count ? files->names[name.row] : NULL;
        if (rival || !span_equal(name.prefix, files->prefix) ||
            !span_equal(name.suffix, files->suffix))
            return fail(error, LQ_ERROR_FORMAT,
                        "%s: %s and %s are results of different runs: keep only one run here",
                        folder, rival ? rival : first, names[i]);
        if (name.row < count) files->names[name.row] = names[i];
        files->count++;
    }
    for (size_t row = 0; row < files->count; row++)
        if (!files->names[row]) return refuse_missing(files, row, error);
    if (first) return LQ_OK;
    return fail(error, LQ_ERROR_IO, "%s: there are no result files, such as 0_0.npy or in_0_0.bin",
                folder);
}

lq_status results_expect(const result_files *files, size_t wanted, const char *what,
                         lq_error *error) {
    if (files->count == wanted) return LQ_OK;
    if (files->count > wanted)
        return fail(error, LQ_ERROR_FORMAT, "%s: there are %zu result files for %zu %s",
                    files->folder, files->count, wanted, what);
    return in_context(error, refuse_missing(files, files->count, error), "there are %zu %s", wanted,
                      what);
}

lq_status results_read(arena *memory, const result_files *files, size_t row, dtype raw_type,
                       tensor *values, lq_error *error) {
    const char *path = path_join(memory, files->folder, files->names[row]);
    if (!path) return fail_memory(error);
    span bytes;
    TRY(file_read(memory, path, LARGEST_RESULT, &bytes, error));
    if (span_ends_with(files->suffix, SPAN(".npy"))) return npy_parse(path, bytes, values, error);
    *values = (tensor){
        "", path, raw_type, 1, {bytes.size / dtype_size(raw_type)}, {1}, .data = bytes.data};
    if (bytes.size && bytes.size % dtype_size(raw_type) == 0) return LQ_OK;
    return fail(error, LQ_ERROR_FORMAT, "%s: %zu bytes are no array of %s: check `dtype`", path,
                bytes.size, npy_type_name(raw_type));
}
