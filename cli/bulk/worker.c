#include "bulk/worker.h"

#include "io/input.h"
#include "io/results.h"
#include "options/spelling.h"

#include <stdarg.h>
#include <stdio.h>

enum { MOST_BEGUN = 64, LONGEST_NOTICE = 512 };

typedef struct begun_window {
    window rows;
    arena memory;
    row_item *items; /* NULL unless the task has seen them */
    outcome result;
} begun_window;

typedef struct worker {
    const row_task *task;
    const supply *source;
    bool supply_ended;

    /* A queue. Later windows fill the batch as the first one's rows finish. */
    begun_window begun[MOST_BEGUN];
    size_t first;
    size_t count;

    size_t row_start; /* where the current row begins in the first window's text */
    buffer note;
} worker;

void item_notify(const row_item *item, const char *format, ...) {
    char line[LONGEST_NOTICE];
    va_list values;
    va_start(values, format);
    vsnprintf(line, sizeof line, format, values);
    va_end(values);
    if (!fields_hold(buffer_span(item->notices), span_from(line)))
        field_append(item->notices, span_from(line));
}

static lq_status begin_items(const row_task *task, begun_window *next, lq_error *error) {
    row_item *items = NULL;
    TRY(window_items(&next->rows, &next->memory, &items, error));
    next->items = items;
    for (size_t i = 0; i < next->rows.count; i++) items[i].notices = &next->result.notices;
    return task->begin ? task->begin(task->context, items, next->rows.count, error) : LQ_OK;
}

static bool begin_window(worker *self) {
    if (self->supply_ended || self->count == MOST_BEGUN) return false;
    begun_window *next = &self->begun[(self->first + self->count) % MOST_BEGUN];
    take_result taken = self->source->take(self->source->context, !self->count, &next->rows);
    self->supply_ended = taken == TAKE_ENDED;
    if (taken != TAKE_WINDOW) return false;
    self->count++;
    next->result = (outcome){.sequence = next->rows.sequence};
    lq_error error;
    if (begin_items(self->task, next, &error) == LQ_OK) return true;
    next->result.failure = error;
    self->supply_ended = true;
    return false;
}

static void drop_first_window(worker *self) {
    begun_window *first = &self->begun[self->first];
    for (size_t i = 0; self->task->release && first->items && i < first->rows.count; i++)
        self->task->release(self->task->context, &first->items[i]);
    buffer_free(&first->rows.rows);
    arena_free(&first->memory);
    outcome_free(&first->result);
    first->items = NULL;
    self->first = (self->first + 1) % MOST_BEGUN;
    self->count--;
    self->row_start = 0;
}

static bool writes_lines(const row_task *task) {
    return !task->own_output && !task->header_size;
}

static void open_row(worker *self, row_item *item, buffer *text) {
    text->size = self->row_start;
    self->note.size = 0;
    item->note = &self->note;
    if (!output_settings.json || !writes_lines(self->task)) return;
    buffer_append_byte(text, '{');
    results_write_input(item->object, item->kept, text);
}

static lq_status close_row(worker *self, const row_item *item, outcome *result, lq_error *error) {
    if (item->dropped || self->task->own_output)
        result->text.size = self->row_start;
    else if (writes_lines(self->task))
        buffer_append_string(&result->text, output_settings.json ? "}\n" : "\n");
    if (self->note.size) field_append(&result->notes, buffer_span(&self->note));
    if (outcome_lacks_memory(result) || self->note.failed) return fail_memory(error);
    self->row_start = result->text.size;
    result->counts.rows++;
    result->counts.truncated += item->truncated;
    result->counts.dropped += item->dropped;
    return LQ_OK;
}

/* A line of JSON is written only when it is whole. */
static lq_status write_early(worker *self, outcome *result, lq_error *error) {
    buffer *text = &result->text;
    size_t size = output_settings.json ? self->row_start : text->size;
    if (!self->source->write_early || size == 0) return LQ_OK;
    lq_status status = self->source->write_early(self->source->context, result->sequence,
                                                 (span){text->data, size}, error);
    memmove(text->data, text->data + size, text->size - size);
    text->size -= size;
    self->row_start = 0;
    return status;
}

static lq_status step_until_ready(worker *self, row_item *item, outcome *result, lq_error *error) {
    const row_task *task = self->task;
    while (task->ready && !task->ready(task->context, item)) {
        TRY(write_early(self, result, error));
        while (task->wants_rows && task->wants_rows(task->context) && begin_window(self)) continue;
        TRY(task->step(task->context, item, &result->text, error));
    }
    return LQ_OK;
}

static lq_status append_result(worker *self, row_item *item, outcome *result, lq_error *error) {
    if (item->row->error) {
        *error = *item->row->error;
        return LQ_ERROR_INPUT;
    }
    lq_status status = step_until_ready(self, item, result, error);
    if (status == LQ_OK)
        status = self->task->result(self->task->context, item, &result->text, error);
    if (status != LQ_ERROR_INPUT) return status;
    return in_context(error, status, "%s %zu", self->source->origin, item->row->line);
}

static void append_skip_message(const row_item *item, const char *cause, buffer *messages) {
    buffer line = {0};
    buffer_append_string(&line, cause);
    const json *id = json_member(item->object, SPAN("id"));
    if (id) {
        buffer_append_string(&line, " (its id is ");
        json_write(&line, id);
        buffer_append_byte(&line, ')');
    }
    field_append(messages, buffer_span(&line));
    messages->failed |= line.failed;
    buffer_free(&line);
}

static void skip_row(worker *self, row_item *item, outcome *result, lq_error *cause) {
    error_respell(cause, spell_as_option);
    const row_task *task = self->task;
    append_skip_message(item, cause->message, &result->messages);
    result->counts.skipped++;
    open_row(self, item, &result->text);
    if (task->placeholder) task->placeholder(task->context, item, &result->text);
    if (!output_settings.json || !writes_lines(task)) return;
    json_write_key(&result->text, "error");
    json_write_string(&result->text, span_from(cause->message));
}

static lq_status finish_row(worker *self, row_item *item, outcome *result, lq_error *error) {
    open_row(self, item, &result->text);
    lq_status status = append_result(self, item, result, error);
    if (status == LQ_ERROR_INPUT && input_settings.on_error == ON_ERROR_SKIP)
        skip_row(self, item, result, error);
    else
        TRY(status);
    return close_row(self, item, result, error);
}

static bool finish_first_window(worker *self) {
    begun_window *first = &self->begun[self->first];
    outcome *result = &first->result;
    lq_error error;
    for (size_t i = 0; i < first->rows.count && result->failure.status == LQ_OK; i++) {
        if (finish_row(self, &first->items[i], result, &error) == LQ_OK) continue;
        result->failure = error;
        result->text.size = self->row_start;
    }
    bool succeeded = result->failure.status == LQ_OK;
    self->source->deliver(self->source->context, result);
    drop_first_window(self);
    return succeeded;
}

void work_through(const row_task *task, const supply *source) {
    worker self = {.task = task, .source = source};
    do {
        if (!self.count) begin_window(&self);
    } while (self.count && finish_first_window(&self));
    while (self.count) drop_first_window(&self);
    buffer_free(&self.note);
}
