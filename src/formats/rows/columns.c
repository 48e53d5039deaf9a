#include "formats/rows/columns.h"

#include "base/number.h"
#include "formats/rows/reader.h"

static lq_status add_kept_name(column_uses *uses, span name, lq_error *error) {
    for (size_t i = 0; i < uses->kept_names.count; i++)
        if (span_equal(uses->kept_names.items[i], name)) return LQ_OK;
    return array_push(&uses->kept_names, name) ? LQ_OK : fail_memory(error);
}

static lq_status split_names(lq_rows *rows, const char *list, lq_error *error) {
    const char *rest = arena_string(&rows->memory, span_from(list));
    if (!rest) return fail_memory(error);
    for (size_t size = 0; *rest; rest += size + (rest[size] == ',')) {
        size = strcspn(rest, ",");
        span name = span_trim((span){rest, size});
        if (name.size) TRY(add_kept_name(&rows->uses, name, error));
    }
    if (rows->uses.kept_names.count) return LQ_OK;
    return fail(error, LQ_ERROR_ARGUMENT, "`keep_columns` is all, or names with commas between");
}

/* Writes the kept members of an object. One that it lacks is null. */
static lq_status write_kept(const column_uses *uses, const json *object, arena *memory, span *text,
                            lq_error *error) {
    json kept = {.type = JSON_OBJECT};
    if (uses->keeps_all) return json_to_text(memory, object ? object : &kept, text, error);
    json *members = arena_new(memory, json, uses->kept_names.count);
    if (!members) return fail_memory(error);
    for (kept.items = members; kept.count < uses->kept_names.count; kept.count++) {
        span name = uses->kept_names.items[kept.count];
        const json *member = json_member(object, name);
        members[kept.count] = member ? *member : (json){.type = JSON_NULL, .key = name};
    }
    return json_to_text(memory, &kept, text, error);
}

lq_status columns_start(lq_rows *rows, const lq_rows_options *options, lq_error *error) {
    column_uses *uses = &rows->uses;
    if (options->text_template) {
        if (options->text_column)
            return fail(error, LQ_ERROR_ARGUMENT,
                        "give `text_column` or `text_template`, not both");
        span source = span_from(options->text_template);
        uses->template_source = (span){arena_string(&rows->memory, source), source.size};
        if (!uses->template_source.data) return fail_memory(error);
        lq_error cause;
        lq_status status = jinja_compile(&rows->memory, source, &uses->text_template, &cause);
        if (status == LQ_ERROR_MEMORY) return fail_memory(error);
        if (status != LQ_OK)
            return fail(error, LQ_ERROR_ARGUMENT, "`text_template`: %s", cause.message);
    }
    if (!options->keep_columns) return LQ_OK;
    uses->keeps_all = strcmp(options->keep_columns, "all") == 0;
    if (!uses->keeps_all) TRY(split_names(rows, options->keep_columns, error));
    return write_kept(uses, NULL, &rows->memory, &rows->info.kept_columns, error);
}

void columns_free(column_uses *uses) {
    array_free(&uses->kept_names);
    buffer_free(&uses->scratch);
}

/* A column is also a variable in lower case, with _ for what can't be in a variable's name. */
static char variable_letter(char byte) {
    if (byte >= 'A' && byte <= 'Z') return (char)(byte - 'A' + 'a');
    return (byte >= 'a' && byte <= 'z') || (byte >= '0' && byte <= '9') || byte & 0x80 ? byte : '_';
}

static bool is_in_word(char byte) {
    return byte == '_' || variable_letter(byte) != '_';
}

bool columns_in_template(const column_uses *uses, span name) {
    span source = uses->template_source;
    name = span_trim(name);
    bool in_tag = false;
    for (size_t at = 1; name.size && at + name.size < source.size; at++) {
        span pair = {source.data + at - 1, 2};
        if (span_is(pair, "{{") || span_is(pair, "{%")) in_tag = true;
        if (span_is(pair, "}}") || span_is(pair, "%}")) in_tag = false;
        if (!in_tag || is_in_word(source.data[at - 1]) || is_in_word(source.data[at + name.size]))
            continue;
        bool same = true, as_variable = true;
        for (size_t i = 0; i < name.size && (same || as_variable); i++) {
            same &= source.data[at + i] == name.data[i];
            as_variable &= source.data[at + i] == variable_letter(name.data[i]);
        }
        if (same || as_variable) return true;
    }
    return false;
}

lq_status columns_find(const json *columns, span given, const json **found, lq_error *error) {
    *found = json_member(columns, given);
    for (size_t i = 0; !*found && i < columns->count; i++)
        if (names_match(columns->items[i].key, given)) *found = &columns->items[i];
    int64_t number = -1;
    if (!*found && parse_integer(given, &number) && (uint64_t)number < columns->count)
        *found = &columns->items[number];
    if (*found) return LQ_OK;
    buffer names = {0};
    for (size_t i = 0; i < columns->count && names.size < 300; i++)
        buffer_printf(&names, "%s\"%.*s\"", i ? ", " : "", SPAN_ARGS(columns->items[i].key));
    error_set(error, LQ_ERROR_FORMAT, "there is no column \"%.*s\" among %s", SPAN_ARGS(given),
              buffer_string(&names));
    buffer_free(&names);
    return LQ_ERROR_FORMAT;
}

lq_status columns_declare(lq_rows *rows, const json *columns, lq_error *error) {
    column_uses *uses = &rows->uses;
    if (!rows->info.kept_columns.data) return LQ_OK;
    uses->declared = true;
    size_t given = uses->kept_names.count;
    uses->kept_names.count = 0; // two names may turn out to be one column's
    for (size_t i = 0; i < given; i++) {
        const json *column = NULL;
        TRY(columns_find(columns, uses->kept_names.items[i], &column, error));
        TRY(add_kept_name(uses, column->key, error));
    }
    return write_kept(uses, columns, &rows->memory, &rows->info.kept_columns, error);
}

/* `row`, then each column by its variable's name, then by its own: the last of a name wins. */
static lq_status make_variables(arena *memory, const json *object, json *variables,
                                lq_error *error) {
    size_t count = object->count;
    json *items = arena_new(memory, json, 1 + 2 * count);
    if (!items) return fail_memory(error);
    json *aliases = items + 1, *columns = aliases + count;
    for (size_t i = 0; i < count; i++) {
        columns[i] = object->items[i];
        if (columns[i].type == JSON_NULL) // as an empty cell of a CSV is
            columns[i] = (json){.type = JSON_STRING, .key = columns[i].key, .string = SPAN("")};
        span name = span_trim(columns[i].key);
        char *alias = arena_string(memory, name);
        if (!alias) return fail_memory(error);
        for (size_t at = 0; at < name.size; at++) alias[at] = variable_letter(alias[at]);
        aliases[i] = columns[i];
        aliases[i].key = (span){alias, name.size};
    }
    items[0] = (json){.type = JSON_OBJECT, .key = SPAN("row"), .items = columns, .count = count};
    *variables = (json){.type = JSON_OBJECT, .items = items, .count = 1 + 2 * count};
    return LQ_OK;
}

static lq_status render_text(lq_rows *rows, const json *object, lq_row *row, lq_error *error) {
    buffer *text = &rows->uses.scratch;
    text->size = 0;
    json variables;
    TRY(make_variables(&rows->batch_memory, object, &variables, error));
    TRY(in_context(error, jinja_render_strictly(rows->uses.text_template, &variables, text, error),
                   "`text_template`"));
    return rows_keep_text(rows, buffer_span(text), &row->text, error);
}

lq_status columns_apply(lq_rows *rows, const json *object, lq_row *row, lq_error *error) {
    column_uses *uses = &rows->uses;
    if (rows->info.kept_columns.data)
        TRY(write_kept(uses, object, &rows->batch_memory, &uses->kept, error));
    for (size_t i = 0; !uses->declared && i < uses->kept_names.count; i++)
        if (!json_member(object, uses->kept_names.items[i]))
            return fail(error, LQ_ERROR_INPUT,
                        "the row has no \"%.*s\": `keep_columns` all keeps whatever each row has",
                        SPAN_ARGS(uses->kept_names.items[i]));
    return uses->text_template ? render_text(rows, object, row, error) : LQ_OK;
}
