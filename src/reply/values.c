#include "reply/values.h"

#include "base/number.h"
#include "base/size.h"
#include "base/unicode.h"

#include <oniguruma.h>
#include <strings.h>

static lq_status read_value(arena *memory, const value_reader *reader, span text, json *value);

static json text_value(span text) {
    return (json){.type = JSON_STRING, .string = text};
}

/* ---- Named groups ---- */

typedef struct capturing {
    span text;
    OnigRegion *region;
    json_list *captures;
} capturing;

static int capture(const UChar *name, const UChar *name_end, int count, int *groups, regex_t *regex,
                   void *context) {
    (void)regex;
    const capturing *match = context;
    for (int i = count; i--;) {
        int begin = match->region->beg[groups[i]], end = match->region->end[groups[i]];
        if (begin < 0) continue;
        json found = text_value(span_slice(match->text, (size_t)begin, (size_t)end));
        found.key = (span){(const char *)name, (size_t)(name_end - name)};
        return !array_push(match->captures, found);
    }
    return 0;
}

static lq_status add_captures(const pattern *regex, capturing match) {
    return onig_foreach_name(regex->regex, capture, &match) ? LQ_ERROR_MEMORY : LQ_OK;
}

lq_status regex_match_at(const pattern *regex, span text, size_t start, size_t *end,
                         json_list *captures) {
    const UChar *bytes = (const UChar *)text.data;
    OnigRegion *region = captures ? onig_region_new() : NULL;
    if (captures && !region) return LQ_ERROR_MEMORY;
    int size =
        onig_match(regex->regex, bytes, bytes + text.size, bytes + start, region, ONIG_OPTION_NONE);
    *end = size < 0 ? NOT_FOUND : start + (size_t)size;
    lq_status status = size == ONIGERR_MEMORY ? LQ_ERROR_MEMORY : LQ_OK;
    if (region && size >= 0)
        status =
            add_captures(regex, (capturing){.text = text, .region = region, .captures = captures});
    if (region) onig_region_free(region, 1);
    return status;
}

static json as_object(const json_list *members) {
    return (json){.type = JSON_OBJECT, .items = members->items, .count = members->count};
}

/* ---- JSON and its dialects ---- */

/* The size of the string that begins the text, with its quotes: 0 if none does, and NOT_FOUND if it
 * is not closed. `*inside` is set only if it is in the dialect's own quotes. */
static size_t string_size(const value_reader *reader, span text, span *inside) {
    for (size_t i = 0; reader->quotes && i < reader->quotes->count; i++) {
        span open = reader->quotes->items[i].items[0].string;
        span close = reader->quotes->items[i].items[1].string;
        if (!span_starts_with(text, open)) continue;
        size_t size = span_find(span_after(text, open.size), close);
        if (size == NOT_FOUND) return size;
        *inside = span_slice(text, open.size, open.size + size);
        return open.size + size + close.size;
    }
    if (*text.data != '"') return 0;
    for (size_t at = 1; at < text.size; at += 1 + (text.data[at] == '\\'))
        if (text.data[at] == '"') return at + 1;
    return NOT_FOUND;
}

bool value_ends_in_string(const value_reader *reader, span text) {
    for (span inside; reader->kind == VALUE_JSON && text.size;) {
        size_t size = string_size(reader, text, &inside);
        if (size == NOT_FOUND) return true;
        text = span_after(text, max_size(size, 1));
    }
    return false;
}

static size_t word_size(const value_reader *reader, span text) {
    span inside;
    size_t size = 0;
    while (size < text.size && !strchr("{}[],:", text.data[size]) &&
           !string_size(reader, span_after(text, size), &inside))
        size++;
    return size;
}

static void write_as_json(const value_reader *reader, span text, buffer *out) {
    for (size_t size; text.size; text = span_after(text, size)) {
        span inside = {0};
        size = min_size(string_size(reader, text, &inside), text.size);
        span word = span_slice(text, 0, size ? 0 : word_size(reader, text));
        bool is_key = word.size < text.size && text.data[word.size] == ':' && span_trim(word).size;
        if (!size) size = max_size(word.size, 1);
        if (inside.data)
            json_write_string(out, inside);
        else if (is_key && reader->unquoted_keys)
            json_write_string(out, span_trim(word));
        else // Gemma's template writes Python's word
            buffer_append(out, span_is(word, "None") ? SPAN("null") : span_slice(text, 0, size));
    }
}

static lq_status read_json(arena *memory, const value_reader *reader, span text, json *value) {
    buffer standard = {0};
    const json *parsed = NULL;
    bool is_dialect = reader->quotes || reader->unquoted_keys;
    if (is_dialect) write_as_json(reader, text, &standard);
    lq_status status = buffer_status(&standard, NULL);
    if (status == LQ_OK)
        status = json_parse(memory, is_dialect ? buffer_span(&standard) : text, &parsed, NULL);
    buffer_free(&standard);
    if (status == LQ_OK) *value = *parsed;
    if (status != LQ_ERROR_FORMAT || !reader->allows_text) return status;
    *value = text_value(reader->strips ? unicode_strip(text) : text);
    return LQ_OK;
}

/* ---- Objects from tags or lines ---- */

static lq_status merge(arena *memory, json *earlier, json added) {
    bool listed = earlier->type == JSON_ARRAY;
    size_t count = listed ? earlier->count : 1;
    json *items = arena_new(memory, json, count + 1);
    if (!items) return LQ_ERROR_MEMORY;
    for (size_t i = 0; i < count; i++) items[i] = listed ? earlier->items[i] : *earlier;
    items[count] = added;
    *earlier = (json){.type = JSON_ARRAY, .key = added.key, .items = items, .count = count + 1};
    return LQ_OK;
}

static lq_status add_member(arena *memory, const value_reader *reader, span key, span text,
                            json_list *members) {
    enum { MOST_MEMBERS = 1024 };
    json added = text_value(text), so_far = as_object(members);
    if (reader->inner) TRY(read_value(memory, reader->inner, text, &added));
    added.key = key;
    json *earlier = (json *)json_member(&so_far, key);
    if (members->count == MOST_MEMBERS ||
        (json_is(earlier, JSON_ARRAY) && earlier->count == MOST_MEMBERS))
        return LQ_ERROR_FORMAT;
    if (earlier && reader->merges) return merge(memory, earlier, added);
    if (earlier) *earlier = added;
    return earlier || array_push(members, added) ? LQ_OK : LQ_ERROR_MEMORY;
}

static lq_status read_tags(arena *memory, const value_reader *reader, span text,
                           json_list *members) {
    search matches = {.sought = reader->tags, .text = text};
    json_list captures = {0};
    lq_status status = LQ_OK;
    while (status == LQ_OK && search_next(&matches)) {
        captures.count = 0;
        status = add_captures(
            reader->tags,
            (capturing){.text = text, .region = matches.region, .captures = &captures});
        json groups = as_object(&captures);
        const json *key = json_get(&groups, "key"), *value = json_get(&groups, "value");
        if (status == LQ_OK)
            status = key ? add_member(memory, reader, key->string, value ? value->string : SPAN(""),
                                      members)
                         : LQ_ERROR_FORMAT;
    }
    array_free(&captures);
    lq_status ending = search_end(&matches, NULL);
    return status != LQ_OK ? status : ending == LQ_ERROR_INPUT ? LQ_ERROR_FORMAT : ending;
}

static span stripped(const value_reader *reader, span text) {
    return reader->strips ? unicode_strip(text) : text;
}

static lq_status read_lines(arena *memory, const value_reader *reader, span text,
                            json_list *members) {
    while (text.size) {
        size_t end = min_size(span_find(text, reader->line_separator), text.size);
        span line = stripped(reader, span_slice(text, 0, end));
        size_t cut = span_find(line, reader->key_separator);
        if (cut != NOT_FOUND)
            TRY(add_member(memory, reader, stripped(reader, span_slice(line, 0, cut)),
                           stripped(reader, span_after(line, cut + reader->key_separator.size)),
                           members));
        text = span_after(text, min_size(end + reader->line_separator.size, text.size));
    }
    return LQ_OK;
}

static lq_status read_members(arena *memory, const value_reader *reader, span text, json *value) {
    json_list members = {0};
    lq_status status =
        (reader->kind == VALUE_TAGS ? read_tags : read_lines)(memory, reader, text, &members);
    *value = as_object(&members);
    value->items = arena_copy(memory, members.items, members.count, sizeof(json));
    array_free(&members);
    return status == LQ_OK && !value->items ? LQ_ERROR_MEMORY : status;
}

static lq_status read_value(arena *memory, const value_reader *reader, span text, json *value) {
    span word = stripped(reader, text);
    switch (reader->kind) {
    case VALUE_TEXT: *value = text_value(word); break;
    case VALUE_INTEGER:
        *value = (json){.type = JSON_INTEGER};
        return parse_integer(unicode_strip(text), &value->integer) ? LQ_OK : LQ_ERROR_FORMAT;
    case VALUE_REAL:
        *value = (json){.type = JSON_REAL, .spelling = NULL};
        return parse_double(unicode_strip(text), &value->real) ? LQ_OK : LQ_ERROR_FORMAT;
    case VALUE_BOOLEAN:
        *value = (json){.type = JSON_BOOL,
                        .boolean = span_is(word, "1") ||
                                   (word.size == 4 && strncasecmp(word.data, "true", 4) == 0)};
        break;
    case VALUE_JSON: return read_json(memory, reader, text, value);
    case VALUE_TAGS:
    case VALUE_LINES: return read_members(memory, reader, text, value);
    }
    return LQ_OK;
}

/* ---- Transforms ---- */

/* `path` is "name" or "name.key.key". A name of `own` hides one of `captures`. */
static lq_status look_up(span path, const json *own, const json *captures, json *value) {
    const json *found = NULL;
    do {
        size_t end = min_size(span_find(path, SPAN(".")), path.size);
        span name = span_slice(path, 0, end);
        const json *within = found ? found : json_member(own, name) ? own : captures;
        found = json_member(within, name);
        path = span_after(path, min_size(end + 1, path.size));
    } while (found && path.size);
    if (found) *value = *found;
    return found ? LQ_OK : LQ_ERROR_FORMAT;
}

static lq_status transform(arena *memory, const json *shape, const json *own, const json *captures,
                           json *value) {
    *value = *shape;
    if (shape->type == JSON_STRING && shape->string.size > 2 &&
        span_starts_with(shape->string, SPAN("{")) && span_ends_with(shape->string, SPAN("}")))
        TRY(look_up(span_slice(shape->string, 1, shape->string.size - 1), own, captures, value));
    value->key = shape->key;
    if (shape->type != JSON_ARRAY && shape->type != JSON_OBJECT) return LQ_OK;
    json *items = arena_new(memory, json, shape->count);
    if (!items) return LQ_ERROR_MEMORY;
    value->items = items;
    for (size_t i = 0; i < shape->count; i++)
        TRY(transform(memory, &shape->items[i], own, captures, &items[i]));
    return LQ_OK;
}

lq_status value_read(arena *memory, const reply_field *field, span text, const json_list *captures,
                     json *value) {
    TRY(read_value(memory, &field->reader, text, value));
    if (!field->transform) return LQ_OK;
    json content = *value, groups = as_object(captures);
    content.key = SPAN("content");
    if (!field->transforms_each)
        return transform(memory, field->transform,
                         &(json){.type = JSON_OBJECT, .items = &content, .count = 1}, &groups,
                         value);
    if (content.type != JSON_ARRAY) return LQ_ERROR_FORMAT;
    json *items = arena_new(memory, json, content.count);
    if (!items) return LQ_ERROR_MEMORY;
    value->items = items;
    for (size_t i = 0; i < content.count; i++)
        TRY(transform(memory, field->transform, &content.items[i], &groups, &items[i]));
    return LQ_OK;
}
