#include "io/results.h"

#include "bulk/ranks.h"
#include "io/input.h"
#include "io/report.h"
#include "tables/tables.h"

#include "base/duckdb.h"
#include "base/file.h"

#include <strings.h>

typedef enum result_format { UNSAID, TEXT, JSONL, CSV, TSV, PARQUET } result_format;

static struct {
    result_format format;
    bool gzipped;
    const char *keys;
    table_plan plan;
} results;

static bool take_ending(span *name, const char *ending) {
    size_t size = strlen(ending);
    if (name->size < size || strncasecmp(name->data + name->size - size, ending, size) != 0)
        return false;
    name->size -= size;
    return true;
}

void results_choose_compression(void) {
    span name = span_from(output_settings.path);
    results.gzipped = take_ending(&name, ".gz");
}

static result_format format_by_name(void) {
    span name = span_from(output_settings.path);
    take_ending(&name, ".gz");
    return take_ending(&name, ".jsonl")     ? JSONL
           : take_ending(&name, ".parquet") ? PARQUET
           : take_ending(&name, ".csv")     ? CSV
           : take_ending(&name, ".tsv")     ? TSV
                                            : UNSAID;
}

static result_format implied_format(void) {
    bool keeps = input_settings.reader.keep_columns;
    result_format named = format_by_name();
    // Release 0.1 wrote its lines into a file of such a name, and scripts may count on that.
    if ((named == CSV || named == TSV) && !keeps) {
        if (ranks_is_first())
            report("loquo: %s will hold plain lines: for a table with a header, give "
                   "--output-format %s or --keep-columns all",
                   output_settings.path, named == CSV ? "csv" : "tsv");
        named = UNSAID;
    }
    return named ? named : keeps || output_settings.json ? JSONL : TEXT;
}

static lq_status check_parquet(lq_error *error) {
    if (results.gzipped)
        return fail(error, LQ_ERROR_ARGUMENT, "Parquet is compressed already: leave out the .gz");
    if (!ranks_is_first()) return LQ_OK;
    duckdb *database = NULL; // a lack of it must not show only after the last row
    TRY(duckdb_start(&database, error));
    duckdb_stop(database);
    return LQ_OK;
}

static lq_status choose_format(invocation *call, lq_error *error) {
    if (results.format && results.format != JSONL && output_settings.json)
        return fail(error, LQ_ERROR_ARGUMENT, "--json can't go with another --output-format");
    if (results.format == TEXT && input_settings.reader.keep_columns)
        return fail(error, LQ_ERROR_ARGUMENT, "--keep-columns can't go with --output-format text");
    results_choose_compression();
    if (!results.format) results.format = implied_format();
    if (results.format == PARQUET) TRY(check_parquet(error));
    if (results.format == TEXT || output_settings.json) return LQ_OK;
    // As if it were given, so that no journal of plain lines is taken for this job's.
    output_settings.json = true;
    given_option implied = {.entry = option_find(&output_options, SPAN("json"))};
    return array_push(&call->given, implied) ? LQ_OK : fail_memory(error);
}

const option_group result_options = {
    .title = "Output",
    .options =
        (const option[]){
            {"output-format", "text|jsonl|csv|tsv|parquet",
             "default: text, or by an --output that ends in .jsonl or .parquet",
             .choice = &results.format, .min = TEXT},
            {"keep-columns", "all|A,B", "copy these columns or keys of the input into each result",
             .string = &input_settings.reader.keep_columns},
            {0},
        },
    .brings = &output_options,
    .settle = choose_format,
};

bool results_are_table(void) {
    return results.format >= CSV;
}

static bool has_name(const json *object, span name) {
    for (size_t i = 0; i < object->count; i++)
        if (same_column_name(object->items[i].key, name)) return true;
    return false;
}

/* A result's keys mean the same in every job, so it is the input's column that gives way. */
static void write_kept_key(const json *kept, span name, buffer *out) {
    if (key_place(results.keys, name) == NOT_FOUND) {
        json_write_span_key(out, name);
        return;
    }
    buffer other = {0};
    for (size_t times = 1; !other.size || has_name(kept, buffer_span(&other)); times++) {
        other.size = 0;
        for (size_t i = 0; i < times; i++) buffer_append_string(&other, "input_");
        buffer_append(&other, name);
        if (other.failed) break;
    }
    json_write_span_key(out, buffer_span(&other));
    out->failed |= other.failed;
    buffer_free(&other);
}

void results_write_input(const json *row, const json *kept, buffer *out) {
    const json *id = json_member(row, SPAN("id"));
    if (id && !(kept && has_name(kept, id->key))) {
        json_write_key(out, "id");
        json_write(out, id);
    }
    for (size_t i = 0; kept && i < kept->count; i++) {
        write_kept_key(kept, kept->items[i].key, out);
        json_write(out, &kept->items[i]);
    }
}

static lq_status plan_kept_columns(arena *memory, span columns, lq_error *error) {
    const json *kept = NULL;
    TRY(json_parse(memory, columns, &kept, error));
    buffer text = {0};
    buffer_append_byte(&text, '{');
    results_write_input(NULL, kept, &text);
    buffer_append_byte(&text, '}');
    lq_status status = buffer_status(&text, error);
    if (status == LQ_OK) status = json_parse(memory, buffer_span(&text), &results.plan.kept, error);
    buffer_free(&text);
    TRY(status);
    for (size_t i = 0; i < kept->count && ranks_is_first(); i++) {
        span before = kept->items[i].key, after = results.plan.kept->items[i].key;
        if (!span_equal(before, after))
            report("loquo: the column \"%s\" is kept as \"%s\", since results have that name",
                   before.data, after.data);
    }
    return LQ_OK;
}

lq_status results_begin(invocation *call, const char *keys, lq_rows *rows, lq_error *error) {
    if (!keys && input_settings.reader.keep_columns)
        return fail(error, LQ_ERROR_ARGUMENT, "--keep-columns needs a result for each row");
    const lq_rows_info *info = lq_rows_get_info(rows);
    results.keys = arena_printf(&call->memory, "%s|error", keys ? keys : "error");
    if (!results.keys) return fail_memory(error);
    results.plan = (table_plan){.result_keys = results.keys, .marked = !info->plain_utf8};
    if (!info->kept_columns.data) return LQ_OK;
    return plan_kept_columns(&call->memory, info->kept_columns, error);
}

bool results_are_converted(void) {
    return results_are_table() || results.gzipped;
}

lq_status results_hold(output *out, lq_error *error) {
    TRY(output_hold(output_settings.path, out, error));
    if (results.format == PARQUET && !out->target)
        return fail(error, LQ_ERROR_ARGUMENT, "Parquet needs results that go to --output FILE");
    return results_are_converted() ? output_begin_draft(out, error) : LQ_OK;
}

lq_status results_convert(output *out, lq_error *error) {
    if (!results_are_converted()) return LQ_OK;
    TRY(output_end_draft(out, error));
    conversion job = {.from = out->aside,
                      .to = out->descriptor,
                      .name = out->name,
                      .gzipped = results.gzipped,
                      .plan = results.plan};
    if (!results_are_table()) return convert_unchanged(&job, error);
    if (results.format == PARQUET) return convert_to_parquet(&job, error);
    return convert_to_cells(&job, results.format == CSV ? ',' : '\t', error);
}

lq_status results_and_free(buffer *lines, lq_error *error) {
    output out = {.descriptor = -1};
    lq_status status = buffer_status(lines, error);
    if (status == LQ_OK) status = results_hold(&out, error);
    if (status == LQ_OK) status = output_cut(&out, 0, error);
    if (status == LQ_OK) status = output_write(&out, buffer_span(lines), error);
    if (status == LQ_OK) status = results_convert(&out, error);
    buffer_free(lines);
    return output_close(&out, status, error);
}
