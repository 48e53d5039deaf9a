#include "reply/parser.h"

#include "base/size.h"
#include "base/unicode.h"
#include "base/utf8.h"

enum { LONGEST_DELIMITER = 1024, ID_LENGTH = 9 /* which Mistral's templates demand */ };

/* What is known of the text that is to come. */
typedef enum horizon {
    HORIZON_OPEN,
    HORIZON_PROMPT, /* more follows, but a delimiter that is whole will not grow */
    HORIZON_END
} horizon;

/* ---- The texts ---- */

static bool is_verbatim(const reply_parser *self, field_role role) {
    return role == ROLE_CONTENT && self->plan->constraint && !self->plan->needs_call;
}

static void add_text(reply_parser *self, const reply_field *field, size_t begin, size_t end) {
    field_role role = field->role == ROLE_REASONING ? ROLE_REASONING : ROLE_CONTENT;
    reply_text *out = &self->texts[role];
    bool strips = field->reader.strips && !is_verbatim(self, role);
    span text = span_slice(buffer_span(&self->input), begin, end);
    if (!out->started && (strips || begin < self->given)) text = unicode_strip_left(text);
    out->started |= text.size > 0;
    size_t from_prompt = self->given - min_size(self->given, end - text.size);
    text = span_after(text, min_size(from_prompt, text.size));
    buffer_append(&out->bytes, text);
    size_t held = strips ? text.size - unicode_strip_right(text).size : 0;
    if (held < text.size && !out->bytes.failed) out->shown = out->bytes.size - held;
}

/* Reads up to `end` as the text of the field that is open. A call's waits until it is whole. */
static void read_text(reply_parser *self, size_t end) {
    const reply_field *field = self->field ? self->field : self->plan->format->implicit;
    if (field && field->role != ROLE_CALLS && end > self->read)
        add_text(self, field, self->read, end);
    self->read = end;
}

/* ---- Calls ---- */

static lq_status name_call(reply_parser *self, lq_tool_call *call) {
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    const uint64_t parts[] = {self->plan->prompt_hash, self->calls.count, span_hash(call->name),
                              span_hash(call->arguments)};
    uint64_t hash = span_hash((span){(const char *)parts, sizeof parts});
    char *id = arena_new(&self->memory, char, ID_LENGTH + 1);
    if (!id) return LQ_ERROR_MEMORY;
    for (size_t i = 0; i < ID_LENGTH; i++, hash /= sizeof letters - 1)
        id[i] = letters[hash % (sizeof letters - 1)];
    call->id = (span){id, ID_LENGTH};
    return LQ_OK;
}

static lq_status add_calls(reply_parser *self, const json *value) {
    bool listed = value->type == JSON_ARRAY;
    size_t count = listed ? value->count : 1;
    for (size_t i = 0; i < count && !reply_parser_is_full(self); i++) {
        lq_tool_call call;
        TRY(tool_call_read(&self->memory, self->plan->tools, listed ? &value->items[i] : value,
                           self->field->reader.kind != VALUE_JSON, &call));
        TRY(name_call(self, &call));
        if (!array_push(&self->calls, call)) return LQ_ERROR_MEMORY;
    }
    return count ? LQ_OK : LQ_ERROR_FORMAT;
}

static span text_for_delimiter(const reply_parser *self, size_t start) {
    span text = buffer_span(&self->input);
    text.size = min_size(text.size, start + LONGEST_DELIMITER);
    text.size -= utf8_unfinished_tail(text);
    return text;
}

static lq_status read_calls(reply_parser *self, size_t body_end) {
    json_list captures = {0};
    json value;
    size_t end = 0;
    lq_status status =
        regex_match_at(self->field->open.regex, text_for_delimiter(self, self->field_start),
                       self->field_start, &end, &captures);
    if (status == LQ_OK)
        status = value_read(&self->memory, self->field,
                            span_slice(buffer_span(&self->input), self->body_start, body_end),
                            &captures, &value);
    array_free(&captures);
    return status == LQ_OK ? add_calls(self, &value) : status;
}

/* What is no call after all becomes content, with its delimiters. */
static lq_status close_calls(reply_parser *self, size_t body_end, bool is_whole) {
    size_t before = self->calls.count;
    if (self->read <= self->given) return LQ_OK;
    lq_status status = is_whole ? read_calls(self, body_end) : LQ_ERROR_FORMAT;
    if (status == LQ_OK) return LQ_OK;
    self->calls.count = before;
    if (status == LQ_ERROR_MEMORY) return status;
    add_text(self, self->field, self->field_start, self->read);
    return LQ_OK;
}

/* ---- Delimiters ---- */

typedef struct match {
    const reply_field *opens; /* NULL for a closing delimiter */
    size_t end;               /* NOT_FOUND if there is none */
    bool pending;             /* more text may change that */
} match;

static lq_status try_delimiter(reply_parser *self, const delimiter *sought,
                               const reply_field *opens, size_t start, horizon view, match *best) {
    if (!sought->regex) return LQ_OK;
    expr_table *table = &self->table;
    span text = text_for_delimiter(self, start);
    expr state = sought->reach;
    bool may_match = expr_has_empty(table, state);
    table->work_left = MOST_WORK;
    for (size_t at = start; state && at < text.size; at++) {
        state = expr_after(table, state, span_slice(text, at, at + 1));
        may_match |= expr_has_empty(table, state);
    }
    bool pending = view != HORIZON_END && self->input.size < start + LONGEST_DELIMITER &&
                   expr_edges(table, state)->target;
    if (table->failure == FAILURE_MEMORY) return LQ_ERROR_MEMORY;
    size_t end = NOT_FOUND;
    if (may_match && (!pending || view == HORIZON_PROMPT))
        TRY(regex_match_at(sought->regex, text, start, &end, NULL));
    // An empty match makes no progress, unless it closes a field.
    if (end == start && (!self->field || pending)) end = NOT_FOUND;
    best->pending |= pending && end == NOT_FOUND;
    if (end != NOT_FOUND && (best->end == NOT_FOUND || end > best->end)) {
        best->opens = opens;
        best->end = end;
    }
    return LQ_OK;
}

/* The longest of the delimiters that count at this place. */
static lq_status find_delimiter(reply_parser *self, size_t start, horizon view, match *best) {
    const reply_format *format = self->plan->format;
    *best = (match){.end = NOT_FOUND};
    const reply_field *open = self->field ? self->field : format->implicit;
    // Once constrained content has begun, the grammar alone says where it ends.
    if (open && is_verbatim(self, open->role) && start >= self->given &&
        (self->field || self->texts[ROLE_CONTENT].started || start > self->read))
        return LQ_OK;
    for (size_t i = 0; !self->field && i < format->field_count; i++)
        if (format->fields[i].role != ROLE_CALLS || self->plan->tools.count)
            TRY(try_delimiter(self, &format->fields[i].open, &format->fields[i], start, view,
                              best));
    if (open) TRY(try_delimiter(self, &open->close, NULL, start, view, best));
    if (best->end != NOT_FOUND && self->field && self->field->role == ROLE_CALLS &&
        value_ends_in_string(&self->field->reader,
                             span_slice(buffer_span(&self->input), self->body_start, start)))
        best->end = NOT_FOUND;
    return LQ_OK;
}

static void open_field(reply_parser *self, const reply_field *field, size_t start) {
    self->field = field;
    self->field_start = start;
    self->body_start = self->read;
    self->has_reasoned |= field->role == ROLE_REASONING;
    if (field->role == ROLE_CALLS || !field->join.data) return;
    reply_text *out = &self->texts[field->role];
    if (!out->shown) return;
    out->bytes.size = out->shown;
    buffer_append(&out->bytes, field->join);
    out->started = false;
}

static lq_status parse(reply_parser *self, horizon view) {
    span text = buffer_span(&self->input);
    size_t at = self->read,
           end = text.size - (view == HORIZON_END ? 0 : utf8_unfinished_tail(text));
    while (at < end && !reply_parser_is_full(self)) {
        match found;
        TRY(find_delimiter(self, at, view, &found));
        if (found.pending) break;
        if (found.end == NOT_FOUND) {
            unicode_next(text, &at);
            continue;
        }
        read_text(self, at);
        self->read = found.end;
        if (self->field && self->field->role == ROLE_CALLS) TRY(close_calls(self, at, true));
        self->field = NULL;
        if (found.opens) open_field(self, found.opens, at);
        at = found.end;
    }
    read_text(self, at);
    return LQ_OK;
}

static lq_status status_of(const reply_parser *self, lq_status status, lq_error *error) {
    bool failed = self->input.failed || self->texts[ROLE_CONTENT].bytes.failed ||
                  self->texts[ROLE_REASONING].bytes.failed || self->table.failure == FAILURE_MEMORY;
    return failed || status != LQ_OK ? fail_memory(error) : LQ_OK;
}

lq_status reply_parser_open(reply_parser *self, const reply_plan *plan, lq_error *error) {
    *self = (reply_parser){.plan = plan, .given = plan->prefix.size};
    expr_table_copy(&self->table, &plan->format->table, MOST_STATES_COMPILED, MOST_WORK);
    buffer_append(&self->input, plan->prefix);
    TRY(status_of(self, LQ_OK, error));
    return status_of(self, parse(self, HORIZON_PROMPT), error);
}

void reply_parser_close(reply_parser *self) {
    expr_table_free(&self->table);
    arena_free(&self->memory);
    buffer_free(&self->input);
    for (size_t i = 0; i < COUNT_OF(self->texts); i++) buffer_free(&self->texts[i].bytes);
    array_free(&self->calls);
}

lq_status reply_parser_feed(reply_parser *self, span piece, lq_error *error) {
    buffer_append(&self->input, piece);
    TRY(status_of(self, LQ_OK, error));
    return status_of(self, parse(self, HORIZON_OPEN), error);
}

/* JSON shows by itself whether it is whole, and tags do not. */
lq_status reply_parser_finish(reply_parser *self, bool cut_short, lq_error *error) {
    lq_status status = parse(self, HORIZON_END);
    const reply_field *field = self->field;
    if (status == LQ_OK && field && field->role == ROLE_CALLS) {
        bool may_lack_closer = self->plan->format->is_own && !cut_short; // it may be an end token
        status = close_calls(self, self->read, field->reader.kind == VALUE_JSON || may_lack_closer);
    }
    self->field = NULL;
    return status_of(self, status, error);
}

answer_stage reply_parser_stage(const reply_parser *self) {
    if (self->field && self->field->role == ROLE_REASONING) return ANSWER_REASONING;
    if (self->field || self->texts[ROLE_CONTENT].started) return ANSWER_CONTENT;
    return self->has_reasoned ? ANSWER_AFTER_REASONING : ANSWER_OPENING;
}
