#include "tables/survey.h"

#include "base/file.h"
#include "base/size.h"

#include <stdio.h>
#include <strings.h>
#include <unistd.h>

/* As many columns as a spreadsheet has. An object with more keys than the other is data, such as
 * counts of words, and no record. */
enum { MOST_COLUMNS = 16384, MOST_FIELDS = 64 };

bool same_column_name(span a, span b) {
    return a.size == b.size && strncasecmp(a.data, b.data, a.size) == 0;
}

size_t key_place(const char *keys, span name) {
    for (size_t place = 0; *keys; place++) {
        span key = {keys, strcspn(keys, "|")};
        if (same_column_name(key, name)) return place;
        keys += key.size + (keys[key.size] == '|');
    }
    return NOT_FOUND;
}

lq_status visit_rows(const conversion *job, row_visitor visit, void *context, lq_error *error) {
    int copy = lseek(job->from, 0, SEEK_SET) == 0 ? dup(job->from) : -1;
    FILE *lines = copy < 0 ? NULL : fdopen(copy, "r");
    lq_status status = lines ? LQ_OK : fail_errno(error, job->name);
    arena memory = {0};
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t size = 0; status == LQ_OK && (size = getline(&line, &capacity, lines)) > 0;) {
        const json *row = NULL;
        arena_clear(&memory);
        status = json_parse(&memory, (span){line, (size_t)size}, &row, error);
        if (status == LQ_OK) status = json_expect(row, JSON_OBJECT, "a result", error);
        if (status == LQ_OK) status = visit(context, row, (size_t)size, error);
    }
    if (status == LQ_OK && !feof(lines)) status = fail_errno(error, job->name);
    free(line);
    arena_free(&memory);
    if (lines)
        fclose(lines);
    else if (copy >= 0)
        close(copy);
    return status;
}

static void free_parts(shape *whole) {
    for (size_t i = 0; i < whole->parts.count; i++) free_parts(&whole->parts.items[i]);
    array_free(&whole->parts);
}

/* The part of this name, which is added if it is new. NULL if memory ran out. */
static shape *find_part(arena *memory, shape *whole, span name, size_t likeliest) {
    shape *parts = whole->parts.items;
    if (likeliest < whole->parts.count && span_equal(parts[likeliest].name, name))
        return &parts[likeliest];
    for (size_t i = 0; i < whole->parts.count; i++)
        if (span_equal(parts[i].name, name)) return &parts[i];
    name.data = arena_string(memory, name);
    if (!name.data || !array_push(&whole->parts, (shape){.name = name})) return NULL;
    return &whole->parts.items[whole->parts.count - 1];
}

/* A whole number that neither 64 bits nor a double can hold stays as it is spelt. */
static json_type type_of(const json *value) {
    bool huge = value->type == JSON_REAL && value->spelling && !strpbrk(value->spelling, ".eE");
    return huge ? JSON_STRING : value->type;
}

static bool is_number(json_type type) {
    return type == JSON_INTEGER || type == JSON_REAL;
}

/* False if memory ran out. */
static bool widen(arena *memory, shape *known, const json *value) {
    json_type type = type_of(value);
    if (type == JSON_NULL) return true;
    if (known->type == JSON_NULL) known->type = type;
    if (known->type != type)
        known->type = is_number(known->type) && is_number(type) ? JSON_REAL : JSON_STRING;
    for (size_t i = 0; known->type >= JSON_ARRAY && i < value->count; i++) {
        bool named = type == JSON_OBJECT;
        shape *part =
            find_part(memory, known, named ? value->items[i].key : SPAN(""), named ? i : 0);
        if (!part || !widen(memory, part, &value->items[i])) return false;
        if (known->parts.count > MOST_FIELDS) known->type = JSON_STRING;
    }
    return true;
}

static lq_status note_row(void *context, const json *row, size_t bytes, lq_error *error) {
    survey *found = context;
    found->rows++;
    found->bytes += bytes;
    found->longest_line = max_size(found->longest_line, bytes);
    for (size_t i = 0; i < row->count; i++) {
        shape *column = find_part(&found->memory, &found->table, row->items[i].key, i);
        if (!column || !widen(&found->memory, column, &row->items[i])) return fail_memory(error);
        if (found->table.parts.count > MOST_COLUMNS)
            return fail(error, LQ_ERROR_FORMAT, "the table is past the limit of %d columns",
                        MOST_COLUMNS);
    }
    return LQ_OK;
}

/* Rows may have brought their keys in any order. */
static void put_results_last(shape *table, const char *keys) {
    shape *columns = table->parts.items;
    for (size_t i = 1; i < table->parts.count; i++) {
        shape moved = columns[i];
        size_t rank = key_place(keys, moved.name) + 1, at = i; // 0 for the input's
        for (; at && key_place(keys, columns[at - 1].name) + 1 > rank; at--)
            columns[at] = columns[at - 1];
        columns[at] = moved;
    }
}

lq_status survey_lines(const conversion *job, survey *found, lq_error *error) {
    *found = (survey){0};
    const json *kept = job->plan.kept;
    for (size_t i = 0; kept && i < kept->count; i++)
        if (!find_part(&found->memory, &found->table, kept->items[i].key, i))
            return fail_memory(error);
    TRY(visit_rows(job, note_row, found, error));
    // With no rows, it still has a result's column: readers refuse a table that has none.
    const char *keys = job->plan.result_keys;
    if (!found->rows &&
        !find_part(&found->memory, &found->table, (span){keys, strcspn(keys, "|")}, 0))
        return fail_memory(error);
    put_results_last(&found->table, keys);
    return LQ_OK;
}

void survey_free(survey *found) {
    free_parts(&found->table);
    arena_free(&found->memory);
}
