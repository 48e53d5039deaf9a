/* Chooses a reader for a path, and gathers its rows into batches. */
#include "base/charset.h"
#include "base/file.h"
#include "base/size.h"
#include "base/utf8.h"
#include "formats/rows/reader.h"

enum { BATCH_BYTES = 4 << 20 };

typedef enum row_format {
    FORMAT_TXT,
    FORMAT_JSONL,
    FORMAT_TSV,
    FORMAT_CSV,
    FORMAT_PARQUET
} row_format;

/* In the order in which a split's file is looked for. */
static const struct {
    const char *extension;
    row_format format;
} formats[] = {
    {"tsv", FORMAT_TSV},         {"csv", FORMAT_CSV},    {"jsonl", FORMAT_JSONL},
    {"ndjson", FORMAT_JSONL},    {"json", FORMAT_JSONL}, {"txt", FORMAT_TXT},
    {"parquet", FORMAT_PARQUET},
};

static bool find_format(span name, row_format *format) {
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (!names_match(name, span_from(formats[i].extension))) continue;
        *format = formats[i].format;
        return true;
    }
    return false;
}

static lq_status choose_format(const char *path, const char *given, row_format *format,
                               lq_error *error) {
    if (given && !find_format(span_from(given), format))
        return fail(error, LQ_ERROR_ARGUMENT,
                    "unknown input format \"%s\": the formats are txt, jsonl, tsv, csv and parquet",
                    given);
    if (given) return LQ_OK;
    span name = span_from(path_name(path));
    if (span_ends_with(name, SPAN(".gz"))) name.size -= 3;
    const char *dot = memrchr(name.data, '.', name.size);
    if (!dot || !find_format(span_after(name, (size_t)(dot + 1 - name.data)), format))
        *format = FORMAT_TXT;
    return LQ_OK;
}

/* Leaves the path alone if the folder has no such file. */
static lq_status find_split(arena *memory, const char **path, const char *split, lq_error *error) {
    static const char *const variants[] = {"", "_matched"}; // MNLI has no plain dev.tsv
    static const char *const compressions[] = {"", ".gz"};
    for (size_t v = 0; v < COUNT_OF(variants); v++)
        for (size_t f = 0; f < COUNT_OF(formats); f++)
            for (size_t c = 0; c < COUNT_OF(compressions); c++) {
                const char *name = arena_printf(memory, "%s%s.%s%s", split, variants[v],
                                                formats[f].extension, compressions[c]);
                const char *file = name ? path_join(memory, *path, name) : NULL;
                if (!file) return fail_memory(error);
                if (!path_is_file(file)) continue;
                *path = file;
                return LQ_OK;
            }
    return LQ_OK;
}

lq_status rows_keep_text(lq_rows *rows, span text, span *kept, lq_error *error) {
    size_t valid = utf8_valid_prefix(text);
    if (valid < text.size)
        return fail(error, LQ_ERROR_INPUT, "invalid UTF-8 (byte 0x%02X at offset %zu)%s",
                    (uint8_t)text.data[valid], valid,
                    rows->lines ? ": name the file's encoding, as in `encoding` windows-1252" : "");
    *kept = (span){arena_string(&rows->batch_memory, text), text.size};
    return kept->data ? LQ_OK : fail_memory(error);
}

/* A line is a table of one column. */
static const json TEXT_COLUMN = {.type = JSON_NULL, .key = {"text", 4}};

static lq_status txt_read(lq_rows *rows, lq_row *row, lq_error *error) {
    line next;
    TRY(lines_next(rows->lines, &next, error));
    if (!next.text.data) return LQ_OK;
    span text = without_byte_order_mark(next.text); // where files were joined
    if (text.size == 0 && next.ending.size == 0) return LQ_OK;
    row->line = next.number;
    TRY(rows_keep_text(rows, text, &row->text, error));
    if (!columns_wanted(&rows->uses)) return LQ_OK;
    json cell = {.type = JSON_STRING, .key = TEXT_COLUMN.key, .string = row->text};
    return columns_apply(rows, &(json){.type = JSON_OBJECT, .items = &cell, .count = 1}, row,
                         error);
}

static lq_status keep_options(lq_rows *rows, const lq_rows_options *options, lq_error *error) {
    const char *columns[] = {options->text_column, options->pair_column, options->label_column};
    for (size_t role = 0; role < COLUMN_ROLES; role++) {
        if (!columns[role]) continue;
        rows->columns[role] = arena_string(&rows->memory, span_from(columns[role]));
        if (!rows->columns[role]) return fail_memory(error);
    }
    TRY(columns_start(rows, options, error));
    rows->task_given = options->task;
    return glue_find(options->task, &rows->task, error);
}

static lq_status start_format(lq_rows *rows, row_format format, const lq_rows_options *options,
                              lq_error *error) {
    if (format == FORMAT_TSV || format == FORMAT_CSV)
        return table_start(rows, options, format == FORMAT_TSV ? '\t' : ',', error);
    if (format == FORMAT_TXT &&
        (options->text_column || options->pair_column || options->label_column))
        return fail(error, LQ_ERROR_ARGUMENT,
                    "plain text has no columns: give `format` csv, tsv or jsonl");
    rows->read = format == FORMAT_TXT ? txt_read : jsonl_read;
    if (format != FORMAT_TXT) return LQ_OK;
    return columns_declare(rows, &(json){.type = JSON_OBJECT, .items = &TEXT_COLUMN, .count = 1},
                           error);
}

static lq_status start_file(lq_rows *rows, const char *path, const lq_rows_options *options,
                            lq_error *error) {
    const char *name = rows->info.name = strcmp(path, "-") == 0 ? "standard input" : path;
    row_format format = FORMAT_TXT;
    TRY(choose_format(path, options->format, &format, error));
    if (format == FORMAT_PARQUET)
        return in_context(error, parquet_start(rows, &path, 1, error), "%s", name);
    rows->info.unit = "line";
    TRY(lines_open(path, name, options->encoding, format == FORMAT_TXT, &rows->lines, error));
    rows->info.plain_utf8 = lines_are_plain_utf8(rows->lines);
    return in_context(error, start_format(rows, format, options, error), "%s", name);
}

static lq_status start_folder(lq_rows *rows, const char *folder, const lq_rows_options *options,
                              lq_error *error) {
    rows->info.name = folder;
    if (!options->split && packed_is_folder(folder)) {
        if (!columns_wanted(&rows->uses)) return packed_start(rows, folder, error);
        return fail(error, LQ_ERROR_ARGUMENT,
                    "%s: packed rows have no columns for `keep_columns` or `text_template`",
                    folder);
    }
    const char *file = folder, *split = options->split ? options->split : "dev", **shards = NULL;
    TRY(find_split(&rows->memory, &file, split, error));
    if (file != folder) return start_file(rows, file, options, error);
    size_t count = 0;
    TRY(parquet_find_shards(&rows->memory, folder, options->split, &shards, &count, error));
    if (count) return in_context(error, parquet_start(rows, shards, count, error), "%s", folder);
    return fail(error, LQ_ERROR_IO,
                "%s: this folder has no %s.tsv, .csv, .jsonl or .txt, and no such Parquet shards: "
                "name its file with `split`",
                folder, split);
}

static lq_status start(lq_rows *rows, const char *path, const lq_rows_options *given,
                       lq_error *error) {
    lq_rows_options options = LQ_ROWS_OPTIONS_INIT;
    TRY(options_merge(&options, given, error));
    TRY(keep_options(rows, &options, error));
    rows->info.plain_utf8 = true;
    path = arena_string(&rows->memory, span_from(path));
    if (!path) return fail_memory(error);
    bool folder = strcmp(path, "-") != 0 && path_is_folder(path);
    return (folder ? start_folder : start_file)(rows, path, &options, error);
}

lq_status lq_rows_open(const char *path, const lq_rows_options *options, lq_rows **rows,
                       lq_error *error) {
    *rows = calloc(1, sizeof **rows);
    if (!*rows) return fail_memory(error);
    lq_status status = start(*rows, path, options, error);
    if (status == LQ_OK) return LQ_OK;
    lq_rows_close(*rows);
    *rows = NULL;
    return status;
}

typedef struct text_list {
    const lq_text *texts;
    size_t count;
    size_t next;
} text_list;

static lq_status text_list_read(lq_rows *rows, lq_row *row, lq_error *error) {
    text_list *list = rows->state;
    if (list->next == list->count) return LQ_OK;
    row->line = ++list->next;
    rows->info.progress = (double)list->next / (double)list->count;
    return rows_keep_text(rows, list->texts[list->next - 1], &row->text, error);
}

lq_status lq_rows_open_texts(const lq_text *texts, size_t count, lq_rows **rows, lq_error *error) {
    arena memory = {0};
    text_list *list =
        arena_copy(&memory, &(text_list){.texts = texts, .count = count}, 1, sizeof *list);
    *rows = list ? malloc(sizeof **rows) : NULL;
    if (!*rows) {
        arena_free(&memory);
        return fail_memory(error);
    }
    **rows = (lq_rows){.memory = memory,
                       .info = {.name = "arguments", .unit = "text", .plain_utf8 = true},
                       .read = text_list_read,
                       .state = list};
    return LQ_OK;
}

void lq_rows_close(lq_rows *rows) {
    if (!rows) return;
    if (rows->close) rows->close(rows->state);
    lines_close(rows->lines);
    columns_free(&rows->uses);
    array_free(&rows->batch);
    array_free(&rows->batch_kept);
    arena_free(&rows->batch_memory);
    arena_free(&rows->memory);
    free(rows);
}

lq_status rows_blame(const lq_rows *rows, const lq_row *row, lq_error *error) {
    return in_context(error, LQ_ERROR_INPUT, "%s: %s %zu", rows->info.name, rows->info.unit,
                      row->line);
}

static lq_status read_row(lq_rows *rows, lq_row *row, lq_error *error) {
    lq_status status = rows->read(rows, row, error);
    if (status != LQ_ERROR_INPUT) return status;
    rows_blame(rows, row, error);
    *row = (lq_row){.line = row->line,
                    .json = row->json,
                    .error = arena_copy(&rows->batch_memory, error, 1, sizeof *error)};
    return row->error ? LQ_OK : fail_memory(error);
}

static lq_status fill_batch(lq_rows *rows, size_t most, lq_error *error) {
    for (size_t bytes = 0; rows->batch.count < most && bytes < BATCH_BYTES;) {
        bool ready = true;
        if (rows->lines) lines_release(rows->lines);
        if (rows->lines && rows->batch.count) TRY(lines_ready(rows->lines, &ready, error));
        lq_row row = {0};
        rows->uses.kept = (span){0};
        if (ready) TRY(read_row(rows, &row, error));
        if (row.line == 0) break;
        if (!array_push(&rows->batch_kept, rows->uses.kept) || !array_push(&rows->batch, row))
            return fail_memory(error);
        bytes += sizeof row + rows->uses.kept.size + row.text.size + row.text_pair.size +
                 row.label.size + row.json.size + row.id_count * sizeof *row.ids +
                 (row.error ? sizeof *row.error : 0);
    }
    return LQ_OK;
}

lq_status lq_rows_read(lq_rows *rows, size_t most, const lq_row **batch, size_t *count,
                       lq_error *error) {
    arena_clear(&rows->batch_memory);
    rows->batch.count = rows->batch_kept.count = 0;
    lq_error cause;
    if (rows->failure.status == LQ_OK && fill_batch(rows, most, &cause) != LQ_OK)
        error_set(&rows->failure, cause.status, "%s: %s", rows->info.name, cause.message);
    *batch = rows->batch.items;
    *count = rows->batch.count;
    if (*count || rows->failure.status == LQ_OK) return LQ_OK;
    return fail(error, rows->failure.status, "%s", rows->failure.message);
}

lq_text lq_rows_kept(const lq_rows *rows, const lq_row *row) {
    size_t index = ((uintptr_t)row - (uintptr_t)rows->batch.items) / sizeof *row;
    return index < rows->batch.count ? rows->batch_kept.items[index] : (span){0};
}

const lq_rows_info *lq_rows_get_info(lq_rows *rows) {
    rows->info.task = rows->task ? rows->task->name : NULL;
    if (rows->lines) rows->info.progress = lines_progress(rows->lines);
    return &rows->info;
}
