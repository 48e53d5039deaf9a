#include "formats/gguf/container.h"

#include "base/file.h"
#include "base/gguf_names.h"
#include "base/number.h"
#include "base/size.h"
#include "base/utf8.h"
#include "formats/encoded/ggml.h"

#include <fcntl.h>
#include <unistd.h>

enum { VERSION = 3, USUAL_ALIGNMENT = 32, TYPE_TEXT = 8, TYPE_LIST = 9 };

static const span magic = {"GGUF", 4};

bool gguf_recognise(span contents) {
    return span_starts_with(contents, magic);
}

bool gguf_at(const char *path) {
    if (!path_is_file(path)) return false;
    if (span_ends_with(span_from(path), SPAN(".gguf"))) return true;
    char start[4];
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;
    bool whole = read(file, start, sizeof start) == sizeof start;
    close(file);
    return whole && gguf_recognise((span){start, sizeof start});
}

span gguf_take_text(cursor *items) {
    return take_bytes(items, take_number(items, 8));
}

static lq_status read_value(cursor *in, gguf_value *value, lq_error *error) {
    static const dtype types[] = {
        DTYPE_U8,  DTYPE_I8,   DTYPE_U16,        DTYPE_I16, DTYPE_U32, DTYPE_I32,
        DTYPE_F32, DTYPE_BOOL, [10] = DTYPE_U64, DTYPE_I64, DTYPE_F64};
    uint64_t type = take_number(in, 4);
    value->is_list = type == TYPE_LIST;
    if (value->is_list) type = take_number(in, 4);
    value->count = value->is_list ? take_number(in, 8) : 1;
    if (type == TYPE_LIST) return fail(error, LQ_ERROR_UNSUPPORTED, "it is a list of lists");
    if (type >= COUNT_OF(types))
        return fail(error, LQ_ERROR_FORMAT, "its type, %u, is unknown", (unsigned)type);
    if (value->count > GGUF_MAX_LIST)
        return fail(error, LQ_ERROR_FORMAT, "past the limit of %d items", GGUF_MAX_LIST);
    value->is_text = type == TYPE_TEXT;
    value->type = types[type];
    span start = in->rest;
    if (!value->is_text) take_bytes(in, value->count * dtype_size(value->type));
    for (size_t i = 0; value->is_text && i < value->count && !in->overrun; i++) gguf_take_text(in);
    value->items = span_slice(start, 0, start.size - in->rest.size);
    return in->overrun ? fail_cut_short(error) : LQ_OK;
}

static lq_status read_entry(cursor *in, gguf_file *file, lq_error *error) {
    span start = in->rest;
    gguf_value value = {.key = gguf_take_text(in)};
    if (in->overrun) return fail_cut_short(error);
    if (value.key.size > GGUF_MAX_KEY)
        return fail(error, LQ_ERROR_FORMAT, "a key is past the limit of %d bytes", GGUF_MAX_KEY);
    if (memchr(value.key.data, '\0', value.key.size) ||
        utf8_valid_prefix(value.key) < value.key.size)
        return fail(error, LQ_ERROR_FORMAT, "key %zu is not text", file->values.count);
    if (map_get(&file->by_key, value.key) != NOT_FOUND)
        return fail(error, LQ_ERROR_FORMAT, "%.*s is there twice", SPAN_ARGS(value.key));
    TRY(in_context(error, read_value(in, &value, error), "%.*s", SPAN_ARGS(value.key)));
    value.entry = span_slice(start, 0, start.size - in->rest.size);
    bool kept =
        map_put(&file->by_key, value.key, file->values.count) && array_push(&file->values, value);
    return kept ? LQ_OK : fail_memory(error);
}

static lq_status check_version(uint32_t version, lq_error *error) {
    if (version == 2 || version == VERSION) return LQ_OK;
    if (version && !(version & 0xFFFF))
        return fail(error, LQ_ERROR_UNSUPPORTED, "this GGUF file is big-endian");
    return fail(error, LQ_ERROR_UNSUPPORTED, "this is version %u of GGUF, and loquo reads 2 and 3",
                version);
}

lq_status gguf_read_metadata(span contents, gguf_file *file, lq_error *error) {
    cursor in = {contents, false};
    span start = take_bytes(&in, magic.size);
    if (!in.overrun && !gguf_recognise(start))
        return fail(error, LQ_ERROR_FORMAT, "this is not a GGUF file: download or copy it again");
    uint32_t version = (uint32_t)take_number(&in, 4);
    file->tensor_count = take_number(&in, 8);
    uint64_t keys = take_number(&in, 8);
    if (in.overrun) return fail_cut_short(error);
    TRY(check_version(version, error));
    if (file->tensor_count > TENSOR_MAX_COUNT)
        return fail(error, LQ_ERROR_FORMAT, "past the limit of %d tensors", TENSOR_MAX_COUNT);
    if (keys > GGUF_MAX_KEYS)
        return fail(error, LQ_ERROR_FORMAT, "past the limit of %d keys", GGUF_MAX_KEYS);
    for (size_t i = 0; i < keys; i++) TRY(read_entry(&in, file, error));
    file->contents = contents;
    file->tensors_start = contents.size - in.rest.size;
    return LQ_OK;
}

typedef struct listed_tensor {
    span name;
    tensor view;
    uint32_t type;
    uint64_t offset;
} listed_tensor;

static lq_status take_tensor(cursor *in, listed_tensor *next, lq_error *error) {
    *next = (listed_tensor){.name = gguf_take_text(in)};
    tensor *view = &next->view;
    view->rank = take_number(in, 4);
    if (view->rank > GGUF_MAX_RANK)
        return fail(error, LQ_ERROR_FORMAT, "tensor %.*s is past the limit of %d dimensions",
                    SPAN_ARGS(next->name), GGUF_MAX_RANK);
    for (size_t axis = view->rank; axis-- > 0;) view->shape[axis] = take_number(in, 8);
    next->type = (uint32_t)take_number(in, 4);
    next->offset = take_number(in, 8);
    return in->overrun ? fail_cut_short(error) : LQ_OK;
}

static lq_status read_alignment(const gguf_file *file, size_t *alignment, lq_error *error) {
    const gguf_value *given = gguf_find(file, "general.alignment");
    *alignment = USUAL_ALIGNMENT;
    if (!given) return LQ_OK;
    bool is_size = !given->is_list && !given->is_text && given->type == DTYPE_U32;
    *alignment = is_size ? (size_t)gguf_number(given, 0) : 0;
    if (*alignment && !(*alignment & (*alignment - 1))) return LQ_OK;
    return fail(error, LQ_ERROR_FORMAT, "general.alignment must be a power of two");
}

/* `*end` is that of the tensors before it. */
static lq_status place_tensor(listed_tensor *next, arena *memory, span data, size_t alignment,
                              size_t *end, lq_error *error) {
    if (!tensor_elements(&next->view)) return fail(error, LQ_ERROR_FORMAT, "it is empty");
    if (next->offset % alignment)
        return fail(error, LQ_ERROR_FORMAT, "its data is not aligned to %zu bytes", alignment);
    if (next->offset < *end)
        return fail(error, LQ_ERROR_FORMAT, "its data does not follow that of the tensor before");
    size_t bytes = 0;
    TRY(ggml_tensor(&next->view, memory, next->type, cursor_at(data, next->offset).rest, &bytes,
                    error));
    *end = next->offset + bytes;
    return LQ_OK;
}

lq_status gguf_read_tensors(const gguf_file *file, arena *memory, tensor_list *tensors,
                            lq_error *error) {
    size_t alignment = 0, end = 0;
    TRY(read_alignment(file, &alignment, error));
    listed_tensor next;
    cursor in = cursor_at(file->contents, file->tensors_start);
    for (size_t i = 0; i < file->tensor_count; i++) TRY(take_tensor(&in, &next, error));
    size_t start = round_up(file->contents.size - in.rest.size, alignment);
    span data = cursor_at(file->contents, start).rest;
    in = cursor_at(file->contents, file->tensors_start);
    for (size_t i = 0; i < file->tensor_count; i++) {
        TRY(take_tensor(&in, &next, error));
        TRY(in_context(error, place_tensor(&next, memory, data, alignment, &end, error),
                       "tensor %.*s", SPAN_ARGS(next.name)));
        TRY(tensor_list_add(tensors, memory, next.name, &next.view, error));
    }
    return LQ_OK;
}

static double number_or(const gguf_file *file, const char *key, double fallback) {
    const gguf_value *given = gguf_find(file, key);
    return given && !given->is_list && !given->is_text ? gguf_number(given, 0) : fallback;
}

lq_status gguf_check_part(const gguf_file *file, const char *name, lq_error *error) {
    size_t index = 0, count = gguf_part_of(name, &index);
    // Parts that have been merged again have a count of 0.
    double stored_count = fmax(number_or(file, "split.count", 1), 1);
    double stored_index = number_or(file, "split.no", 0);
    if (stored_count == (double)count && stored_index == (double)index) return LQ_OK;
    return fail(error, LQ_ERROR_FORMAT,
                "this is part %.0f of %.0f, which its name does not say: the parts must keep names "
                "that end like -00001-of-00002.gguf",
                stored_index + 1, stored_count);
}

lq_status gguf_check_whole(const gguf_file *first, size_t tensors, lq_error *error) {
    double listed = number_or(first, "split.tensors.count", (double)tensors);
    if (listed == (double)tensors) return LQ_OK;
    return fail(error, LQ_ERROR_FORMAT, "split.tensors.count is %.0f, but the parts hold %zu",
                listed, tensors);
}

void gguf_free(gguf_file *file) {
    array_free(&file->values);
    map_free(&file->by_key);
}

const gguf_value *gguf_find(const gguf_file *file, const char *key) {
    size_t index = map_get(&file->by_key, span_from(key));
    return index == NOT_FOUND ? NULL : &file->values.items[index];
}

double gguf_number(const gguf_value *value, size_t index) {
    return dtype_read(value->type, value->items.data + index * dtype_size(value->type));
}

static lq_status number_to_json(dtype type, double number, json *out, lq_error *error) {
    if (type == DTYPE_BOOL)
        *out = (json){.type = JSON_BOOL, .boolean = number != 0};
    else if (!dtype_is_float(type) && fabs(number) < 0x1p53)
        *out = (json){.type = JSON_INTEGER, .integer = (int64_t)number};
    else
        *out = (json){.type = JSON_REAL, .real = number};
    if (type != DTYPE_F32 || !isfinite(number)) return LQ_OK;
    buffer digits = {0};
    append_float(&digits, (float)number);
    bool read = !digits.failed && parse_double(buffer_span(&digits), &out->real);
    buffer_free(&digits);
    return read ? LQ_OK : fail_memory(error);
}

static lq_status text_to_json(span text, arena *memory, json *out, lq_error *error) {
    TRY(utf8_check(text, LQ_ERROR_FORMAT, error));
    *out = (json){.type = JSON_STRING, .string = {arena_string(memory, text), text.size}};
    return out->string.data ? LQ_OK : fail_memory(error);
}

static lq_status set_key(json *member, span key, arena *memory, lq_error *error) {
    member->key = (span){arena_string(memory, key), key.size};
    return member->key.data ? LQ_OK : fail_memory(error);
}

lq_status gguf_to_json(const gguf_value *value, arena *memory, json *out, lq_error *error) {
    json *items = value->is_list ? arena_new(memory, json, value->count + 1) : out;
    if (!items) return fail_memory(error);
    cursor texts = {value->items, false};
    for (size_t i = 0; i < value->count; i++) {
        lq_status status =
            value->is_text ? text_to_json(gguf_take_text(&texts), memory, &items[i], error)
                           : number_to_json(value->type, gguf_number(value, i), &items[i], error);
        TRY(in_context(error, status, "%.*s", SPAN_ARGS(value->key)));
    }
    if (value->is_list) *out = (json){.type = JSON_ARRAY, .items = items, .count = value->count};
    return set_key(out, value->key, memory, error);
}

/* With room for every value. Its members follow it. */
static json *new_object(const gguf_file *file, arena *memory) {
    json *object = arena_new(memory, json, file->values.count + 1);
    if (object) *object = (json){.type = JSON_OBJECT, .items = object + 1};
    return object;
}

lq_status gguf_section(const gguf_file *file, const char *prefix, arena *memory,
                       const json **section, lq_error *error) {
    json *object = new_object(file, memory);
    if (!object) return fail_memory(error);
    for (size_t i = 0; i < file->values.count; i++) {
        const gguf_value *value = &file->values.items[i];
        if (value->is_list || !span_starts_with(value->key, span_from(prefix))) continue;
        json *member = &object[++object->count];
        TRY(gguf_to_json(value, memory, member, error));
        member->key = span_after(member->key, strlen(prefix));
    }
    *section = object;
    return LQ_OK;
}

lq_status gguf_outline(const gguf_file *file, arena *memory, const json **outline,
                       lq_error *error) {
    enum { MOST_BYTES = 200 };
    json *object = new_object(file, memory);
    if (!object) return fail_memory(error);
    for (size_t i = 0; i < file->values.count; i++) {
        const gguf_value *value = &file->values.items[i];
        json *member = &object[++object->count];
        lq_status status = value->items.size > MOST_BYTES
                               ? LQ_ERROR_FORMAT
                               : gguf_to_json(value, memory, member, NULL);
        if (status == LQ_OK) continue;
        size_t size = value->is_list ? value->count : value->items.size - sizeof(uint64_t);
        const char *note =
            arena_printf(memory, "<%zu %s>", size, value->is_list ? "items" : "bytes");
        if (!note || status == LQ_ERROR_MEMORY) return fail_memory(error);
        *member = (json){.type = JSON_STRING, .string = span_from(note)};
        TRY(set_key(member, value->key, memory, error));
    }
    *outline = object;
    return LQ_OK;
}

static bool bears_on_tokens(const gguf_value *value) {
    return span_starts_with(value->key, SPAN("tokenizer.")) ||
           span_is(value->key, "general.architecture");
}

void gguf_write_tokenizer(const gguf_file *file, buffer *out) {
    size_t count = 0;
    for (size_t i = 0; i < file->values.count; i++)
        count += bears_on_tokens(&file->values.items[i]);
    buffer_append(out, magic);
    put_number(out, VERSION, 4);
    put_number(out, 0, 8);
    put_number(out, count, 8);
    for (size_t i = 0; i < file->values.count; i++)
        if (bears_on_tokens(&file->values.items[i]))
            buffer_append(out, file->values.items[i].entry);
}
