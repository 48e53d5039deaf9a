/* CSV and TSV: finds the header, the delimiter and the columns, and reads rows from them. */
#include "base/number.h"
#include "base/size.h"
#include "formats/rows/cells.h"
#include "formats/rows/labels.h"
#include "formats/rows/reader.h"
#include "formats/rows/records.h"

enum { MOST_TITLE_LINES = 32 };

static const char delimiters[] = {'\t', ',', ';', '|'};
static const char *const role_names[COLUMN_ROLES] = {"text", "pair", "label"};
static const glue_task usual_layout = {.headings = {"text", "text_pair", "label"}};

typedef struct table {
    records records;
    quoting quotes;
    bool quotes_given;
    size_t columns[COLUMN_ROLES]; // NOT_FOUND for a role that has none

    // The cells of the header, if there is one.
    span *headings;
    size_t heading_count;
    size_t first_columns[COLUMN_ROLES]; // under that header; a later one may move `columns`

    // If columns are wanted by name: those of the first header, and of the latest.
    json first_names;
    json names;
    arena names_memory;
} table;

static size_t filled_cells(const records *record) {
    size_t count = 0;
    for (size_t i = 0; i < record_size(record); i++)
        count += span_trim(record_cell(record, i)).size > 0;
    return count;
}

static size_t find_heading(const records *record, const char *name) {
    size_t found = NOT_FOUND;
    for (size_t i = name ? record_size(record) : 0; i-- > 0;)
        if (span_is(record_cell(record, i), name)) found = i;
    for (size_t i = 0; name && found == NOT_FOUND && i < record_size(record); i++)
        if (names_match(record_cell(record, i), span_from(name))) found = i;
    return found;
}

static size_t column_number(const char *given) {
    int64_t number = -1;
    return parse_integer(span_from(given), &number) && number >= 0 ? (size_t)number : NOT_FOUND;
}

/* Under a template, the first column that it names stands for the text in finding the header. */
static size_t find_in_template(const lq_rows *rows, const records *record) {
    for (size_t i = 0; i < record_size(record); i++)
        if (columns_in_template(&rows->uses, record_cell(record, i))) return i;
    return NOT_FOUND;
}

/* Tries the present record as the header of a layout. The caller's columns overrule its own. */
static bool fit_layout(const lq_rows *rows, table *t, const glue_task *layout, bool labelled) {
    bool named = false;
    for (column_role role = 0; role < COLUMN_ROLES; role++) {
        const char *given = rows->columns[role];
        size_t by_name = role == COLUMN_TEXT && rows->uses.text_template
                             ? find_in_template(rows, &t->records)
                             : find_heading(&t->records, layout->headings[role]);
        size_t column = column_number(given);
        if (column == NOT_FOUND) column = given ? find_heading(&t->records, given) : by_name;
        bool optional = role == COLUMN_LABEL ? !labelled
                                             : role == COLUMN_PAIR && (layout == &usual_layout ||
                                                                       !layout->headings[role]);
        if (column >= record_size(&t->records) && (given || !optional)) return false;
        named |= column != NOT_FOUND && (column == by_name || column_number(given) == NOT_FOUND);
        t->columns[role] = column;
    }
    return named;
}

/* Tries the present record as a header, and notes the task that it belongs to. */
static bool fit_header(lq_rows *rows, table *t) {
    if (rows->task_given) {
        glue_task relabelled = *rows->task; // as the datasets library exports it
        relabelled.headings[COLUMN_LABEL] = "label";
        return fit_layout(rows, t, rows->task, true) || fit_layout(rows, t, &relabelled, true) ||
               fit_layout(rows, t, rows->task, false) || fit_layout(rows, t, &usual_layout, false);
    }
    if (fit_layout(rows, t, &usual_layout, false)) return true;
    for (int labelled = 1; labelled >= 0 && !rows->columns[COLUMN_TEXT]; labelled--)
        for (const glue_task *task = glue_tasks; task->name; task++) {
            if (!fit_layout(rows, t, task, labelled)) continue;
            if (t->columns[COLUMN_LABEL] == NOT_FOUND)
                t->columns[COLUMN_LABEL] = find_heading(&t->records, "label");
            rows->task = task;
            return true;
        }
    return false;
}

/* Reads the record at a place. One that is malformed with this delimiter has no cells. */
static lq_status read_at(table *t, lines_place place, char delimiter, lq_error *error) {
    lines_seek(t->records.source, place);
    t->records.delimiter = delimiter;
    t->records.searched = 0;
    lq_status status = records_next(&t->records, error);
    if (status == LQ_ERROR_INPUT) t->records.ends.count = 0;
    return status == LQ_ERROR_INPUT ? LQ_OK : status;
}

static size_t columns_found(const table *t) {
    size_t count = 0;
    for (column_role role = 0; role < COLUMN_ROLES; role++) count += t->columns[role] != NOT_FOUND;
    return count;
}

/* Looks for the header below any title, and stops after it. */
static lq_status find_header(lq_rows *rows, table *t, char likeliest, bool *found,
                             lq_error *error) {
    size_t widest_above = 0;
    lines_place place = lines_tell(rows->lines);
    for (size_t skipped = 0; skipped <= MOST_TITLE_LINES; skipped++) {
        for (size_t i = 0; i <= sizeof delimiters; i++) {
            TRY(read_at(t, place, i ? delimiters[i - 1] : likeliest, error));
            // With data rows above it, this is no header but a row that holds the word "text".
            *found = fit_header(rows, t) && (columns_found(t) > 1 ||
                                             widest_above < max_size(filled_cells(&t->records), 2));
            if (*found) return LQ_OK;
            if (!rows->task_given) rows->task = NULL;
        }
        TRY(read_at(t, place, likeliest, error));
        if (t->records.line == 0) break;
        widest_above = max_size(widest_above, filled_cells(&t->records));
        place = lines_tell(rows->lines);
    }
    return LQ_OK;
}

static size_t cells_needed(const table *t) {
    size_t needed = 0;
    for (column_role role = 0; role < COLUMN_ROLES; role++)
        if (t->columns[role] != NOT_FOUND) needed = max_size(needed, t->columns[role] + 1);
    return needed;
}

/* With no header to go by, a TSV's quotes enclose its cells only if they enclose all. */
static lq_status read_row_at(table *t, lines_place place, char delimiter, lq_error *error) {
    records *record = &t->records;
    record->quotes = t->quotes;
    TRY(read_at(t, place, delimiter, error));
    if (t->quotes_given || delimiter != '\t' || record->quoted >= max_size(record_size(record), 2))
        return LQ_OK;
    record->quotes = QUOTES_PLAIN;
    return read_at(t, place, delimiter, error);
}

/* Reads the first record that is not blank, with a delimiter that gives it enough cells. */
static lq_status read_first(table *t, lines_place *place, char likeliest, size_t needed,
                            lq_error *error) {
    for (;; *place = lines_tell(t->records.source)) {
        TRY(read_row_at(t, *place, likeliest, error));
        if (t->records.line == 0) return LQ_OK;
        if (filled_cells(&t->records) || record_size(&t->records) == 0) break;
    }
    for (size_t i = 0; i <= sizeof delimiters && record_size(&t->records) < needed; i++)
        TRY(read_row_at(t, *place, i < sizeof delimiters ? delimiters[i] : likeliest, error));
    return LQ_OK;
}

/* CoLA has no header, but its third column of stars and question marks gives it away. */
static bool looks_like_cola(const records *record, const glue_task *cola) {
    if (record_size(record) < cola->width || !label_fits(cola, record_cell(record, 1)))
        return false;
    span mark = record_cell(record, 2);
    bool marked = span_starts_with(mark, SPAN("*")) || span_starts_with(mark, SPAN("?"));
    return (marked || (mark.size == 0 && record_cell(record, 1).data[0] == '1')) &&
           filled_cells(record) == cola->width - !marked;
}

/* If the table is CoLA's, notes the task and moves the place past any title. */
static lq_status find_cola(lq_rows *rows, table *t, lines_place *place, char likeliest,
                           lq_error *error) {
    const glue_task *cola = NULL;
    TRY(glue_find("cola", &cola, error));
    if (rows->columns[COLUMN_TEXT] || rows->uses.text_template ||
        (rows->task && rows->task != cola))
        return LQ_OK;
    lines_place first = *place;
    for (size_t skipped = 0; skipped <= MOST_TITLE_LINES; skipped++) {
        TRY(read_first(t, &first, likeliest, cola->width, error));
        if (t->records.line == 0 || filled_cells(&t->records) > 1) break;
        first = lines_tell(rows->lines);
    }
    if (looks_like_cola(&t->records, cola)) rows->task = cola;
    if (rows->task && t->records.line) *place = first;
    return LQ_OK;
}

static lq_status refuse_header(const lq_rows *rows, const records *record, lq_error *error) {
    column_role role = COLUMN_TEXT;
    for (column_role other = COLUMN_ROLES; other-- > 0;)
        if (rows->columns[other] && find_heading(record, rows->columns[other]) == NOT_FOUND &&
            column_number(rows->columns[other]) >= record_size(record))
            role = other;
    buffer cells = {0};
    for (size_t i = 0; i < record_size(record) && cells.size < 300; i++)
        buffer_printf(&cells, "%s\"%.*s\"", i ? ", " : "", SPAN_ARGS(record_cell(record, i)));
    if (rows->columns[role])
        error_set(error, LQ_ERROR_FORMAT, "line %zu: there is no column \"%s\" among %s",
                  record->line, rows->columns[role], buffer_string(&cells));
    else if (rows->uses.text_template)
        error_set(error, LQ_ERROR_FORMAT, "line %zu: `text_template` names no column among %s",
                  record->line, buffer_string(&cells));
    else
        error_set(error, LQ_ERROR_FORMAT,
                  "line %zu: found no %s column%s among %s: give `text_column` or %s", record->line,
                  rows->task ? rows->task->name : role_names[role], rows->task ? "s" : "",
                  buffer_string(&cells), rows->task ? "another `task`" : "`task`");
    buffer_free(&cells);
    return LQ_ERROR_FORMAT;
}

/* Takes the columns by number: the caller's or the task's. False if some have none. */
static bool number_columns(const lq_rows *rows, table *t, bool no_header) {
    bool numbered = true;
    for (column_role role = 0; role < COLUMN_ROLES; role++) {
        const char *given = rows->columns[role];
        bool from_task = !given && rows->task && !rows->columns[COLUMN_TEXT];
        t->columns[role] = from_task ? rows->task->columns[role] : column_number(given);
        numbered &= !given || t->columns[role] != NOT_FOUND;
    }
    if (no_header && t->columns[COLUMN_TEXT] == NOT_FOUND) t->columns[COLUMN_TEXT] = 0;
    return numbered && t->columns[COLUMN_TEXT] != NOT_FOUND;
}

/* For a table whose header names no column that we know, if it has one. Stops before the rows. */
static lq_status find_first_row(lq_rows *rows, table *t, lines_place place, char likeliest,
                                bool no_header, bool *has_header, lq_error *error) {
    records *record = &t->records;
    TRY(find_cola(rows, t, &place, likeliest, error));
    bool numbered = number_columns(rows, t, no_header);
    TRY(read_first(t, &place, likeliest, max_size(cells_needed(t), numbered ? 1 : 2), error));
    if (record->line == 0) return LQ_OK;
    bool by_task = rows->task && !rows->columns[COLUMN_TEXT];
    if (!numbered || (rows->uses.text_template && !no_header) ||
        record_size(record) < cells_needed(t) ||
        (by_task && filled_cells(record) > rows->task->width))
        return refuse_header(rows, record, error);

    size_t label = t->columns[COLUMN_LABEL];
    bool is_row = no_header || (by_task && rows->task->headless) ||
                  (label != NOT_FOUND && label_fits(rows->task, record_cell(record, label)));
    *has_header = !is_row;
    if (is_row) lines_seek(rows->lines, place);
    if (is_row || by_task) return LQ_OK;
    return fail(error, LQ_ERROR_FORMAT,
                "line %zu may be a header or a row: name the columns as the header does, or give "
                "`no_header`",
                record->line);
}

/* The header shows how wide the rows are, and whether they are written as `id, text, label`. */
static void shape_by_header(records *record) {
    record->width = record_size(record);
    record->spaced = record->delimiter != '\t' && record->spaces == record->width - 1;
}

static lq_status keep_headings(lq_rows *rows, table *t, lq_error *error) {
    t->heading_count = record_size(&t->records);
    t->headings = arena_new(&rows->memory, span, t->heading_count);
    if (!t->headings) return fail_memory(error);
    for (size_t i = 0; i < t->heading_count; i++) {
        span cell = record_cell(&t->records, i);
        t->headings[i] = (span){arena_string(&rows->memory, cell), cell.size};
        if (!t->headings[i].data) return fail_memory(error);
    }
    memcpy(t->first_columns, t->columns, sizeof t->columns);
    shape_by_header(&t->records);
    return LQ_OK;
}

/* Where the present record has the heading of the header's column. */
static size_t find_again(const table *t, size_t column) {
    bool named = column < t->heading_count && span_trim(t->headings[column]).size;
    return named ? find_heading(&t->records, t->headings[column].data) : NOT_FOUND;
}

/* One cell that matches a heading may be chance, but two are not, nor one where a file begins. */
static bool is_header_again(const table *t) {
    const records *record = &t->records;
    bool has_text = find_again(t, t->first_columns[COLUMN_TEXT]) != NOT_FOUND;
    size_t label = t->columns[COLUMN_LABEL];
    bool has_label = label != NOT_FOUND && find_again(t, t->first_columns[COLUMN_LABEL]) == label;
    if (!has_text && !has_label && !record->marked) return false;
    size_t matches = 0;
    for (size_t i = 0; i < t->heading_count; i++) matches += find_again(t, i) != NOT_FOUND;
    return matches >= (record->marked ? 1 : 2);
}

/* A column of both files keeps the name that the first gave it, however it is spelt now. */
static lq_status follow_names(lq_rows *rows, table *t, lq_error *error) {
    size_t count = record_size(&t->records);
    span *known = arena_new(&rows->batch_memory, span, count);
    if (!known) return fail_memory(error);
    for (size_t i = 0; i < t->heading_count; i++) {
        bool stayed = i < count && names_match(t->headings[i], record_cell(&t->records, i));
        size_t place = stayed ? i : find_again(t, i);
        if (place != NOT_FOUND && !known[place].data) known[place] = t->first_names.items[i].key;
    }
    arena_clear(&t->names_memory);
    return cells_name(&t->names_memory, &t->records, true, known, &t->names, error);
}

/* The joined file may have its columns in another order, or others among them. */
static lq_status follow_header(lq_rows *rows, table *t, lq_error *error) {
    if (columns_wanted(&rows->uses)) TRY(follow_names(rows, t, error));
    for (column_role role = 0; role < COLUMN_ROLES; role++) {
        size_t first = t->first_columns[role];
        if (first >= t->heading_count || !span_trim(t->headings[first]).size) continue;
        t->columns[role] = find_again(t, first);
        if (t->columns[role] == NOT_FOUND)
            return fail(error, LQ_ERROR_FORMAT,
                        "line %zu is another header, which has no column \"%.*s\"", t->records.line,
                        SPAN_ARGS(t->headings[first]));
    }
    shape_by_header(&t->records);
    return LQ_OK;
}

/* The next record that is neither blank nor the header again, as where files were joined. */
static lq_status next_record(lq_rows *rows, table *t, lq_row *row, lq_error *error) {
    records *record = &t->records;
    for (;;) {
        lines_release(record->source);
        lq_status status = records_next(record, error);
        row->line = record->line;
        if (status != LQ_OK || record->line == 0) return status;
        if (t->heading_count && is_header_again(t)) {
            TRY(follow_header(rows, t, error));
            continue;
        }
        span cells = buffer_span(&record->bytes);
        if (t->heading_count == 1 && cells.size && span_equal(cells, t->headings[0]))
            return fail(error, LQ_ERROR_INPUT,
                        "this may be the header again or a row: remove the line, or give the "
                        "column another name");
        if (record->width == 1 && record->quoted) return LQ_OK; // how an empty text is written
        if (span_trim(cells).size) return LQ_OK;
    }
}

static lq_status table_read(lq_rows *rows, lq_row *row, lq_error *error) {
    table *t = rows->state;
    const records *record = &t->records;
    TRY(next_record(rows, t, row, error));
    if (row->line == 0) return LQ_OK;
    if (record_size(record) < cells_needed(t))
        return fail(error, LQ_ERROR_INPUT,
                    "the row is short: it has %zu of the table's %zu columns", record_size(record),
                    record->width);
    for (size_t i = record->width; i < record_size(record); i++)
        if (span_trim(record_cell(record, i)).size)
            return fail(error, LQ_ERROR_INPUT,
                        "the row has %zu cells, but the table has %zu columns: a text that holds "
                        "the delimiter must be quoted",
                        record_size(record), record->width);
    span *fields[COLUMN_ROLES] = {&row->text, &row->text_pair, &row->label};
    for (column_role role = 0; role < COLUMN_ROLES; role++)
        if (t->columns[role] != NOT_FOUND)
            TRY(rows_keep_text(rows, record_cell(record, t->columns[role]), fields[role], error));
    if (columns_wanted(&rows->uses)) {
        json cells;
        TRY(cells_read(rows, record, &t->names, &cells, error));
        TRY(columns_apply(rows, &cells, row, error));
    }
    if (row->text.size == 0 && !rows->info.textless_line && filled_cells(record))
        rows->info.textless_line = row->line;
    return LQ_OK;
}

static void table_close(void *state) {
    table *t = state;
    records_free(&t->records);
    arena_free(&t->names_memory);
}

static lq_status parse_quoting(const char *name, quoting *quotes, lq_error *error) {
    *quotes = name && strcmp(name, "plain") == 0 ? QUOTES_PLAIN : QUOTES_CSV;
    if (!name || *quotes == QUOTES_PLAIN || strcmp(name, "csv") == 0) return LQ_OK;
    return fail(error, LQ_ERROR_ARGUMENT, "`quotes` is csv or plain, not \"%s\"", name);
}

lq_status table_start(lq_rows *rows, const lq_rows_options *options, char delimiter,
                      lq_error *error) {
    table *t = arena_new(&rows->memory, table, 1);
    if (!t) return fail_memory(error);
    rows->state = t;
    rows->read = table_read;
    rows->close = table_close;
    records *record = &t->records;
    record->source = rows->lines;
    TRY(parse_quoting(options->quotes, &t->quotes, error));
    t->quotes_given = options->quotes;
    record->quotes = t->quotes;

    lines_place start = lines_tell(rows->lines);
    bool has_header = false;
    if (!options->no_header) TRY(find_header(rows, t, delimiter, &has_header, error));
    if (!has_header)
        TRY(find_first_row(rows, t, start, delimiter, options->no_header, &has_header, error));
    record->width = record_size(record);
    if (has_header) TRY(keep_headings(rows, t, error));
    bool unquoted_tsv = !options->quotes && record->delimiter == '\t' && !record->quoted;
    record->quotes = !unquoted_tsv ? t->quotes : rows->task ? QUOTES_PLAIN : QUOTES_EITHER;
    record->searched = 0;
    rows->decimal_commas = record->delimiter == ';';
    if (!columns_wanted(&rows->uses) || record->line == 0) return LQ_OK;
    TRY(cells_name(&rows->memory, record, has_header, NULL, &t->first_names, error));
    t->names = t->first_names;
    return columns_declare(rows, &t->names, error);
}
