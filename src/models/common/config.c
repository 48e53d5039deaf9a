#include "models/common/builder.h"

#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>

static const json *settings_of(const builder *b) {
    return b->section ? b->section : b->spec->source.config;
}

static void record(builder *b, lq_status status) {
    if (b->section && b->section->key.data)
        status = in_context(b->error, status, "%s", b->section->key.data);
    b->status = in_context(b->error, status, "%s", b->spec->source.config_path);
}

void config_refuse(builder *b, const char *format, ...) {
    if (b->status != LQ_OK) return;
    char message[sizeof b->error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    record(b, fail(b->error, LQ_ERROR_UNSUPPORTED, "%s", message));
}

static const char *const towers[] = {
    "*visual.*",      "*vision_tower.*", "*vision_embedder.*",      "*embed_vision.*",
    "*audio_tower.*", "*embed_audio.*",  "*multi_modal_projector.*"};

bool is_of_other_tower(const char *tensor_name) {
    for (size_t i = 0; i < COUNT_OF(towers); i++)
        if (fnmatch(towers[i], tensor_name, 0) == 0) return true;
    return false;
}

void enter_text_part(builder *b) {
    for (size_t i = 0; i < COUNT_OF(towers); i++) tensors_ignore(b, towers[i]);
    const json *text = config_get(b, "text_config");
    if (text && b->status == LQ_OK)
        record(b, json_expect(text, JSON_OBJECT, "text_config", b->error));
    if (b->status == LQ_OK) b->section = text;
}

const json *config_get(const builder *b, const char *key) {
    return json_get(settings_of(b), key);
}

bool config_has(const builder *b, const char *key) {
    return config_get(b, key) != NULL;
}

static bool is_null(const builder *b, const char *key) {
    return json_is(json_member(settings_of(b), span_from(key)), JSON_NULL);
}

int64_t config_integer(builder *b, const char *key, int64_t fallback) {
    if (b->status == LQ_OK) record(b, json_read_integer(settings_of(b), key, &fallback, b->error));
    return fallback;
}

size_t config_size(builder *b, const char *key, size_t fallback) {
    if (fallback == REQUIRED && !config_has(b, key)) config_refuse(b, "%s is missing", key);
    int64_t size = config_integer(b, key, (int64_t)fallback);
    if (size < 1 || size > MAX_CONFIG_SIZE)
        config_refuse(b, "%s is %lld; it must be from 1 to %d", key, (long long)size,
                      MAX_CONFIG_SIZE);
    return b->status == LQ_OK ? (size_t)size : 1;
}

size_t config_optional_size(builder *b, const char *key, size_t fallback) {
    if (is_null(b, key) || config_integer(b, key, (int64_t)fallback) == 0) return 0;
    return config_size(b, key, fallback);
}

double config_optional_number(builder *b, const char *key, double fallback) {
    return is_null(b, key) ? 0 : config_number(b, key, fallback);
}

size_t config_taps(builder *b, const char *key, size_t fallback) {
    size_t taps = config_size(b, key, fallback);
    if (taps < 2 || taps > MOST_TAPS)
        config_refuse(b, "%s is %zu; it must be from 2 to %d", key, taps, MOST_TAPS);
    return taps;
}

bool config_lists(builder *b, const char *key, size_t number) {
    const json *list = config_get(b, key);
    if (!list || b->status != LQ_OK) return false;
    record(b, json_expect(list, JSON_ARRAY, key, b->error));
    bool found = false;
    FOR_EACH_INDEX(b, i, list->count) {
        if (list->items[i].type != JSON_INTEGER) config_refuse(b, "%s must list integers", key);
        found |= b->status == LQ_OK && list->items[i].integer == (int64_t)number;
    }
    return found;
}

size_t config_aliased_size(builder *b, const char *alias, const char *key, size_t fallback) {
    return config_size(b, config_has(b, alias) ? alias : key, fallback);
}

double config_number(builder *b, const char *key, double fallback) {
    double number = fallback;
    if (b->status == LQ_OK) record(b, json_read_number(settings_of(b), key, &number, b->error));
    if (!isfinite(number) || number < 0)
        config_refuse(b, "%s must be finite and not negative", key);
    return b->status == LQ_OK ? number : fallback;
}

bool config_flag(builder *b, const char *key, bool fallback) {
    if (b->status == LQ_OK) record(b, json_read_bool(settings_of(b), key, &fallback, b->error));
    return fallback;
}

const char *config_text(builder *b, const char *key, const char *fallback) {
    span text = span_from(fallback);
    if (b->status == LQ_OK) record(b, json_read_string(settings_of(b), key, &text, b->error));
    return text.data;
}

activation activation_named(builder *b, const char *key, const char *name) {
    static const struct {
        const char *name;
        activation kind;
    } known[] = {
        {"gelu", ACTIVATION_GELU},
        {"gelu_python", ACTIVATION_GELU},
        {"gelu_new", ACTIVATION_GELU_TANH},
        {"gelu_fast", ACTIVATION_GELU_TANH},
        {"gelu_accurate", ACTIVATION_GELU_TANH},
        {"gelu_pytorch_tanh", ACTIVATION_GELU_TANH},
        {"gelu_python_tanh", ACTIVATION_GELU_TANH},
        {"linear", ACTIVATION_NONE},
        {"quick_gelu", ACTIVATION_QUICK_GELU},
        {"relu", ACTIVATION_RELU},
        {"relu2", ACTIVATION_RELU_SQUARED},
        {"sigmoid", ACTIVATION_SIGMOID},
        {"silu", ACTIVATION_SILU},
        {"swish", ACTIVATION_SILU},
        {"tanh", ACTIVATION_TANH},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strcmp(name, known[i].name) == 0) return known[i].kind;
    config_refuse(b, "%s \"%.100s\" is not supported", key, name);
    return ACTIVATION_NONE;
}

activation config_activation(builder *b, const char *key, const char *fallback) {
    return activation_named(b, key, config_text(b, key, fallback));
}

size_t config_share(builder *b, size_t total, const char *total_key, size_t parts,
                    const char *parts_key) {
    if (total % parts == 0) return total / parts;
    config_refuse(b, "%s (%zu) is not a multiple of %s (%zu)", total_key, total, parts_key, parts);
    return 1;
}

void config_only_flag(builder *b, const char *key, bool supported) {
    if (config_flag(b, key, supported) != supported)
        config_refuse(b, "%s: %s is not supported", key, supported ? "false" : "true");
}

void config_only_text(builder *b, const char *key, const char *supported) {
    const char *text = config_text(b, key, supported);
    if (strcmp(text, supported) != 0)
        config_refuse(b, "%s \"%.100s\" is not supported, only \"%s\"", key, text, supported);
}

void config_from_checkpoint(builder *b, const char *entry) {
    model_source *source = &b->spec->source;
    if (b->status == LQ_OK && source->weights)
        b->status = model_source_config_from_entry(source, entry, b->error);
}

rotary_id config_rotary(builder *b, rotary_defaults defaults) {
    graph *network = &b->spec->network;
    rotary rope = {0};
    rotary_id id = 0;
    if (b->status != LQ_OK) return 0;
    record(b, rotary_from_config(&network->memory, settings_of(b), defaults, &rope, b->error));
    if (b->status == LQ_OK) b->status = graph_add_rotary(network, &rope, &id, b->error);
    b->spec->traits.context =
        id > 1 ? min_size(b->spec->traits.context, rope.context) : rope.context;
    return id;
}

double config_rotary_number(builder *b, rotary_id rope, const char *key, double fallback) {
    const json *outer = b->section, *parameters = b->spec->network.rotaries.items[rope].parameters;
    if (!json_get(parameters, key)) return fallback;
    b->section = parameters;
    double number = config_number(b, key, fallback);
    b->section = outer;
    return number;
}
