#include "formats/gguf/translation.h"

#include <stdarg.h>
#include <stdio.h>

enum { LARGEST_SIZE = 1 << 24 };

void refuse(translation *t, const char *format, ...) {
    if (t->status != LQ_OK) return;
    char message[sizeof t->error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    t->status = fail(t->error, LQ_ERROR_UNSUPPORTED, "%s", message);
}

void *translation_alloc(translation *t, size_t count, size_t size) {
    if (t->status != LQ_OK) return NULL;
    void *memory = arena_alloc(t->memory, max_size(count, 1), size);
    if (!memory) t->status = fail_memory(t->error);
    return memory;
}

/* ---- Metadata ---- */

static const gguf_value *use_value(translation *t, const char *key) {
    char whole[GGUF_MAX_KEY];
    snprintf(whole, sizeof whole, "%s.%s", t->family, key);
    const gguf_value *found = t->status == LQ_OK ? gguf_find(t->file, whole) : NULL;
    if (found) t->values_used[found - t->file->values.items] = true;
    return found;
}

const json *stored_value(translation *t, const char *key) {
    const gguf_value *found = use_value(t, key);
    json *value = found ? translation_alloc(t, 1, sizeof *value) : NULL;
    if (value) t->status = gguf_to_json(found, t->memory, value, t->error);
    return t->status == LQ_OK ? value : NULL;
}

static size_t size_at(translation *t, const gguf_value *found, size_t index) {
    bool whole = !found->is_text && !dtype_is_float(found->type);
    double size = whole ? gguf_number(found, index) : -1;
    if (size >= 0 && size <= LARGEST_SIZE) return (size_t)size;
    refuse(t, "%.*s must be a whole number from 0 to %d", SPAN_ARGS(found->key), LARGEST_SIZE);
    return 0;
}

size_t stored_size(translation *t, const char *key, size_t fallback) {
    const gguf_value *found = use_value(t, key);
    size_t greatest = 0;
    for (size_t i = 0; found && i < found->count; i++)
        greatest = max_size(greatest, size_at(t, found, i));
    return found ? greatest : fallback;
}

size_t stored_layer_size(translation *t, const char *key, size_t layer, size_t fallback) {
    const gguf_value *found = use_value(t, key);
    if (!found) return fallback;
    if (!found->is_list) return size_at(t, found, 0);
    if (layer < found->count) return size_at(t, found, layer);
    refuse(t, "%.*s must have an item for each layer", SPAN_ARGS(found->key));
    return fallback;
}

static bool is_of_type(translation *t, const json *value, json_type type) {
    if (value) t->status = json_expect(value, type, value->key.data, t->error);
    return value && t->status == LQ_OK;
}

double stored_real(translation *t, const char *key, double fallback) {
    const json *value = stored_value(t, key);
    return is_of_type(t, value, JSON_REAL) ? json_number(value) : fallback;
}

bool stored_flag(translation *t, const char *key, bool fallback) {
    const json *value = stored_value(t, key);
    return is_of_type(t, value, JSON_BOOL) ? value->boolean : fallback;
}

/* ---- Tensors ---- */

typedef struct whole_name {
    char text[TENSOR_MAX_NAME];
} whole_name;

static whole_name in_layer(const char *name, size_t layer) {
    whole_name whole;
    const char *mark = strchr(name, '#');
    if (mark)
        snprintf(whole.text, sizeof whole.text, "%.*s%zu%s", (int)(mark - name), name, layer,
                 mark + 1);
    else
        snprintf(whole.text, sizeof whole.text, "%s", name);
    return whole;
}

const tensor *peek_tensor(const translation *t, const char *name, size_t layer) {
    size_t index = checkpoint_find(t->weights, in_layer(name, layer).text);
    return index == NOT_FOUND ? NULL : checkpoint_tensor(t->weights, index);
}

bool any_layer_has(const translation *t, const char *name) {
    for (size_t layer = 0; layer < t->layers; layer++)
        if (peek_tensor(t, name, layer)) return true;
    return false;
}

const tensor *use_tensor(translation *t, const char *name, size_t layer) {
    const tensor *found = peek_tensor(t, name, layer);
    if (found) t->tensors_used[found - checkpoint_tensor(t->weights, 0)] = true;
    return found;
}

void add_tensor(translation *t, const char *name, size_t layer, const tensor *view) {
    if (t->status != LQ_OK) return;
    whole_name whole = in_layer(name, layer);
    t->status = tensor_list_add(&t->tensors, t->memory, span_from(whole.text), view, t->error);
}

/* ---- The config ---- */

void put(translation *t, member_list *object, const char *key, json value) {
    if (t->status != LQ_OK) return;
    value.key = span_from(key);
    for (size_t i = 0; i < object->count; i++) {
        if (!span_equal(object->items[i].key, value.key)) continue;
        object->items[i] = value;
        return;
    }
    if (!array_push(object, value)) t->status = fail_memory(t->error);
}

void set(translation *t, const char *key, json value) {
    put(t, &t->config, key, value);
}

json member_of(const member_list *object, const char *key) {
    json whole = {.type = JSON_OBJECT, .items = object->items, .count = object->count};
    const json *found = json_get(&whole, key);
    return found ? *found : AS_NULL;
}

json as_size(size_t value) {
    return (json){.type = JSON_INTEGER, .integer = (int64_t)value};
}

json as_real(double value) {
    return (json){.type = JSON_REAL, .real = value};
}

json as_flag(bool value) {
    return (json){.type = JSON_BOOL, .boolean = value};
}

json as_text(const char *value) {
    return (json){.type = JSON_STRING, .string = span_from(value)};
}

json as_object(translation *t, const member_list *members) {
    json *copy = translation_alloc(t, members->count, sizeof *copy);
    for (size_t i = 0; copy && i < members->count; i++) copy[i] = members->items[i];
    return copy ? (json){.type = JSON_OBJECT, .items = copy, .count = members->count} : AS_NULL;
}

json *set_layer_list(translation *t, const char *key) {
    json *items = translation_alloc(t, t->layers, sizeof *items);
    set(t, key, (json){.type = JSON_ARRAY, .items = items, .count = t->layers});
    return items;
}

void set_layer_types(translation *t, const char *key,
                     const char *(*kind)(translation *t, size_t layer)) {
    json *items = set_layer_list(t, key);
    for (size_t layer = 0; items && layer < t->layers; layer++)
        items[layer] = as_text(kind(t, layer));
}

void set_windows(translation *t, size_t period) {
    static const char key[] = "attention.sliding_window_pattern";
    size_t window = stored_size(t, "attention.sliding_window", 0);
    set(t, "sliding_window", window ? as_size(window) : AS_NULL);
    const gguf_value *pattern = use_value(t, key);
    json *items = set_layer_list(t, "layer_types");
    for (size_t layer = 0; items && layer < t->layers; layer++) {
        size_t given = stored_layer_size(t, key, layer, period);
        bool slides = pattern && pattern->is_list ? given : !given || (layer + 1) % given;
        items[layer] = as_text(window && slides ? "sliding_attention" : "full_attention");
    }
}

void set_window_rotary(translation *t, double base) {
    json global = as_object(t, &t->rope);
    t->rope.count = 0;
    put(t, &t->rope, "rope_type", as_text("default"));
    put(t, &t->rope, "rope_theta", as_real(stored_real(t, "rope.freq_base_swa", base)));
    json local = as_object(t, &t->rope);
    t->rope.count = 0;
    put(t, &t->rope, "full_attention", global);
    put(t, &t->rope, "sliding_attention", local);
}
