/* JSON Lines: one object a row. */
#include "base/charset.h"
#include "base/json.h"
#include "formats/rows/reader.h"

/* The key for a role: the caller's, otherwise the usual one or that of the task. */
static const char *key_for(const lq_rows *rows, const json *object, column_role role) {
    static const char *const usual[COLUMN_ROLES] = {"text", "text_pair", "label"};
    if (rows->columns[role]) return rows->columns[role];
    const char *heading = rows->task ? rows->task->headings[role] : NULL;
    return heading && !json_get(object, usual[role]) ? heading : usual[role];
}

static lq_status read_ids(arena *memory, const json *list, const char *key, const int32_t **ids,
                          lq_error *error) {
    TRY(json_expect(list, JSON_ARRAY, key, error));
    int32_t *values = arena_new(memory, int32_t, list->count);
    if (!values) return fail_memory(error);
    for (size_t i = 0; i < list->count; i++) {
        double id = json_is_number(&list->items[i]) ? json_number(&list->items[i]) : NAN;
        if (!(id >= 0 && id <= INT32_MAX && id == floor(id)))
            return fail(error, LQ_ERROR_FORMAT, "%s[%zu] is not a whole number from 0 to %d", key,
                        i, INT32_MAX);
        values[i] = (int32_t)id;
    }
    *ids = values;
    return LQ_OK;
}

static lq_status read_id_lists(arena *memory, const json *object, lq_row *row, lq_error *error) {
    const json *ids = json_get(object, "input_ids");
    if (!ids) return LQ_OK;
    TRY(read_ids(memory, ids, "input_ids", &row->ids, error));
    row->id_count = ids->count;
    const json *types = json_get(object, "token_type_ids");
    if (!types) return LQ_OK;
    TRY(read_ids(memory, types, "token_type_ids", &row->type_ids, error));
    if (types->count == ids->count) return LQ_OK;
    return fail(error, LQ_ERROR_FORMAT, "there are %zu token_type_ids for %zu input_ids",
                types->count, ids->count);
}

/* Any value will do as a label until somebody asks what it means. */
static lq_status read_label(lq_rows *rows, const json *label, lq_row *row, lq_error *error) {
    if (json_is(label, JSON_STRING)) row->label = label->string;
    if (!label || row->label.data) return LQ_OK;
    buffer text = {0};
    json_write(&text, label);
    lq_status status = buffer_status(&text, error);
    if (status == LQ_OK) status = rows_keep_text(rows, buffer_span(&text), &row->label, error);
    buffer_free(&text);
    return status;
}

/* A template's text takes the place of a conversation or ids, which it may have been made from. */
static lq_status drop_other_inputs(arena *memory, const json *object, lq_row *row,
                                   lq_error *error) {
    json *members = arena_new(memory, json, object->count + 1);
    if (!members) return fail_memory(error);
    json rest = {.type = JSON_OBJECT, .items = members};
    for (const json *member = object->items; member < object->items + object->count; member++)
        if (!span_is(member->key, "messages") && !span_is(member->key, "input_ids"))
            members[rest.count++] = *member;
    return rest.count < object->count ? json_to_text(memory, &rest, &row->json, error) : LQ_OK;
}

static lq_status read_input(lq_rows *rows, const json *object, lq_row *row, lq_error *error) {
    if (columns_wanted(&rows->uses)) TRY(columns_apply(rows, object, row, error));
    if (rows->uses.text_template) return drop_other_inputs(&rows->batch_memory, object, row, error);
    const char *key = key_for(rows, object, COLUMN_TEXT);
    TRY(json_read_string(object, key, &row->text, error));
    TRY(read_id_lists(&rows->batch_memory, object, row, error));
    if (row->text.data || row->ids || json_get(object, "messages")) return LQ_OK;
    if (json_member(object, span_from(key)))
        return fail(error, LQ_ERROR_FORMAT, "the row has no \"%s\": it is null", key);
    return fail(error, LQ_ERROR_FORMAT,
                "the row has no \"%s\", \"messages\" or \"input_ids\": name the text's key with "
                "`text_column`",
                key);
}

static lq_status read_object(lq_rows *rows, span text, lq_row *row, lq_error *error) {
    if (span_starts_with(text, SPAN("[")))
        return fail(error, LQ_ERROR_FORMAT,
                    "a row must be a JSON object, not an array: `jq -c '.[]'` puts each item on a "
                    "line");
    const json *object = NULL;
    TRY(json_parse(&rows->batch_memory, text, &object, error));
    TRY(json_expect(object, JSON_OBJECT, "a row", error));
    row->json = text;
    TRY(read_input(rows, object, row, error));
    TRY(json_read_string(object, key_for(rows, object, COLUMN_PAIR), &row->text_pair, error));
    for (column_role role = COLUMN_PAIR; role < COLUMN_ROLES; role++)
        if (rows->columns[role] && !json_member(object, span_from(rows->columns[role])))
            return fail(error, LQ_ERROR_FORMAT, "the row has no \"%s\"", rows->columns[role]);
    return read_label(rows, json_get(object, key_for(rows, object, COLUMN_LABEL)), row, error);
}

lq_status jsonl_read_object(lq_rows *rows, span text, lq_row *row, lq_error *error) {
    TRY(rows_keep_text(rows, text, &text, error));
    lq_status status = read_object(rows, text, row, error);
    return status == LQ_ERROR_FORMAT ? fail(error, LQ_ERROR_INPUT, "%s", error->message) : status;
}

lq_status jsonl_read(lq_rows *rows, lq_row *row, lq_error *error) {
    line next;
    span text = {0};
    while (text.size == 0) {
        lines_release(rows->lines);
        TRY(lines_next(rows->lines, &next, error));
        if (!next.text.data) return LQ_OK;
        text = span_trim(without_byte_order_mark(next.text)); // where files were joined
    }
    row->line = next.number;
    return jsonl_read_object(rows, text, row, error);
}
