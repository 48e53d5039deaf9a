/* Parquet, through DuckDB. Each row becomes a JSON object, and is then read as one of JSON Lines
 * is. Statements know a file by its descriptor, and a column by its place. */
#include "base/duckdb.h"
#include "base/file.h"
#include "base/number.h"
#include "base/size.h"
#include "formats/rows/reader.h"
#include "formats/rows/stream.h"

#include <fcntl.h>
#include <unistd.h>

typedef struct shard {
    const char *path;
    struct stat facts; // when it was described
    json columns;      // their names, each with its type
} shard;

typedef struct parquet {
    duckdb *database;
    ARRAY(shard) shards;
    size_t total_rows;
    ARRAY(json) columns; // of all shards; the type is null where they differ in it

    size_t begun; // shards
    bool reading; // the last of those
    int descriptor;
    size_t rows_read;
    buffer object;
} parquet;

static bool is_shard(const char *name, const char *split) {
    span text = span_from(name), prefix = span_from(split);
    if (name[0] == '.' || name[0] == '_' || !span_ends_with(text, SPAN(".parquet"))) return false;
    return !split || (span_starts_with(text, prefix) && name[prefix.size] == '-');
}

lq_status parquet_find_shards(arena *memory, const char *folder, const char *split,
                              const char ***paths, size_t *count, lq_error *error) {
    size_t listed = 0;
    TRY(folder_list(memory, folder, paths, &listed, error));
    *count = 0;
    for (size_t i = 0; i < listed; i++) {
        if (!is_shard((*paths)[i], split)) continue;
        const char *path = path_join(memory, folder, (*paths)[i]);
        if (!path) return fail_memory(error);
        (*paths)[(*count)++] = path;
    }
    return LQ_OK;
}

static lq_status open_file(parquet *p, const char *path, struct stat *facts, lq_error *error) {
    if (p->descriptor >= 0) close(p->descriptor);
    file_announce_read(path);
    p->descriptor = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                           : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (p->descriptor < 0 || fstat(p->descriptor, facts) != 0) return fail_errno(error, "opening");
    if (S_ISREG(facts->st_mode)) return LQ_OK;
    return fail(error, LQ_ERROR_UNSUPPORTED,
                "Parquet is read from its end, so it must be a file, not a pipe");
}

/* Ends the statement with the open file, and runs it. */
static lq_status run_on_file(parquet *p, const shard *file, buffer *sql, const char *ending,
                             lq_error *error) {
    buffer_printf(sql, " FROM read_parquet('/dev/fd/%d')%s", p->descriptor, ending);
    return duckdb_run(p->database, sql, path_name(file->path), error);
}

static lq_status add_column(parquet *p, json column, lq_error *error) {
    for (json *known = p->columns.items; known < p->columns.items + p->columns.count; known++) {
        if (!span_equal(known->key, column.key)) continue;
        if (!span_equal(known->string, column.string)) known->type = JSON_NULL;
        return LQ_OK;
    }
    return array_push(&p->columns, column) ? LQ_OK : fail_memory(error);
}

static lq_status describe(lq_rows *rows, parquet *p, shard *file, lq_error *error) {
    TRY(open_file(p, file->path, &file->facts, error));
    buffer sql = {0};
    const span *cells = NULL;
    buffer_append_string(&sql, "SELECT column_name, column_type, (count(*) OVER ())::VARCHAR "
                               "FROM (DESCRIBE");
    TRY(run_on_file(p, file, &sql, ")", error));
    json *columns = NULL;
    for (int64_t count = 0;; file->columns.count++) {
        TRY(duckdb_next_row(p->database, &cells, error));
        if (!cells) break;
        if (!columns && parse_integer(cells[2], &count))
            file->columns.items = columns = arena_new(&rows->memory, json, (size_t)count);
        json column = {.type = JSON_STRING,
                       .key = {arena_string(&rows->memory, cells[0]), cells[0].size},
                       .string = {arena_string(&rows->memory, cells[1]), cells[1].size}};
        if (!columns || !column.key.data || !column.string.data) return fail_memory(error);
        columns[file->columns.count] = column;
        TRY(add_column(p, column, error));
    }
    buffer_append_string(&sql, "SELECT count(*)::VARCHAR");
    TRY(run_on_file(p, file, &sql, "", error));
    TRY(duckdb_next_row(p->database, &cells, error));
    int64_t count = 0;
    if (cells && parse_integer(cells[0], &count)) p->total_rows += (size_t)count;
    return LQ_OK;
}

static bool has_role(const lq_rows *rows, span name) {
    for (column_role role = 0; role < COLUMN_ROLES; role++)
        if (rows->columns[role] && span_is(name, rows->columns[role])) return true;
    return false;
}

static bool is_spare(const lq_rows *rows, span name) {
    const column_uses *uses = &rows->uses;
    for (size_t i = 0; i < uses->kept_names.count; i++)
        if (span_equal(name, uses->kept_names.items[i])) return false;
    return !uses->keeps_all && !uses->text_template && !has_role(rows, name) &&
           !span_is(name, "messages");
}

/* DuckDB loses parts of a geometry on the way through its text, so it is kept as bytes. */
static bool is_geometry(span type) {
    return span_is(type, "GEOMETRY") ||
           (span_starts_with(type, SPAN("GEOMETRY(")) && span_ends_with(type, SPAN(")")));
}

/* The expression that gives a column as JSON. */
static void append_expression(buffer *sql, const lq_rows *rows, const json *column, size_t place) {
    span type = column->string;
    buffer plain = {0};
    sql_append_type_for_json(&plain, type);
    bool has_bytes = span_find(type, SPAN("BLOB")) != NOT_FOUND || is_geometry(type);
    if (span_is(type, "BLOB") && has_role(rows, column->key)) {
        buffer_printf(sql, "to_json(decode(#%zu))", place); // older writers don't mark their text
    } else if (has_bytes && is_spare(rows, column->key)) {
        buffer_append_string(sql, "NULL"); // pictures and sounds are many times the text's size
    } else if (is_geometry(type)) {
        buffer_printf(sql, "to_json(st_aswkb(#%zu)::VARCHAR)", place);
    } else if (!span_equal(buffer_span(&plain), type)) {
        buffer_printf(sql, "to_json(#%zu::%s)", place, buffer_string(&plain));
    } else if (span_starts_with(type, SPAN("DECIMAL(")) && span_ends_with(type, SPAN(")"))) {
        // to_json would spell 1.10 as 1.1, and below 0.1 as 0.10000000149011612.
        buffer_printf(sql, "regexp_replace(#%zu::VARCHAR, '^(-?)[.]', '\\10.')", place);
    } else if (span_is(type, "FLOAT")) {
        buffer_printf(sql, "if(isfinite(#%zu), #%zu::VARCHAR, to_json(#%zu)::VARCHAR)", place,
                      place, place);
    } else {
        buffer_printf(sql, "to_json(#%zu)", place);
    }
    sql->failed |= plain.failed;
    buffer_free(&plain);
}

static lq_status begin_shard(lq_rows *rows, parquet *p, const shard *file, lq_error *error) {
    struct stat facts;
    TRY(open_file(p, file->path, &facts, error));
    if (file_was_written(&file->facts, &facts)) return fail_changed(error);
    buffer sql = {0};
    for (size_t i = 0; i < file->columns.count; i++) {
        buffer_append_string(&sql, i ? ", " : "SELECT ");
        append_expression(&sql, rows, &file->columns.items[i], i + 1);
        buffer_append_string(&sql, "::VARCHAR");
    }
    return run_on_file(p, file, &sql, "", error);
}

static lq_status read_cells(lq_rows *rows, parquet *p, const span **cells, lq_error *error) {
    const shard *file = &p->shards.items[p->begun - 1];
    if (!p->reading) TRY(begin_shard(rows, p, file, error));
    lq_status status = duckdb_next_row(p->database, cells, error);
    p->reading = *cells;
    struct stat now;
    if ((!p->reading || rows->batch.count == 0) && fstat(p->descriptor, &now) == 0 &&
        file_was_written(&file->facts, &now))
        return fail_changed(error);
    return status;
}

static lq_status in_shard(const parquet *p, const shard *file, lq_status status, lq_error *error) {
    return p->shards.count == 1 ? status : in_context(error, status, "%s", path_name(file->path));
}

static lq_status parquet_read(lq_rows *rows, lq_row *row, lq_error *error) {
    parquet *p = rows->state;
    const span *cells = NULL;
    const shard *file = NULL;
    while (!cells) {
        if (!p->reading && p->begun == p->shards.count) return LQ_OK;
        p->begun += !p->reading;
        file = &p->shards.items[p->begun - 1];
        TRY(in_shard(p, file, read_cells(rows, p, &cells, error), error));
    }
    row->line = ++p->rows_read;
    rows->info.progress = (double)p->rows_read / (double)max_size(p->total_rows, p->rows_read);
    p->object.size = 0;
    buffer_append_byte(&p->object, '{');
    for (size_t i = 0; i < file->columns.count; i++) {
        json_write_key(&p->object, file->columns.items[i].key.data);
        buffer_append(&p->object, cells[i].data ? cells[i] : SPAN("null"));
    }
    buffer_append_byte(&p->object, '}');
    TRY(buffer_status(&p->object, error));
    return jsonl_read_object(rows, buffer_span(&p->object), row, error);
}

static void parquet_close(void *state) {
    parquet *p = state;
    duckdb_stop(p->database);
    if (p->descriptor >= 0) close(p->descriptor);
    array_free(&p->shards);
    array_free(&p->columns);
    buffer_free(&p->object);
}

/* As in a CSV, a column may be named in any case, or by its number. */
static lq_status find_roles(lq_rows *rows, const json *columns, lq_error *error) {
    static const char *const usual[COLUMN_ROLES] = {"text", "text_pair", "label"};
    for (column_role role = 0; role < COLUMN_ROLES; role++) {
        const char *given = rows->columns[role];
        const json *found = NULL;
        if (given) TRY(columns_find(columns, span_from(given), &found, error));
        if (!found) columns_find(columns, span_from(usual[role]), &found, NULL);
        if (!found && rows->task && rows->task->headings[role])
            columns_find(columns, span_from(rows->task->headings[role]), &found, NULL);
        if (found) rows->columns[role] = found->key.data;
    }
    if (rows->columns[COLUMN_TEXT] || rows->uses.text_template ||
        json_member(columns, SPAN("messages")) || json_member(columns, SPAN("input_ids")))
        return LQ_OK;
    lq_error cause;
    columns_find(columns, SPAN("text"), &(const json *){0}, &cause);
    return fail(error, LQ_ERROR_FORMAT, "%s: give `text_column`", cause.message);
}

lq_status parquet_start(lq_rows *rows, const char *const *paths, size_t count, lq_error *error) {
    parquet *p = arena_new(&rows->memory, parquet, 1);
    if (!p) return fail_memory(error);
    p->descriptor = -1;
    rows->state = p;
    rows->read = parquet_read;
    rows->close = parquet_close;
    rows->info.unit = "row";
    TRY(duckdb_start(&p->database, error));
    if (!array_reserve(&p->shards, count)) return fail_memory(error);
    p->shards.count = count;
    for (size_t i = 0; i < count; i++) {
        shard *file = &p->shards.items[i];
        *file = (shard){.path = paths[i]};
        TRY(in_shard(p, file, describe(rows, p, file, error), error));
    }
    json columns = {.type = JSON_OBJECT, .items = p->columns.items, .count = p->columns.count};
    TRY(find_roles(rows, &columns, error));
    for (json *column = p->columns.items; column < p->columns.items + columns.count; column++) {
        // Bytes that are read as text are kept as text.
        if (span_is(column->string, "BLOB") && has_role(rows, column->key))
            column->string = SPAN("VARCHAR");
        if (is_geometry(column->string)) column->string = SPAN("BLOB");
    }
    return columns_declare(rows, &columns, error);
}
