#include "bulk/window.h"

#include "options/spelling.h"

#include "base/size.h"

typedef uint32_t field_size;
static const field_size ABSENT = UINT32_MAX;

void field_append(buffer *out, span field) {
    field_size size = field.data ? (field_size)field.size : ABSENT;
    size_t total = sizeof size + round_up(field.size, sizeof size);
    out->failed |= field.size >= ABSENT;
    char *place = buffer_reserve(out, total);
    if (!place) return;
    memset(place + total - sizeof size, 0, sizeof size);
    memcpy(place, &size, sizeof size);
    bytes_take(field, place + sizeof size, field.size);
    out->size += total;
}

span field_next(span *list) {
    field_size size = ABSENT;
    if (list->size < sizeof size) return (span){0};
    memcpy(&size, list->data, sizeof size);
    *list = span_after(*list, sizeof size);
    if (size == ABSENT) return (span){0};
    span field = span_slice(*list, 0, min_size(size, list->size));
    *list = span_after(*list, min_size(round_up(size, sizeof size), list->size));
    return field;
}

bool fields_hold(span list, span field) {
    for (span next; (next = field_next(&list)).data;)
        if (span_equal(next, field)) return true;
    return false;
}

static span id_bytes(const int32_t *ids, size_t count) {
    return (span){(const char *)ids, ids ? count * sizeof *ids : 0};
}

span window_append_row(window *rows, const lq_row *row, span kept, span attachment) {
    // Journals hold a digest of these bytes, so a bad row's message must stay as the user sees it.
    lq_error fault;
    if (row->error) {
        fault = *row->error;
        error_respell(&fault, spell_as_option);
    }
    const span fields[] = {
        BYTES_OF(row->line),
        span_from(row->error ? fault.message : NULL),
        row->text,
        row->text_pair,
        id_bytes(row->ids, row->id_count),
        id_bytes(row->type_ids, row->id_count),
        row->label,
        row->error ? (span){0} : row->json,
        attachment,
    };
    size_t start = rows->rows.size;
    for (size_t i = 0; i < COUNT_OF(fields); i++) field_append(&rows->rows, fields[i]);
    size_t end = rows->rows.size;
    field_append(&rows->rows, kept);
    if (kept.data) end = rows->rows.size;                 // older hashes have nothing in its place
    if (row->error) field_append(&rows->rows, row->json); // for its id; older hashes lack it
    rows->count++;
    return span_slice(buffer_span(&rows->rows), start, end);
}

static lq_status read_item(span *fields, arena *memory, lq_row *row, row_item *item,
                           lq_error *error) {
    bytes_take(field_next(fields), &row->line, sizeof row->line);
    span message = field_next(fields);
    row->text = field_next(fields);
    row->text_pair = field_next(fields);
    span ids = field_next(fields);
    row->ids = (const int32_t *)ids.data;
    row->id_count = ids.size / sizeof *row->ids;
    row->type_ids = (const int32_t *)field_next(fields).data;
    row->label = field_next(fields);
    row->json = field_next(fields);
    item->attachment = field_next(fields);
    span kept = field_next(fields);
    if (kept.data) TRY(json_parse(memory, kept, &item->kept, error));
    if (message.data) row->json = field_next(fields);
    if (row->json.data) TRY(json_parse(memory, row->json, &item->object, error));
    if (!message.data) return LQ_OK;
    lq_error *fault = arena_new(memory, lq_error, 1);
    if (!fault) return fail_memory(error);
    error_set(fault, LQ_ERROR_INPUT, "%.*s", (int)message.size, message.data);
    row->error = fault;
    return LQ_OK;
}

lq_status window_items(const window *rows, arena *memory, row_item **items, lq_error *error) {
    TRY(buffer_status(&rows->rows, error));
    lq_row *unpacked = arena_new(memory, lq_row, rows->count);
    *items = arena_new(memory, row_item, rows->count);
    if (!unpacked || !*items) return fail_memory(error);
    span fields = buffer_span(&rows->rows);
    for (size_t place = 0; place < rows->count; place++) {
        row_item *item = &(*items)[place];
        *item = (row_item){.row = &unpacked[place], .index = rows->first + place, .place = place};
        TRY(read_item(&fields, memory, &unpacked[place], item, error));
    }
    return LQ_OK;
}

bool outcome_lacks_memory(const outcome *result) {
    return result->text.failed || result->notes.failed || result->messages.failed ||
           result->notices.failed;
}

void outcome_free(outcome *result) {
    buffer_free(&result->notices);
    buffer_free(&result->text);
    buffer_free(&result->notes);
    buffer_free(&result->messages);
}

void window_write(const window *rows, buffer *message) {
    const size_t numbers[] = {rows->sequence, rows->first, rows->count};
    field_append(message, BYTES_OF(numbers));
    field_append(message, buffer_span(&rows->rows));
    message->failed |= rows->rows.failed;
}

void window_read(span message, window *rows) {
    size_t numbers[3] = {0};
    bytes_take(field_next(&message), numbers, sizeof numbers);
    *rows = (window){.sequence = numbers[0], .first = numbers[1], .count = numbers[2]};
    buffer_append(&rows->rows, field_next(&message));
}

void outcome_write(const outcome *result, buffer *message) {
    field_append(message, BYTES_OF(result->sequence));
    field_append(message, BYTES_OF(result->counts));
    field_append(message, BYTES_OF(result->failure));
    field_append(message, buffer_span(&result->text));
    field_append(message, buffer_span(&result->notes));
    field_append(message, buffer_span(&result->messages));
    field_append(message, buffer_span(&result->notices));
}

void outcome_read(span message, outcome *result) {
    *result = (outcome){0};
    bytes_take(field_next(&message), &result->sequence, sizeof result->sequence);
    bytes_take(field_next(&message), &result->counts, sizeof result->counts);
    bytes_take(field_next(&message), &result->failure, sizeof result->failure);
    buffer_append(&result->text, field_next(&message));
    buffer_append(&result->notes, field_next(&message));
    buffer_append(&result->messages, field_next(&message));
    buffer_append(&result->notices, field_next(&message));
}
