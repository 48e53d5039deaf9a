#include "base/duckdb.h"

#include "base/array.h"
#include "base/dynamic.h"
#include "base/number.h"
#include "base/size.h"

#include <float.h>
#include <pthread.h>

#define VARIABLE "LOQUO_DUCKDB"

/* The two structs of its interface that are not opaque. */
typedef struct duck_result {
    void *words[6];
} duck_result;
typedef struct duck_string {
    uint32_t size;
    char inside[12];
} duck_string;

/* A function that gives an int gives 0 for success. */
#define FUNCTIONS(X)                                          \
    X(const char *, library_version, void)                    \
    X(int, create_config, void **)                            \
    X(int, set_config, void *, const char *, const char *)    \
    X(void, destroy_config, void **)                          \
    X(int, open_ext, const char *, void **, void *, char **)  \
    X(void, close, void **)                                   \
    X(int, connect, void *, void **)                          \
    X(void, disconnect, void **)                              \
    X(void, free, void *)                                     \
    X(int, prepare, void *, const char *, void **)            \
    X(const char *, prepare_error, void *)                    \
    X(void, destroy_prepare, void **)                         \
    X(int, execute_prepared_streaming, void *, duck_result *) \
    X(const char *, result_error, duck_result *)              \
    X(uint64_t, column_count, duck_result *)                  \
    X(void, destroy_result, duck_result *)                    \
    X(void *, fetch_chunk, duck_result)                       \
    X(uint64_t, data_chunk_get_size, void *)                  \
    X(void *, data_chunk_get_vector, void *, uint64_t)        \
    X(void, destroy_data_chunk, void **)                      \
    X(void *, vector_get_data, void *)                        \
    X(uint64_t *, vector_get_validity, void *)                \
    X(const char *, string_t_data, duck_string *)

#define POINTER(result, name, ...) result (*name)(__VA_ARGS__);
static struct { FUNCTIONS(POINTER) } duck;

struct duckdb {
    void *instance;
    void *connection;
    const char *name;
    void *statement;
    duck_result result;
    void *chunk;
    size_t chunk_rows;
    size_t next_row;
    ARRAY(span) cells;
};

static lq_status load_library(lq_error *error) {
#define SYMBOL(result, name, ...) {"duckdb_" #name, &duck.name},
    const dynamic_symbol symbols[] = {FUNCTIONS(SYMBOL)};
    const char *named = secure_getenv(VARIABLE);
    const char *library = named && *named ? named : "libduckdb.so";
    lq_error cause;
    if (dynamic_load_apart(library, "Parquet", symbols, COUNT_OF(symbols), &cause) == LQ_OK) {
        if (strverscmp(duck.library_version(), "v1.4") >= 0) return LQ_OK;
        error_set(&cause, LQ_ERROR_UNSUPPORTED, "Parquet needs a later DuckDB than %s",
                  duck.library_version());
    }
    return fail(error, LQ_ERROR_UNSUPPORTED,
                "%s. Install DuckDB's C library, 1.4 or later, from duckdb.org or with `conda "
                "install -c conda-forge libduckdb`, and set " VARIABLE " to its libduckdb.so",
                cause.message);
}

static lq_status load(lq_error *error) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool loaded;
    pthread_mutex_lock(&lock);
    lq_status status = loaded ? LQ_OK : load_library(error);
    loaded = status == LQ_OK;
    pthread_mutex_unlock(&lock);
    return status;
}

/* Later lines quote the statement, which means nothing to a user. */
static lq_status fail_saying(const duckdb *database, const char *message, lq_error *error) {
    if (!message || span_starts_with(span_from(message), SPAN("Out of Memory")))
        return fail_memory(error);
    span text = {message, strcspn(message, "\n")};
    lq_status status = span_starts_with(text, SPAN("IO Error")) ? LQ_ERROR_IO : LQ_ERROR_FORMAT;
    size_t file = span_find(text, SPAN("/dev/fd/"));
    if (file == NOT_FOUND) return fail(error, status, "DuckDB: %.*s", SPAN_ARGS(text));
    size_t end = file + strlen("/dev/fd/");
    end += strspn(message + end, "0123456789");
    return fail(error, status, "DuckDB: %.*s%s%.*s", (int)file, message, database->name,
                SPAN_ARGS(span_after(text, end)));
}

static lq_status open_instance(duckdb *database, void *config, lq_error *error) {
    static const char *const settings[][2] = {
        {"autoinstall_known_extensions", "false"},
        {"autoload_known_extensions", "false"},
        {"threads", "1"},
        {"temp_directory", ""},
        {"enable_external_file_cache", "false"}, // it would keep all that has been read
    };
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        if (duck.set_config(config, settings[i][0], settings[i][1]))
            return fail(error, LQ_ERROR_UNSUPPORTED, "DuckDB %s has no setting %s",
                        duck.library_version(), settings[i][0]);
    char *message = NULL;
    lq_status status = LQ_OK;
    if (duck.open_ext(NULL, &database->instance, config, &message) ||
        duck.connect(database->instance, &database->connection))
        status = fail_saying(database, message, error);
    duck.free(message);
    return status;
}

lq_status duckdb_start(duckdb **database, lq_error *error) {
    *database = NULL;
    TRY(load(error));
    duckdb *opened = calloc(1, sizeof *opened);
    if (!opened) return fail_memory(error);
    void *config = NULL;
    lq_status status =
        duck.create_config(&config) ? fail_memory(error) : open_instance(opened, config, error);
    duck.destroy_config(&config);
    // Moments are spelt alike on every machine, and GeoParquet's geometries stay bytes.
    const char *const choices[] = {"TimeZone = 'UTC'", "enable_geoparquet_conversion = false"};
    for (size_t i = 0; status == LQ_OK && i < COUNT_OF(choices); i++) {
        buffer sql = {0};
        buffer_printf(&sql, "SET %s", choices[i]);
        status = duckdb_run(opened, &sql, "", error);
    }
    if (status == LQ_OK)
        *database = opened;
    else
        duckdb_stop(opened);
    return status;
}

static void end_statement(duckdb *database) {
    duck.destroy_data_chunk(&database->chunk);
    duck.destroy_result(&database->result);
    duck.destroy_prepare(&database->statement);
    database->chunk_rows = database->next_row = 0;
}

void duckdb_stop(duckdb *database) {
    if (!database) return;
    end_statement(database);
    duck.disconnect(&database->connection);
    duck.close(&database->instance);
    array_free(&database->cells);
    free(database);
}

static lq_status execute(duckdb *database, buffer *sql, lq_error *error) {
    const char *text = buffer_string(sql);
    TRY(buffer_status(sql, error));
    if (strlen(text) < sql->size)
        return fail(error, LQ_ERROR_FORMAT, "in Parquet, a column's name can't hold a NUL");
    if (duck.prepare(database->connection, text, &database->statement))
        return fail_saying(database, duck.prepare_error(database->statement), error);
    if (duck.execute_prepared_streaming(database->statement, &database->result))
        return fail_saying(database, duck.result_error(&database->result), error);
    database->cells.count = duck.column_count(&database->result);
    return array_reserve(&database->cells, database->cells.count) ? LQ_OK : fail_memory(error);
}

/* A thread that was cancelled inside DuckDB would end the process, so none can be. */
lq_status duckdb_run(duckdb *database, buffer *sql, const char *name, lq_error *error) {
    int cancellation = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    end_statement(database);
    database->name = name;
    lq_status status = execute(database, sql, error);
    pthread_setcancelstate(cancellation, NULL);
    buffer_free(sql);
    return status;
}

static void fetch_chunk(duckdb *database) {
    int cancellation = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    duck.destroy_data_chunk(&database->chunk);
    database->chunk = duck.fetch_chunk(database->result);
    database->chunk_rows = database->chunk ? duck.data_chunk_get_size(database->chunk) : 0;
    database->next_row = 0;
    pthread_setcancelstate(cancellation, NULL);
}

lq_status duckdb_next_row(duckdb *database, const span **cells, lq_error *error) {
    *cells = NULL;
    if (database->next_row == database->chunk_rows) fetch_chunk(database);
    if (!database->chunk_rows) {
        const char *message = duck.result_error(&database->result);
        return message ? fail_saying(database, message, error) : LQ_OK;
    }
    size_t row = database->next_row++;
    for (size_t i = 0; i < database->cells.count; i++) {
        void *vector = duck.data_chunk_get_vector(database->chunk, i);
        const uint64_t *valid = duck.vector_get_validity(vector);
        duck_string *text = (duck_string *)duck.vector_get_data(vector) + row;
        bool is_null = valid && !(valid[row / 64] >> row % 64 & 1);
        database->cells.items[i] =
            is_null ? (span){0} : (span){duck.string_t_data(text), text->size};
    }
    *cells = database->cells.items;
    return LQ_OK;
}

void sql_append_quoted(buffer *sql, char quote, span text) {
    buffer_append_byte(sql, quote);
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == quote) buffer_append_byte(sql, quote);
        buffer_append_byte(sql, text.data[i]);
    }
    buffer_append_byte(sql, quote);
}

/* The length of such a part, if the text begins with one. A field's name has a space after it. */
static size_t spoilt_part(span text) {
    if (span_starts_with(text, SPAN("BLOB")) && (text.size == 4 || strchr("[,)", text.data[4])))
        return strlen("BLOB");
    int64_t digits = 0;
    size_t start = strlen("DECIMAL(");
    bool wide = span_starts_with(text, SPAN("DECIMAL(")) && text.size > start + 2 &&
                parse_integer(span_slice(text, start, start + 2), &digits) && digits > DBL_DIG;
    return wide ? span_find(text, SPAN(")")) + 1 : 0;
}

void sql_append_type_for_json(buffer *sql, span type) {
    bool quoted = false;
    for (size_t at = 0; at < type.size;) {
        quoted ^= type.data[at] == '"';
        bool begins_word = !quoted && (at == 0 || strchr(" (", type.data[at - 1]));
        size_t size = begins_word ? spoilt_part(span_after(type, at)) : 0;
        buffer_append(sql, size ? SPAN("VARCHAR") : span_slice(type, at, at + 1));
        at += max_size(size, 1);
    }
}
