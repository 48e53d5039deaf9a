#include "constraint/schema/references.h"

#include "base/number.h"
#include "base/size.h"

enum { LONGEST_URI = 2048, MOST_URI_BYTES = 16 << 20 /* in all */ };

static span before(span text, char byte) {
    const char *found = text.size ? memchr(text.data, byte, text.size) : NULL;
    return found ? span_slice(text, 0, (size_t)(found - text.data)) : text;
}

static span folder_of(span uri) {
    while (uri.size && uri.data[uri.size - 1] != '/') uri.size--;
    return uri;
}

/* RFC 3986's resolution, as far as schemas use it. `base` has no fragment. */
static void resolve(span base, span reference, buffer *out) {
    span path = before(reference, '#');
    size_t authority = span_find(base, SPAN("://"));
    if (before(path, ':').size < before(path, '/').size) {
        base.size = 0;
    } else if (span_starts_with(path, SPAN("/"))) {
        size_t start = authority == NOT_FOUND ? 0 : authority + strlen("://");
        base.size = start + before(span_after(base, start), '/').size;
    } else if (path.size) {
        base = folder_of(base);
        if (span_starts_with(reference, SPAN("./"))) reference = span_after(reference, 2);
        for (; base.size && span_starts_with(reference, SPAN("../")); base = folder_of(base)) {
            reference = span_after(reference, 3);
            base.size--;
        }
    }
    reference.size -= span_ends_with(reference, SPAN("#"));
    buffer_append(out, base);
    buffer_append(out, reference);
}

static lq_status keep_resolved(references *self, span base, const char *prefix, span reference,
                               const char **kept, lq_error *error) {
    if (base.size + reference.size > LONGEST_URI)
        return fail(error, LQ_ERROR_INPUT, "a URI is past the limit of %d bytes", LONGEST_URI);
    self->work += base.size + reference.size;
    if (!self->indexed && self->work > MOST_URI_BYTES)
        return fail(error, LQ_ERROR_INPUT, "too complex: its URIs are past the limit of %d MiB",
                    MOST_URI_BYTES >> 20);
    buffer uri = {0};
    if (*prefix)
        buffer_printf(&uri, "%.*s%s%s", (int)base.size, base.data, prefix, reference.data);
    else
        resolve(base, reference, &uri);
    *kept = uri.failed ? NULL : arena_string(self->memory, buffer_span(&uri));
    buffer_free(&uri);
    return *kept ? LQ_OK : fail_memory(error);
}

/* Of two with one name, the first counts. */
static lq_status add_resource(references *self, const char *uri, const json *schema,
                              lq_error *error) {
    bool added = map_get(&self->resources, span_from(uri)) != NOT_FOUND ||
                 map_put(&self->resources, span_from(uri), (uintptr_t)schema);
    return added ? LQ_OK : fail_memory(error);
}

static bool is_one_of(span key, const char *const *words) {
    for (; *words; words++)
        if (span_is(key, *words)) return true;
    return false;
}

static lq_status add_identity(references *self, const json *schema, const char **base,
                              lq_error *error) {
    const json *id = json_get(schema, "$id"), *anchor = json_get(schema, "$anchor");
    const char *uri = NULL;
    if (!id) id = json_get(schema, "id");
    if (json_is(id, JSON_STRING)) {
        TRY(keep_resolved(self, span_from(*base), "", id->string, &uri, error));
        TRY(add_resource(self, uri, schema, error));
        if (!strchr(uri, '#')) *base = uri;
    }
    if (!json_is(anchor, JSON_STRING)) return LQ_OK;
    TRY(keep_resolved(self, span_from(*base), "#", anchor->string, &uri, error));
    return add_resource(self, uri, schema, error);
}

/* A reference may lead to any place, so all that is not known to be data counts as a schema. */
static lq_status index_value(references *self, const json *value, bool is_schema, const char *base,
                             lq_error *error) {
    static const char *const data[] = {"const", "enum", "default", "examples", NULL};
    static const char *const tables[] = {"properties",  "patternProperties", "$defs",
                                         "definitions", "dependencies",      "dependentSchemas",
                                         NULL};
    if (value->type != JSON_OBJECT && value->type != JSON_ARRAY) return LQ_OK;
    if (is_schema) TRY(add_identity(self, value, &base, error));
    for (const json *member = value->items; member < value->items + value->count; member++) {
        if (member->type == JSON_STRING && span_is(member->key, "$ref")) {
            const void *address = arena_copy(self->memory, &member, 1, sizeof member);
            if (!address || !map_put(&self->bases, (span){address, sizeof member}, (uintptr_t)base))
                return fail_memory(error);
        }
        if (member->type != JSON_OBJECT && member->type != JSON_ARRAY) continue;
        if (!is_schema || !is_one_of(member->key, data))
            TRY(index_value(self, member, !is_schema || !is_one_of(member->key, tables), base,
                            error));
    }
    return LQ_OK;
}

static void append_percent_decoded(buffer *out, span text) {
    for (size_t i = 0; i < text.size; i++) {
        char digits[3] = {0};
        if (text.data[i] == '%' && i + 2 < text.size) memcpy(digits, text.data + i + 1, 2);
        bool escaped = strspn(digits, "0123456789abcdefABCDEF") == 2;
        buffer_append_byte(out, escaped ? (char)strtol(digits, NULL, 16) : text.data[i]);
        i += escaped ? 2 : 0;
    }
}

/* It undoes the pointer's escapes in place. */
static const json *follow_pointer(references *self, const json *value, char *pointer,
                                  const char *end) {
    while (value && pointer < end) {
        char *name = ++pointer;
        size_t size = 0;
        for (; pointer < end && *pointer != '/'; pointer++) {
            bool escaped = *pointer == '~' && pointer + 1 < end;
            name[size++] = !escaped ? *pointer : *++pointer == '1' ? '/' : '~';
        }
        int64_t index = -1;
        if (value->type == JSON_OBJECT) self->work += value->count;
        if (value->type == JSON_ARRAY && parse_integer((span){name, size}, &index))
            value = (uint64_t)index < value->count ? &value->items[index] : NULL;
        else
            value = json_member(value, (span){name, size});
    }
    return value;
}

static const json *find_resource(const references *self, span uri) {
    size_t found = map_get(&self->resources, uri);
    return found == NOT_FOUND ? NULL : (const json *)found;
}

static lq_status find(references *self, span uri, const json **target, lq_error *error) {
    span resource = before(uri, '#'), fragment = span_after(uri, resource.size);
    *target = find_resource(self, uri);
    if (!span_starts_with(fragment, SPAN("#/"))) return LQ_OK;
    buffer pointer = {0};
    append_percent_decoded(&pointer, span_after(fragment, 1));
    lq_status status = buffer_status(&pointer, error);
    if (status == LQ_OK)
        *target = follow_pointer(self, find_resource(self, resource), pointer.data,
                                 pointer.data + pointer.size);
    buffer_free(&pointer);
    return status;
}

lq_status references_follow(references *self, const json *member, const json **target,
                            lq_error *error) {
    *target = NULL;
    if (!self->indexed) {
        TRY(add_resource(self, "", self->root, error));
        TRY(index_value(self, self->root, true, "", error));
        self->indexed = true;
    }
    span address = {(const char *)&member, sizeof member};
    size_t known = map_get(&self->targets, address), base = map_get(&self->bases, address);
    if (known != NOT_FOUND) {
        *target = (const json *)known;
        return LQ_OK;
    }
    const char *uri = NULL;
    TRY(keep_resolved(self, span_from(base == NOT_FOUND ? "" : (const char *)base), "",
                      member->string, &uri, error));
    TRY(find(self, span_from(uri), target, error));
    // Generators give every part an `id`, and still count their pointers from the root.
    if (!*target && span_starts_with(member->string, SPAN("#/")))
        TRY(find(self, member->string, target, error));
    if (!*target)
        return fail(error, LQ_ERROR_INPUT, "'%.*s' leads to nothing in this schema",
                    SPAN_ARGS(member->string));
    address.data = arena_copy(self->memory, &member, 1, sizeof member);
    bool kept = address.data && map_put(&self->targets, address, (uintptr_t)*target);
    return kept ? LQ_OK : fail_memory(error);
}

void references_free(references *self) {
    map_free(&self->resources);
    map_free(&self->bases);
    map_free(&self->targets);
}
