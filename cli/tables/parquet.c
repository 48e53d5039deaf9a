/* DuckDB reads the lines and writes the file. It is told every column's type, since it would
 * otherwise take texts such as 007 or 2024-01-02 for what they look like. */
#include "tables/survey.h"

#include "base/duckdb.h"
#include "base/size.h"

/* A group of rows is held whole while it is written. */
enum { GROUP_BYTES = 16 << 20, FEWEST_GROUP_ROWS = 2048, MOST_GROUP_ROWS = 122880 };
enum { SMALLEST_LINE_LIMIT = 1 << 20 };

/* Whether DuckDB can take the members as the fields of a struct. */
static bool has_field_names(const shape *object) {
    for (size_t i = 0; i < object->parts.count; i++) {
        span name = object->parts.items[i].name;
        if (!name.size || strlen(name.data) < name.size) return false;
        for (size_t j = 0; j < i; j++)
            if (same_column_name(name, object->parts.items[j].name)) return false;
    }
    return object->parts.count;
}

/* Any value can be a VARCHAR, as its JSON. */
static void append_type(buffer *type, const shape *values, const char *real) {
    if (values->type == JSON_ARRAY) {
        append_type(type, values->parts.count ? values->parts.items : &(shape){0}, real);
        buffer_append_string(type, "[]");
    } else if (values->type == JSON_OBJECT && has_field_names(values)) {
        for (size_t i = 0; i < values->parts.count; i++) {
            buffer_append_string(type, i ? ", " : "STRUCT(");
            sql_append_quoted(type, '"', values->parts.items[i].name);
            buffer_append_byte(type, ' ');
            append_type(type, &values->parts.items[i], real);
        }
        buffer_append_byte(type, ')');
    } else {
        buffer_append_string(type, values->type == JSON_BOOL      ? "BOOLEAN"
                                   : values->type == JSON_INTEGER ? "BIGINT"
                                   : values->type == JSON_REAL    ? real
                                                                  : "VARCHAR");
    }
}

static void append_column(buffer *sql, const table_plan *plan, const shape *column) {
    sql_append_quoted(sql, '"', column->name);
    buffer_append_string(sql, " := ");
    const json *known = json_member(plan->kept, column->name);
    bool is_result = key_place(plan->result_keys, column->name) != NOT_FOUND;
    buffer type = {0};
    if (json_is(known, JSON_STRING))
        sql_append_type_for_json(&type, known->string);
    else
        append_type(&type, column, is_result ? "FLOAT" : "DOUBLE");
    sql_append_quoted(sql, '\'', buffer_span(&type));
    sql->failed |= type.failed;
    buffer_free(&type);
}

static lq_status copy_lines(const conversion *job, const survey *found, duckdb *database,
                            lq_error *error) {
    if (!has_field_names(&found->table))
        return fail(error, LQ_ERROR_FORMAT,
                    "in Parquet, every column needs a name that differs from the others in more "
                    "than case: choose among the input's keys with --keep-columns");
    buffer sql = {0};
    for (size_t i = 0; i < found->table.parts.count; i++) {
        span name = found->table.parts.items[i].name;
        const json *known = json_member(job->plan.kept, name);
        buffer_printf(&sql, "%s#%zu", i ? ", " : "COPY (SELECT ", i + 1);
        if (json_is(known, JSON_STRING)) buffer_printf(&sql, "::%s", known->string.data);
        buffer_append_string(&sql, " AS ");
        sql_append_quoted(&sql, '"', name);
    }
    buffer_printf(&sql,
                  " FROM read_json('/dev/fd/%d', format = 'newline_delimited', "
                  "maximum_object_size = %zu, columns = struct_pack(",
                  job->from, max_size(found->longest_line, SMALLEST_LINE_LIMIT));
    for (size_t i = 0; i < found->table.parts.count; i++) {
        if (i) buffer_append_string(&sql, ", ");
        append_column(&sql, &job->plan, &found->table.parts.items[i]);
    }
    size_t rows = GROUP_BYTES / (1 + found->bytes / max_size(found->rows, 1));
    buffer_printf(&sql,
                  "))) TO '/dev/fd/%d' (FORMAT parquet, USE_TMP_FILE false, ROW_GROUP_SIZE %zu)",
                  job->to, min_size(max_size(rows, FEWEST_GROUP_ROWS), MOST_GROUP_ROWS));
    return duckdb_run(database, &sql, job->name, error);
}

lq_status convert_to_parquet(const conversion *job, lq_error *error) {
    survey found;
    duckdb *database = NULL;
    lq_status status = survey_lines(job, &found, error);
    if (status == LQ_OK) status = duckdb_start(&database, error);
    if (status == LQ_OK) status = copy_lines(job, &found, database, error);
    duckdb_stop(database);
    survey_free(&found);
    return status;
}
