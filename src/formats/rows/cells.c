#include "formats/rows/cells.h"

#include "base/utf8.h"
#include "formats/rows/reader.h"

#include <strings.h>

static bool is_taken(const json *columns, size_t count, span name) {
    for (size_t i = 0; i < count; i++)
        if (columns[i].key.size == name.size && strcasecmp(columns[i].key.data, name.data) == 0)
            return true;
    return false;
}

lq_status cells_name(arena *memory, const records *record, bool is_header, const span *known,
                     json *names, lq_error *error) {
    size_t count = record_size(record);
    json *columns = arena_new(memory, json, count + 1);
    if (!columns) return fail_memory(error);
    for (size_t i = 0; known && i < count; i++) columns[i].key = known[i];
    for (size_t i = 0; i < count; i++) {
        if (columns[i].key.data) continue;
        span cell = is_header ? span_trim(record_cell(record, i)) : SPAN("");
        if (utf8_valid_prefix(cell) < cell.size)
            return fail(error, LQ_ERROR_FORMAT,
                        "line %zu is not UTF-8: name the file's encoding, as in `encoding` "
                        "windows-1252",
                        record->line);
        const char *name = cell.size && *cell.data ? arena_string(memory, cell)
                                                   : arena_printf(memory, "column_%zu", i);
        while (name && is_taken(columns, count, span_from(name)))
            name = arena_printf(memory, "%s_%zu", name, i);
        if (!name) return fail_memory(error);
        columns[i].key = span_from(name);
    }
    *names = (json){.type = JSON_OBJECT, .items = columns, .count = count};
    return LQ_OK;
}

lq_status cells_read(lq_rows *rows, const records *record, const json *names, json *object,
                     lq_error *error) {
    json *cells = arena_new(&rows->batch_memory, json, names->count + 1);
    if (!cells) return fail_memory(error);
    for (size_t i = 0; i < names->count; i++) {
        cells[i] = (json){.type = JSON_STRING, .key = names->items[i].key, .string = SPAN("")};
        if (i < record_size(record))
            TRY(rows_keep_text(rows, record_cell(record, i), &cells[i].string, error));
    }
    *object = (json){.type = JSON_OBJECT, .items = cells, .count = names->count};
    return LQ_OK;
}
