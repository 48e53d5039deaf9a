/* Reads a response_template. */
#include "reply/format.h"

#include "base/size.h"
#include "constraint/grammar.h"
#include "constraint/regex.h"

enum { MOST_FIELDS = 32, MOST_LITERALS = 256 };

typedef struct reader {
    reply_format *format;
    buffer spelt; /* all that marks a field or a value, without backslashes */
    lq_error *error;
} reader;

static lq_status check_keys(const json *object, const char *const *known, lq_error *error) {
    for (size_t i = 0; i < object->count; i++) {
        const char *const *key = known;
        while (*key && !span_is(object->items[i].key, *key)) key++;
        if (!*key)
            return fail(error, LQ_ERROR_FORMAT, "the key '%.*s' is not supported",
                        SPAN_ARGS(object->items[i].key));
    }
    return LQ_OK;
}

static lq_status keep(reader *self, buffer *text, span *kept) {
    *kept = (span){text->failed ? NULL : arena_string(&self->format->memory, buffer_span(text)),
                   text->size};
    buffer_free(text);
    return kept->data ? LQ_OK : fail_memory(self->error);
}

/* From Python's syntax with DOTALL to Oniguruma's, whose anchors are those of lines. */
static void translate(span python, buffer *out) {
    buffer_append_string(out, "(?m)");
    bool in_class = false;
    for (size_t at = 0; at < python.size; at++) {
        span rest = span_after(python, at);
        char byte = *rest.data;
        if (byte == '\\' && rest.size > 1) {
            buffer_append(out, rest.data[1] == 'Z' ? SPAN("\\z") : span_slice(rest, 0, 2));
            at++;
        } else if (in_class) {
            if (byte == '[') buffer_append_byte(out, '\\');
            buffer_append_byte(out, byte);
            in_class = byte != ']';
        } else if (span_starts_with(rest, SPAN("(?P<"))) {
            buffer_append_string(out, "(?<");
            at += strlen("?P<");
        } else {
            buffer_append(out, byte == '^'   ? SPAN("\\A")
                               : byte == '$' ? SPAN("\\Z")
                                             : span_slice(rest, 0, 1));
            in_class = byte == '[';
        }
    }
}

static lq_status compile_pattern(reader *self, span python, const pattern **compiled) {
    buffer text = {0};
    span kept;
    translate(python, &text);
    TRY(keep(self, &text, &kept));
    pattern *made = arena_new(&self->format->memory, pattern, 1);
    if (!made || !array_push(&self->format->patterns, made)) return fail_memory(self->error);
    *compiled = made;
    return pattern_from_regex(made, kept, self->error);
}

static int longest_first(const void *a, const void *b) {
    const span *left = a, *right = b;
    return left->size != right->size ? (left->size > right->size ? -1 : 1)
                                     : span_compare(*left, *right);
}

static lq_status read_literals(reader *self, const json *given, span *source) {
    bool listed = given->type == JSON_ARRAY;
    size_t count = listed ? given->count : 1;
    span texts[MOST_LITERALS];
    bool valid = count && count <= MOST_LITERALS;
    for (size_t i = 0; valid && i < count; i++) {
        const json *each = listed ? &given->items[i] : given;
        valid = each->type == JSON_STRING && each->string.size;
        if (valid) texts[i] = each->string;
    }
    if (!valid)
        return fail(self->error, LQ_ERROR_FORMAT,
                    "%s must be from 1 to %d texts, none of them empty", given->key.data,
                    MOST_LITERALS);
    qsort(texts, count, sizeof *texts, longest_first);
    buffer any = {0};
    for (size_t i = 0; i < count; i++) {
        if (i) buffer_append_byte(&any, '|');
        regex_append_escaped(&any, texts[i]);
    }
    return keep(self, &any, source);
}

static lq_status read_delimiter(reader *self, const json *object, const char *literal_key,
                                const char *pattern_key, delimiter *read) {
    const json *literals = json_get(object, literal_key);
    TRY(json_read_string(object, pattern_key, &read->source, self->error));
    if (literals && read->source.data)
        return fail(self->error, LQ_ERROR_FORMAT, "%s can't go with %s", literal_key, pattern_key);
    if (literals) TRY(read_literals(self, literals, &read->source));
    if (!read->source.data) return LQ_OK;
    return in_context(self->error, compile_pattern(self, read->source, &read->regex), "%s",
                      pattern_key);
}

static void note_spelling(reader *self, span source) {
    for (size_t i = 0; i < source.size; i++)
        if (source.data[i] != '\\') buffer_append_byte(&self->spelt, source.data[i]);
}

static lq_status find_reach(reader *self, delimiter *read) {
    if (!read->source.data) return LQ_OK;
    note_spelling(self, read->source);
    regex_options options = {.how = SPELL_UTF8, .dot_all = true, .approximates = true};
    return regex_compile(&self->format->table, read->source, options, &read->reach, self->error);
}

static lq_status read_quotes(reader *self, const json *pairs, value_reader *read) {
    bool valid = !pairs || pairs->type == JSON_ARRAY;
    for (size_t i = 0; pairs && valid && i < pairs->count; i++) {
        const json *pair = &pairs->items[i];
        valid = pair->type == JSON_ARRAY && pair->count == 2;
        for (size_t k = 0; valid && k < 2; k++) {
            valid = pair->items[k].type == JSON_STRING && pair->items[k].string.size;
            if (valid) note_spelling(self, pair->items[k].string);
        }
    }
    read->quotes = pairs;
    return valid ? LQ_OK
                 : fail(self->error, LQ_ERROR_FORMAT, "string_delims must list pairs of texts");
}

static lq_status read_value_reader(reader *self, const json *object, const char *name_key,
                                   const char *arguments_key, value_reader *read) {
    static const char *const names[] = {
        [VALUE_TEXT] = "text",     [VALUE_INTEGER] = "int", [VALUE_REAL] = "float",
        [VALUE_BOOLEAN] = "bool",  [VALUE_JSON] = "json",   [VALUE_TAGS] = "xml-inline",
        [VALUE_LINES] = "kv-lines"};
    lq_error *error = self->error;
    const json *given = json_get(object, arguments_key), *inner = json_get(given, "value_parser");
    span name = SPAN("text"), tags = {0};
    *read =
        (value_reader){.strips = true, .line_separator = SPAN("\n"), .key_separator = SPAN(":")};
    TRY(json_read_string(object, name_key, &name, error));
    while (read->kind < COUNT_OF(names) && !span_is(name, names[read->kind])) read->kind++;
    if (read->kind == COUNT_OF(names))
        return fail(error, LQ_ERROR_FORMAT, "the parser '%.*s' is not supported", SPAN_ARGS(name));
    TRY(json_read_bool(given, "strip", &read->strips, error));
    TRY(json_read_bool(given, "unquoted_keys", &read->unquoted_keys, error));
    TRY(json_read_bool(given, "allow_non_json", &read->allows_text, error));
    TRY(json_read_bool(given, "merge_duplicates", &read->merges, error));
    TRY(json_read_string(given, "line_sep", &read->line_separator, error));
    TRY(json_read_string(given, "kv_sep", &read->key_separator, error));
    TRY(json_read_string(given, "tag_pattern", &tags, error));
    TRY(read_quotes(self, json_get(given, "string_delims"), read));
    note_spelling(self, tags);
    if (!read->line_separator.size || !read->key_separator.size)
        return fail(error, LQ_ERROR_FORMAT, "line_sep and kv_sep must not be empty");
    if (read->kind == VALUE_TAGS && !tags.data)
        return fail(error, LQ_ERROR_FORMAT, "xml-inline needs a tag_pattern");
    if (tags.data) TRY(in_context(error, compile_pattern(self, tags, &read->tags), "tag_pattern"));
    if (!inner) return LQ_OK;
    value_reader *made = arena_new(&self->format->memory, value_reader, 1);
    read->inner = made;
    return made ? read_value_reader(self, inner, "name", "args", made) : fail_memory(error);
}

static field_role role_of(span name) {
    if (span_is(name, "tool_calls")) return ROLE_CALLS;
    bool reasons = span_is(name, "thinking") || span_is(name, "reasoning") ||
                   span_is(name, "reasoning_content");
    return reasons ? ROLE_REASONING : ROLE_CONTENT;
}

static lq_status read_field(reader *self, const json *given, reply_field *read) {
    static const char *const keys[] = {
        "open",    "open_pattern", "close",    "close_pattern", "content",        "content_args",
        "repeats", "join",         "optional", "transform",     "transform_each", NULL};
    lq_error *error = self->error;
    TRY(json_expect(given, JSON_OBJECT, "it", error));
    TRY(check_keys(given, keys, error));
    *read = (reply_field){
        .name = given->key, .role = role_of(given->key), .transform = json_get(given, "transform")};
    TRY(read_delimiter(self, given, "open", "open_pattern", &read->open));
    TRY(read_delimiter(self, given, "close", "close_pattern", &read->close));
    TRY(find_reach(self, &read->open));
    TRY(find_reach(self, &read->close));
    TRY(read_value_reader(self, given, "content", "content_args", &read->reader));
    TRY(json_read_bool(given, "transform_each", &read->transforms_each, error));
    TRY(json_read_string(given, "join", &read->join, error));
    if (read->open.regex) return LQ_OK;
    if (self->format->implicit || read->role == ROLE_CALLS)
        return fail(error, LQ_ERROR_FORMAT, "it needs open or open_pattern");
    self->format->implicit = read;
    return LQ_OK;
}

static lq_status read_format(reader *self, span description) {
    static const char *const keys[] = {
        "version", "defaults", "fields", "start_anchor", "start_anchor_pattern", NULL};
    reply_format *format = self->format;
    lq_error *error = self->error;
    const json *root = NULL;
    int64_t version = 1;
    TRY(json_parse(&format->memory, description, &root, error));
    TRY(json_expect(root, JSON_OBJECT, "it", error));
    TRY(check_keys(root, keys, error));
    TRY(json_read_integer(root, "version", &version, error));
    if (version != 1)
        return fail(error, LQ_ERROR_FORMAT, "version %lld is not supported", (long long)version);
    TRY(read_delimiter(self, root, "start_anchor", "start_anchor_pattern", &format->anchor));
    const json *fields = json_get(root, "fields");
    TRY(json_expect(fields, JSON_OBJECT, "fields", error));
    if (!format->anchor.regex || !fields->count || fields->count > MOST_FIELDS)
        return fail(error, LQ_ERROR_FORMAT, "it needs a start_anchor, and from 1 to %d fields",
                    MOST_FIELDS);
    format->fields = arena_new(&format->memory, reply_field, fields->count);
    if (!format->fields) return fail_memory(error);
    for (; format->field_count < fields->count; format->field_count++) {
        const json *given = &fields->items[format->field_count];
        TRY(in_context(error, read_field(self, given, &format->fields[format->field_count]),
                       "the field '%.*s'", SPAN_ARGS(given->key)));
    }
    return buffer_status(&self->spelt, error);
}

static lq_status find_markers(reader *self, const lq_tokenizer *tokenizer) {
    const lq_tokenizer_info *info = lq_tokenizer_get_info(tokenizer);
    for (size_t i = 0; i < info->special_count; i++) {
        span token = lq_id_to_token(tokenizer, info->special_ids[i]);
        if (token.size && span_find(buffer_span(&self->spelt), token) != NOT_FOUND &&
            !array_push(&self->format->markers, info->special_ids[i]))
            return fail_memory(self->error);
    }
    return buffer_status(&self->spelt, self->error);
}

static void destroy(cached *shared) {
    reply_format *self = (reply_format *)shared;
    for (size_t i = 0; i < self->patterns.count; i++) pattern_free(self->patterns.items[i]);
    array_free(&self->patterns);
    array_free(&self->markers);
    expr_table_free(&self->table);
    arena_free(&self->memory);
    free(self);
}

lq_status format_open(span description, const call_syntax *syntax, bool is_own,
                      const lq_tokenizer *tokenizer, reply_format **opened, lq_error *error) {
    reply_format *self = *opened = calloc(1, sizeof *self);
    if (!self) return fail_memory(error);
    cached_init(&self->shared, destroy);
    self->syntax = syntax;
    self->is_own = is_own;
    expr_table_init(&self->table, MOST_STATES_COMPILED, MOST_WORK);
    reader reading = {.format = self, .error = error};
    lq_status status = read_format(&reading, description);
    if (status == LQ_OK) status = expr_status(&self->table, error);
    if (status == LQ_OK && tokenizer) status = find_markers(&reading, tokenizer);
    buffer_free(&reading.spelt);
    self->shared.bytes = expr_table_bytes(&self->table);
    if (status == LQ_OK) return LQ_OK;
    destroy(&self->shared);
    *opened = NULL;
    if (status == LQ_ERROR_MEMORY) return status;
    if (error) error->status = LQ_ERROR_FORMAT;
    return in_context(error, LQ_ERROR_FORMAT, "response_template");
}

const reply_field *format_field(const reply_format *self, field_role role) {
    for (const reply_field *each = self->fields; each < self->fields + self->field_count; each++)
        if (each->role == role && each->open.regex &&
            (role != ROLE_CONTENT || span_is(each->name, "content")))
            return each;
    return NULL;
}
